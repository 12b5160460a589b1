"""A network's loss while some inputs of each row come from another row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Program
from nettrain.engine.batches import Batch, batch_sizes, shared_source
from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.inference.scorer import Scorer, finite_totals
from nettrain.engine.scores import Tally, batch_sums, score_of
from nettrain.examples import Examples, Rows
from nettrain.network import inference_pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.rows import RaggedRows

Indices = NDArray[np.int64]
# The group that each field is shuffled with: one for all of it, or one for each column of a row or a step
Groups = Mapping[str, int | Indices]


class ShufflingScorer(Protocol):
    def loss(self, group: int | None, order: Indices) -> float:
        """Row i takes that group's inputs from row `order[i]`."""


def shuffling_scorer(engine: Engine, examples: Examples, groups: Groups) -> ShufflingScorer:
    return (_HostShuffles if examples.ragged else _BackendShuffles)(engine, examples, groups)


class _BackendShuffles:
    """The rows reach the back end once, and one plan serves every group and every shuffle."""

    def __init__(self, engine: Engine, examples: Examples, groups: Groups) -> None:
        self._engine, network = engine, engine.network
        source = shared_source(engine.backend, examples, "float32")
        self._group = Tensor((1,), life="feed")
        chosen: Array = self._group
        self._tallies: list[Tally] = []
        self._plans: list[tuple[Program, Batch, Batch]] = []
        for rows in batch_sizes(len(examples), rows_at_once(engine, examples)):
            plan = Plan()
            own, other = Batch(source, plan, rows), Batch(source, plan, rows)
            inputs = dict(own.fields)
            for name in (name for name in groups if name in inputs):
                group_of: Array = plan.constant(np.atleast_1d(groups[name]))
                swapped = np.where(np.equal(group_of, chosen), other.fields[name], own.fields[name])
                inputs[name] = plan.compute(
                    swapped, "int32" if examples[name].dtype == np.int32 else "float32"
                )
            self._truth = own.truth(network.target)
            verdict = inference_pass(network, plan, inputs).judge(self._truth)
            self._tallies.append(Tally(plan, batch_sums(plan, verdict, self._truth), rows=1))
            self._plans.append((engine.backend.compile(plan), own, other))

    def loss(self, group: int | None, order: Indices) -> float:
        waiting = np.stack([np.arange(len(order)), order]).astype(np.int32)
        for program, own, other in self._plans:
            while steps := min(waiting.shape[1] // own.rows, own.block_steps(program)):
                (rows, sources), waiting = np.split(waiting, [steps * own.rows], axis=1)
                chosen = np.full(steps, -1 if group is None else group, np.float32)
                program.run(steps, {**own.feeds(rows), **other.feeds(sources), self._group: chosen})
        network, totals = self._engine.network, finite_totals(self._engine.backend, self._tallies)
        return float(score_of(network.head, totals, self._truth)[network.head.loss(network.target)])


class _HostShuffles:
    """A shuffle can change the rows' lengths, and so their batches. Each is scored afresh."""

    def __init__(self, engine: Engine, examples: Examples, groups: Groups) -> None:
        self._engine, self._examples, self._groups = engine, examples, groups

    def loss(self, group: int | None, order: Indices) -> float:
        network, examples = self._engine.network, self._examples
        moved = {name: each == group for name, each in self._groups.items() if np.any(each == group)}
        others = Examples({name: examples[name] for name in moved}).take(order)
        fields = {name: _mixed(examples[name], others[name], columns) for name, columns in moved.items()}
        score = Scorer(self._engine, examples.with_fields(**fields), (1,)).score()
        return float(score[network.head.loss(network.target)])


def _mixed(own: Rows, other: Rows, columns: bool | NDArray[np.bool_]) -> Rows:
    """With those columns from `other`. A channel is stretched to the length of the sequence that it joins."""
    if isinstance(columns, bool):
        return other
    if not (isinstance(own, RaggedRows) and isinstance(other, RaggedRows)):
        return np.where(columns, other[:], own[:])
    rows = np.repeat(np.arange(own.shape[0]), own.lengths)
    steps = np.arange(len(rows)) - own.starts[rows]
    places = other.starts[rows] + steps * other.lengths[rows] // own.lengths[rows]
    return replace(own, values=np.where(columns, other.values[places.astype(np.int64)], own.values))
