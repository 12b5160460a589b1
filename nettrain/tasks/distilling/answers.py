"""A model's outputs on many rows, member by member, so that those with the same layers share one plan."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from nettrain.backends import Backend
from nettrain.engine import Engine, Predictor, Scorer
from nettrain.engine.inference.outputs import Outputs
from nettrain.engine.inference.scorer import OVERFLOW
from nettrain.errors import DivergedError
from nettrain.examples import Examples
from nettrain.layers.heads.neighbors import NearestNeighbors
from nettrain.network import Ensemble, Network
from nettrain.plan import Array, Plan, Tensor
from nettrain.storage.model import Model
from nettrain.tasks.models.matching import layers_of

Shares = list[tuple[Network, float]]  # of members that are alike


def outputs_of(
    model: Model, examples: Examples, backend: Backend, random: np.random.Generator | None = None
) -> Outputs:
    """Members that hold training rows cost far more than the rest.

    With `random`, each row is answered by just one of those, drawn by its share. A student's gradient is
    linear in the teacher's probabilities or numbers, so on average it learns the same.
    """
    mean = _Mean(model.network, len(examples), backend)
    for members in _alike(model.network):
        engine = Engine(members[0][0], backend)
        if random and isinstance(engine.network.head, NearestNeighbors):
            drawn = Tensor(mean.tensor.shape, life="state")
            backend.write(drawn, _drawn_outputs(model, members, engine, examples, random))
            mean.adder(drawn)(sum(share for _, share in members))
            continue
        scorer = Scorer(engine, examples, (1,), keep=lambda plan, outputs: outputs)
        add = mean.adder(scorer.stored_outputs)
        for member, share in members:
            _load(engine, member, model)
            scorer.start()
            add(share)
    if not np.isfinite(outputs := backend.read(mean.tensor)).all():
        raise DivergedError(OVERFLOW)
    return outputs


class _Mean:
    """A weighted mean of outputs, which stays on the back end."""

    def __init__(self, network: Network, rows: int, backend: Backend) -> None:
        self._head, self._backend, self._total = network.supervised, backend, 0.0
        self.tensor = Tensor((rows, self._head.width(network.target)), life="state")

    def adder(self, new: Array) -> Callable[[float], None]:
        """Returns a function that adds what `new` holds by then, with a share."""
        plan = Plan()
        part: Array = Tensor((1,), life="feed")  # of the mean so far that is new
        mixed = self._head.average(plan, [self.tensor, new], [1 - part, part])
        plan.assign(self.tensor, plan.compute(np.where(part < 1, mixed, new)))
        program = self._backend.compile(plan)

        def add(share: float) -> None:
            self._total += share
            program.run(1, {part: np.array([share / self._total], np.float32)})

        return add


def _alike(network: Network) -> list[Shares]:
    shares, alike = network.shares if isinstance(network, Ensemble) else [1.0], defaultdict(list)
    for member, share in zip(network.members, shares, strict=True):
        alike[repr(layers_of(member))].append((member, share))
    return list(alike.values())


def _drawn_outputs(
    model: Model, members: Shares, engine: Engine, examples: Examples, random: np.random.Generator
) -> Outputs:
    network, shares = engine.network, np.array([share for _, share in members])
    drawn = random.choice(len(members), len(examples), p=shares / shares.sum())
    outputs = np.empty((len(examples), network.supervised.width(network.target)), np.float32)
    predictor = Predictor(engine, Predictor.HEAD_OUTPUT)
    for place in np.unique(drawn):
        _load(engine, members[place][0], model)
        rows = np.flatnonzero(drawn == place)
        outputs[rows] = predictor.outputs(examples.take(rows))
    return outputs


def _load(engine: Engine, member: Network, model: Model) -> None:
    pairs = zip(engine.network.parameters, member.parameters, strict=True)
    engine.load({ours.name: model.weights[theirs.name] for ours, theirs in pairs})
