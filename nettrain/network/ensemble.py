"""Several networks of one design, whose predictions are averaged."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Signature
from nettrain.layers.concat import join
from nettrain.layers.heads.base import Truth, Verdict
from nettrain.network.entries import Entry
from nettrain.network.network import Network
from nettrain.network.passes import Inputs, Pass
from nettrain.plan import Plan, Tensor


class Ensemble(Network):
    """Has the layers of its first member, and the parameters of all, one member after another."""

    def __init__(self, entries: Sequence[Entry], signature: Signature, size: int) -> None:
        self._members = [Network(entries, signature, f"member{number}.") for number in range(size)]
        super().__init__(entries, signature, self._members[0].prefix)
        self.shares = (1 / size,) * size  # of each member in the average
        self.parameters = [parameter for member in self._members for parameter in member.parameters]

    @property
    def members(self) -> Sequence[Network]:
        return self._members

    @property
    def numbers_per_row(self) -> int:
        return sum(member.numbers_per_row for member in self._members)

    def seeds(self, seed: int) -> range:
        """One for each member. Ensembles from different seeds have no member in common."""
        return range(seed * len(self._members), (seed + 1) * len(self._members))

    def initial_weights(self, seed: int) -> dict[str, NDArray[np.float32]]:
        return {
            name: values
            for member, own_seed in zip(self._members, self.seeds(seed), strict=True)
            for name, values in member.initial_weights(own_seed).items()
        }


class EnsemblePass:
    """Every member's forward pass, in one plan."""

    def __init__(self, ensemble: Ensemble, plan: Plan, inputs: Inputs) -> None:
        self.network, self.plan = ensemble, plan
        self._passes = [Pass(member, plan, inputs) for member in ensemble.members]

    def flat(self, path: str) -> Tensor:
        """A layer's outputs in each member, side by side."""
        return join(self.plan, [each.flat(path) for each in self._passes])

    def outputs(self) -> Tensor:
        outputs = [each.outputs() for each in self._passes]
        return self.plan.compute(self.network.supervised.average(self.plan, outputs, self.network.shares))

    def judge(self, truth: Truth) -> Verdict:
        return self.network.supervised.assess(self.plan, self.outputs(), truth)


def inference_pass(network: Network, plan: Plan, inputs: Inputs) -> Pass | EnsemblePass:
    if isinstance(network, Ensemble):
        return EnsemblePass(network, plan, inputs)
    return Pass(network, plan, inputs)
