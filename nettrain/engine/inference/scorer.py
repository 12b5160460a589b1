"""The scores of one set of examples, as often as they are wanted."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Program, Readable
from nettrain.engine.batcher import Batcher, BatchShape
from nettrain.engine.batches import Batch, BatchSource, shared_source, stacked_feeds
from nettrain.engine.buckets import Bucket, Indices, buckets_of
from nettrain.engine.costs import row_cost
from nettrain.engine.engine import Engine
from nettrain.engine.inference.batch_size import rows_at_once
from nettrain.engine.scores import Accumulator, batch_sums, score_of, take_totals
from nettrain.errors import DivergedError
from nettrain.examples import Examples
from nettrain.layers.heads.base import BatchResult, Totals
from nettrain.layers.heads.scores import Score
from nettrain.network import Network, inference_pass
from nettrain.plan import Array, Plan, Tensor, Workspace
from nettrain.plan.stacking import Stack
from nettrain.spec import INPUT

OVERFLOW = (
    "the network's outputs on this data are not finite. Look for values far outside those it was trained on, "
    "or train with a lower learning_rate."
)

OUTPUTS, METRIC = "outputs", "metric "

Block = tuple[Program, int, Feeds]  # so many steps of a program


def finite_totals(reader: Readable, accumulators: list[Accumulator]) -> Totals:
    totals = take_totals(reader, accumulators)
    if not all(np.isfinite(sums).all() for sums in totals.values()):
        raise DivergedError(OVERFLOW)
    return totals


class ScoringPlans:
    """A network's pass over a batcher's rows, as a plan for each shape of batch.

    Besides the scores' sums, they store what `to_store` names, for each answer: a row, or where the head
    answers for each step a real step.
    """

    def __init__(
        self,
        network: Network,
        source: BatchSource,
        batcher: Batcher,
        top_k: tuple[int, ...],
        to_store: Callable[[Plan, BatchResult], dict[str, Array]],
    ) -> None:
        self._batcher, self._examples, self._stepwise = batcher, source.examples, network.target.stepwise
        self.plans, workspace = [Plan() for _ in batcher.shapes], Workspace()
        self._batches, results, truths = list[Batch](), [], []
        for plan, shape in zip(self.plans, batcher.shapes, strict=True):
            plan.workspace = workspace
            self._batches.append(batch := Batch(source, plan, shape.size, bucket=shape.bucket))
            truths.append(batch.targets(network.target, top_k))
            results.append(inference_pass(network, plan, batch.fields).compute_loss(truths[-1]))
        self.targets = truths[0]
        # Answers go straight to their row's number, unless some of a batch's places hold none.
        has_padding = self._stepwise and any("lengths" in batch.fields for batch in self._batches)
        self._by_row = batcher.members is None and not batcher.is_bucketed and not has_padding
        self.answers = max(map(self.answers_of, range(batcher.count)))  # of the member that has most
        self._counted = [Tensor((shape.size, 1), life="feed") for shape in batcher.shapes]
        self._places = [Tensor((self._width(shape), 1), "int32", "feed") for shape in batcher.shapes]
        self._is_answer = [Tensor(places.shape, life="feed") for places in self._places]
        self.stored: dict[str, Tensor] = {}
        self._store(list(map(to_store, self.plans, results)))
        self.accumulators = [
            Accumulator(plan, batch_sums(plan, result, targets, counted if shape.counts else None), rows=1)
            for plan, result, targets, counted, shape in zip(
                self.plans, results, truths, self._counted, batcher.shapes, strict=True
            )
        ]

    @property
    def fed(self) -> list[Tensor]:
        """The feeds whose values follow from the rows."""
        of_batches = (tensor for batch in self._batches for tensor in batch.fed)
        return [*of_batches, *self._counted, *self._places, *self._is_answer]

    def answers_of(self, member: int) -> int:
        return int(self._lengths(self._batcher.rows_of(member)).sum())

    def by_answer(self, stored: NDArray[np.float32], member: int = 0) -> NDArray[np.float32]:
        """Returns a row for each answer, from the values of one member's `stored` tensor."""
        return stored.reshape(self.answers, -1) if self._by_row else stored[: self.answers_of(member)]

    def blocks(
        self, programs: Sequence[Program], stack: Stack, members: Sequence[int] = (0,)
    ) -> Iterator[Block]:
        """All the work of scoring once, for the compiled `plans`."""
        batcher = self._batcher
        for at, (shape, rows) in enumerate(zip(batcher.shapes, batcher.in_order(members), strict=True)):
            batch, own = self._batches[at], {self._counted[at]: (counted := shape.counted(members))}
            if not self._by_row:
                own[self._places[at]], own[self._is_answer[at]] = self._placed(shape, rows, counted, members)
            for first in range(0, shape.batches, size := batch.block_steps(programs[at])):
                part, steps = slice(first, first + size), min(size, shape.batches - first)
                feeds = {**batch.feeds(rows[part].ravel()), **{t: each[part] for t, each in own.items()}}
                yield programs[at], steps, stacked_feeds(stack, feeds)

    def _lengths(self, rows: Indices) -> Indices:
        """The answers of each row."""
        return self._examples.sequences[INPUT].lengths[rows] if self._stepwise else np.ones_like(rows)

    def _width(self, shape: BatchShape) -> int:
        """The places for answers in one batch."""
        return shape.size * (shape.bucket.steps[INPUT] if self._stepwise else 1)

    def _store(self, values: Sequence[dict[str, Array]]) -> None:
        """A last spare row takes zeros from the places that hold no answer."""
        rows = len(self._examples) if self._by_row else self.answers + 1
        for name in values[0]:
            shaped = list(map(self._shaped, self.plans, self._places, (each[name] for each in values)))
            stored = self.stored[name] = Tensor((rows, max(each.columns for each in shaped)), life="state")
            for at, (plan, value) in enumerate(zip(self.plans, shaped, strict=True)):
                if self._by_row:
                    plan.assign(stored.pick(self._batches[at].row_numbers), value)
                else:
                    is_answer: Array = self._is_answer[at] > 0
                    places = stored.pick(self._places[at]).part(0, value.columns)
                    plan.assign(places, np.where(is_answer, value, 0))

    def _shaped(self, plan: Plan, places: Tensor, value: Array) -> Array:
        if not self._stepwise:
            return value
        value = plan.compute(value)
        return (
            plan.flatten(value)
            if self._by_row
            else plan.reshape(value, (places.rows, value.size // places.rows))
        )

    def _placed(
        self, shape: BatchShape, rows: Indices, counted: NDArray[np.float32], members: Sequence[int]
    ) -> tuple[Any, NDArray[np.float32]]:
        """Returns where each answer of batches × members × rows × steps is stored, and which places hold
        one."""
        step, firsts = np.arange(self._width(shape) // shape.size), []
        for place, member in enumerate(members):
            lengths = self._lengths(own := self._batcher.rows_of(member))
            firsts.append((lengths.cumsum() - lengths)[np.searchsorted(own, rows[:, place])])
        is_answer = step < (self._lengths(rows) * counted)[..., None]
        places = np.where(is_answer, np.stack(firsts, axis=1)[..., None] + step, self.answers)
        return places.astype(np.int32), is_answer.astype(np.float32)


class Scorer:
    """Scores the same examples as often as asked. `batch_size` matters only to a head that compares rows.

    It also stores what `keep` makes of the head's outputs, unless that is None, and with `by_row` what
    `row_losses` needs. `summarises` says that `keep` is the head's `summary`, which a result may have ready.
    """

    def __init__(
        self,
        engine: Engine,
        examples: Examples,
        top_k: tuple[int, ...],
        batch_size: int | None = None,
        keep: Callable[[Plan, Tensor], Array] | None = None,
        by_row: bool = False,
        summarises: bool = False,
    ) -> None:
        self.engine, self.examples = engine, examples
        network, source = engine.network, shared_source(engine.backend, examples, "float32")

        def to_store(plan: Plan, result: BatchResult) -> dict[str, Array]:
            self._for_scores, value = list(result.kept), keep(plan, result.outputs) if keep else None
            value = result.summary if summarises and result.summary else value
            metrics = _answer_metrics(plan, result) if by_row else {}
            return ({} if value is None else {OUTPUTS: value}) | result.kept | metrics

        def size(bucket: Bucket) -> int:
            return batch_size or rows_at_once(engine, examples, bucket.steps)

        buckets = buckets_of(examples, row_cost(network, examples.fields), engine.backend.traits)
        batcher = Batcher(examples, buckets, size)
        self._plans = plans = ScoringPlans(network, source, batcher, top_k, to_store)
        self.accumulators = plans.accumulators
        self.kept = {name: plans.stored[name] for name in self._for_scores}  # what the head's score needs
        self._blocks = list(plans.blocks(list(map(engine.backend.compile, plans.plans)), Stack(1, 1)))

    def score(self) -> Score:
        self.start()
        return self.finish(self.engine.backend)

    def start(self) -> None:
        """May return before a GPU is done."""
        for program, steps, feeds in self._blocks:
            program.run(steps, feeds)

    def finish(self, reader: Readable) -> Score:
        totals = finite_totals(reader, self.accumulators)
        values = reader.read_all(list(self.kept.values())) if self.kept else []
        kept = dict(zip(self.kept, map(self._plans.by_answer, values), strict=True))
        return score_of(self.engine.network.head, {**totals, **kept}, self._plans.targets)

    @property
    def scored(self) -> Examples:
        """The examples with a row for each answer, which for a head on a sequence is each real step."""
        return self.examples.by_answer(self.engine.network.target)

    @property
    def stored_outputs(self) -> Tensor:
        """Where the back end holds what `keep` made."""
        return self._plans.stored[OUTPUTS]

    def outputs(self) -> NDArray[np.float32] | None:
        """What `keep` made of them for each row of `scored`, in the last scoring."""
        stored = self._plans.stored.get(OUTPUTS)
        return None if stored is None else self._plans.by_answer(self.engine.backend.read(stored))

    def row_losses(self) -> dict[str, NDArray[np.float64]]:
        """Each head's loss for each row of `scored`, in the last scoring."""
        network, plans = self.engine.network, self._plans
        metrics = {
            name.removeprefix(METRIC): plans.by_answer(self.engine.backend.read(stored))
            for name, stored in plans.stored.items()
            if name.startswith(METRIC)
        }
        return network.supervised.row_losses(metrics, self.scored, network.target)


def _answer_metrics(plan: Plan, result: BatchResult) -> dict[str, Array]:
    """Shaped as what a result keeps: a sequence's steps lie side by side."""
    rows = result.outputs.shape[0]
    return {
        METRIC + name: plan.reshape(plan.compute(each, "float32"), (rows, each.size // rows))
        for name, each in (result.step_metrics or result.row_metrics).items()
    }
