"""A network's loss while some inputs of each row come from another row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Program
from nettrain.engine.batches import Batch, shared_source
from nettrain.engine.buckets import Bucket, Indices, buckets_of
from nettrain.engine.costs import row_cost
from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.inference.scorer import Scorer, finite_totals
from nettrain.engine.scores import Accumulator, batch_sums, score_of
from nettrain.examples import Examples, Rows
from nettrain.layers.heads.scores import Score
from nettrain.network import inference_pass
from nettrain.plan import Array, Plan, Tensor
from nettrain.rows import RaggedRows

# The group that each field is shuffled with: one for all of it, or one for each column of a row or a step
Groups = Mapping[str, int | NDArray[np.int64]]


class ShufflingScorer:
    """The rows reach the back end once, and the same plans swap any group's columns under any shuffle.

    Only a group with ragged fields is shuffled on the host, since that changes the rows' lengths and batches.
    """

    def __init__(self, engine: Engine, examples: Examples, groups: Groups) -> None:
        self._engine, self._examples, self._groups = engine, examples, groups
        self._group = Tensor((1,), life="feed")
        self._accumulators: list[Accumulator] = []
        self._blocks: list[tuple[Program, Batch, Batch, Indices]] = []  # each with the rows that it scores
        for bucket in buckets_of(examples, row_cost(engine.network, examples.fields), engine.backend.traits):
            size = rows_at_once(engine, examples, bucket.steps)
            full, rest = np.split(bucket.rows, [len(bucket.rows) // size * size])
            for rows in (rows for rows in (full, rest) if len(rows)):
                self._blocks.append((*self._compiled(bucket, min(size, len(rows))), rows))

    def _compiled(self, bucket: Bucket, size: int) -> tuple[Program, Batch, Batch]:
        network, backend, plan = self._engine.network, self._engine.backend, Plan()
        source = shared_source(backend, self._examples, "float32")
        own, other = (Batch(source, plan, size, bucket=bucket) for _ in range(2))
        inputs = dict(own.fields)
        for name, groups in self._groups.items():
            if name in inputs and not isinstance(values := self._examples[name], RaggedRows):
                is_chosen = np.equal(
                    cast(Array, plan.constant(np.atleast_1d(groups))), cast(Array, self._group)
                )
                swapped = np.where(is_chosen, other.fields[name], own.fields[name])
                inputs[name] = plan.compute(swapped, "int32" if values.dtype == np.int32 else "float32")
        self._targets = own.targets(network.target)
        result = inference_pass(network, plan, inputs).compute_loss(self._targets)
        self._accumulators.append(Accumulator(plan, batch_sums(plan, result, self._targets), rows=1))
        return backend.compile(plan), own, other

    def loss(self, group: int | None, order: NDArray[np.int64]) -> float:
        """Row i takes that group's inputs from row `order[i]`."""
        network, examples = self._engine.network, self._examples
        moved = {name: each == group for name, each in self._groups.items() if np.any(each == group)}
        if any(isinstance(examples[name], RaggedRows) for name in moved):
            others = Examples({name: examples[name] for name in moved}).take(order)
            fields = {name: _mixed(examples[name], others[name], columns) for name, columns in moved.items()}
            score = Scorer(self._engine, examples.with_fields(**fields), (1,)).score()
        else:
            score = self._swapped(-1 if group is None else group, order.astype(np.int32))
        return float(score[network.head.loss_name(network.target)])

    def _swapped(self, group: int, order: Indices) -> Score:
        for program, own, other, waiting in self._blocks:
            while steps := min(len(waiting) // own.rows, own.block_steps(program)):
                rows, waiting = np.split(waiting, [steps * own.rows])
                chosen = np.full(steps, group, np.float32)
                program.run(steps, {**own.feeds(rows), **other.feeds(order[rows]), self._group: chosen})
        totals = finite_totals(self._engine.backend, self._accumulators)
        return score_of(self._engine.network.head, totals, self._targets)


def _mixed(own: Rows, other: Rows, columns: bool | NDArray[np.bool_]) -> Rows:
    """Returns `own` with these columns from `other`.

    A channel is stretched to the length of the sequence that it joins.
    """
    if isinstance(columns, bool):
        return other
    if not (isinstance(own, RaggedRows) and isinstance(other, RaggedRows)):
        return np.where(columns, other[:], own[:])
    rows = np.repeat(np.arange(own.shape[0]), own.lengths)
    steps = np.arange(len(rows)) - own.starts[rows]
    places = other.starts[rows] + steps * other.lengths[rows] // own.lengths[rows]
    return replace(own, values=np.where(columns, other.values[places.astype(np.int64)], own.values))
