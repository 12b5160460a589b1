"""Predictions that are averaged: over several networks on the same data, or several views of an image."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.concat import join
from nettrain.layers.heads.base import BatchResult, Targets
from nettrain.layers.heads.stepwise import loss_of_outputs
from nettrain.layers.views import Views
from nettrain.network.cached_features import frozen_outputs
from nettrain.network.network import Network, Node
from nettrain.network.passes import Inputs, Pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import field_of


class Ensemble(Network):
    """Has the layers of its first member, and the parameters of all in turn. A shared one comes once."""

    def __init__(
        self, members: Sequence[Network], shares: Sequence[float], folds: Sequence[int] = ()
    ) -> None:
        """`shares` sum to 1. `folds` has the fold that each member was not trained on, if there are any."""
        first = members[0]
        super().__init__(first.entries, first.signature, first.prefix, first.views, first.spans)
        self._members, self.shares, self.folds = members, shares, folds
        self.nodes, self.embeddings = first.nodes, first.embeddings  # whose parameters may be shared
        self.parameters = list(dict.fromkeys(p for member in members for p in member.parameters))

    @property
    def members(self) -> Sequence[Network]:
        return self._members

    @property
    def numbers_per_row(self) -> int:
        return sum(member.numbers_per_row for member in self._members)

    def seeds(self, seed: int) -> range:
        """One for each member. Ensembles from different seeds have no member in common."""
        return range(seed * len(self._members), (seed + 1) * len(self._members))

    def initial_weights(self, seed: int, skipped: Collection[str] = ()) -> dict[str, NDArray[np.float32]]:
        return {
            name: values
            for member, own_seed in zip(self._members, self.seeds(seed), strict=True)
            for name, values in member.initial_weights(own_seed, skipped).items()
        }


# By a frozen layer's key: its outputs and, if they are sequences, their lengths and mask
Computed = dict[str, tuple[Tensor, tuple[Tensor | None, Tensor | None] | None]]


class _MemberPass(Pass):
    """Takes the outputs of frozen layers from an earlier member that has the same ones."""

    def __init__(self, member: Network, plan: Plan, inputs: Inputs, computed: Computed) -> None:
        self._frozen, self._computed = frozen_outputs(member), computed
        super().__init__(member, plan, inputs)

    def _forward(self, node: Node) -> Tensor:
        if (frozen := self._frozen.get(node.path)) is None or not frozen.is_costly:
            return super()._forward(node)
        if frozen.key not in self._computed:
            self._computed[frozen.key] = super()._forward(node), self._steps.get(node.path)
        outputs, steps = self._computed[frozen.key]
        if steps:
            self._steps[node.path] = steps
        return outputs


class EnsemblePass:
    """Every member's forward pass, in one plan. Where rows name their `folds`, each is answered only by the
    members that were not trained on it."""

    def __init__(self, ensemble: Ensemble, plan: Plan, inputs: Inputs) -> None:
        self.network, self.plan, self._folds = ensemble, plan, inputs.get("folds")
        computed: Computed = {}
        self._passes = [_MemberPass(member, plan, inputs, computed) for member in ensemble.members]

    def flat(self, name: str | None) -> Tensor:
        """A layer's outputs in each member, side by side."""
        return join(self.plan, [each.flat(name) for each in self._passes])

    def outputs(self) -> Tensor:
        ensemble, outputs = self.network, [each.outputs() for each in self._passes]
        shares: Sequence[Array] = ensemble.shares
        if self._folds is not None:
            folds: Array = self._folds
            if len(shape := outputs[0].shape) > 2:  # Each of a sequence's steps has its fold.
                folds = self.plan.reshape(self.plan.compute(folds, "float32", shape[:2]), (*shape[:2], 1))
            both = zip(ensemble.folds, shares, strict=True)
            shares = [np.equal(folds, fold) * (share * len(set(ensemble.folds))) for fold, share in both]
        return self.plan.compute(ensemble.supervised.average(self.plan, outputs, shares))

    def compute_loss(self, targets: Targets) -> BatchResult:
        return loss_of_outputs(self.network.supervised, self.plan, self.outputs(), targets)


class ViewsPass:
    """The forward pass of each of a network's views, in one plan."""

    def __init__(self, network: Network, views: Views, plan: Plan, inputs: Inputs) -> None:
        self.network, self.plan, self._views = network, plan, views.each()
        images = {field_of(name, "numbers"): spec.shape for name, spec in network.viewed.items()}
        viewed = (
            {name: view.of(plan, inputs[name], shape) for name, shape in images.items()}
            for view in self._views
        )
        self._passes = [_plain_pass(network, plan, {**inputs, **each}) for each in viewed]

    def flat(self, name: str | None) -> Tensor:
        """Returns a layer's flat outputs for the image as it is."""
        return self._passes[0].flat(name)

    def outputs(self) -> Tensor:
        outputs, shares = [each.outputs() for each in self._passes], [view.share for view in self._views]
        return self.plan.compute(self.network.supervised.average(self.plan, outputs, shares))

    def compute_loss(self, targets: Targets) -> BatchResult:
        return self.network.supervised.loss_of_outputs(self.plan, self.outputs(), targets)


def inference_pass(network: Network, plan: Plan, inputs: Inputs) -> Pass | EnsemblePass | ViewsPass:
    if network.views:
        return ViewsPass(network, network.views, plan, inputs)
    return _plain_pass(network, plan, inputs)


def _plain_pass(network: Network, plan: Plan, inputs: Inputs) -> Pass | EnsemblePass:
    if isinstance(network, Ensemble):
        return EnsemblePass(network, plan, inputs)
    return Pass(network, plan, inputs)
