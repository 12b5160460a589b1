"""A head's outputs that the host holds, such as out-of-fold logits: averages, scores and predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.cpu import CpuBackend
from nettrain.engine.batches import Batch, BatchSource
from nettrain.engine.scores import batch_sums, score_of
from nettrain.examples import Examples
from nettrain.layers import Supervised
from nettrain.layers.heads.base import BatchResult, Targets, Totals
from nettrain.layers.heads.imitation import Imitation
from nettrain.layers.heads.scores import Score
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import TargetSpec

Outputs = NDArray[np.float32]  # a row for each example, as a `Predictor` gives them for `HEAD_OUTPUT`
Compiled = Callable[..., list[NDArray[Any]]]


class OutputScorer:
    """Runs the head's own arithmetic on the CPU. Each plan is compiled once, so blends are cheap to try."""

    def __init__(
        self, head: Supervised, target: TargetSpec, examples: Examples, top_k: tuple[int, ...] = (1,)
    ) -> None:
        examples, target = examples.by_answer(target), replace(target, stepwise=False)
        self._head, self._target, self._top_k = head, target, top_k
        self._backend, self._shape = CpuBackend(), (len(examples), head.width(target))
        self._examples = examples.labels_only
        self._averages: dict[int, Compiled] = {}  # by the number of members

    def average(self, outputs: Sequence[Outputs], shares: Sequence[float]) -> Outputs:
        """Returns the outputs of an ensemble of these members. `shares` sum to 1."""
        if len(outputs) not in self._averages:
            plan, members = Plan(), [self._feed() for _ in outputs]
            weights = [Tensor((1,), life="feed") for _ in outputs]
            mean = self._head.average(plan, members, weights)
            self._averages[len(outputs)] = self._compile(plan, [*members, *weights], [mean])
        return self._averages[len(outputs)](*outputs, *shares)[0]

    def score(self, outputs: Outputs, sums_only: bool = False) -> Score:
        """Scores outputs as `eval` would. `sums_only` leaves out the slow scores, such as the AUC."""
        totals, targets = self._sums if sums_only else self._sums_and_kept
        return score_of(self._head, totals(outputs), targets)

    def predict(self, outputs: Outputs) -> NDArray[Any]:
        """Turns outputs into predictions in the user's units, ready for the head's `columns`."""
        plan, given = Plan(), self._feed()
        (predictions,) = self._compile(plan, [given], [self._head.predict(plan, given)])(outputs)
        return np.asarray(self._head.restore(predictions, self._target))

    def summary(self, outputs: Outputs) -> NDArray[Any] | None:
        """What the head's `evaluate` needs of them."""
        plan, given = Plan(), self._feed()
        kept = self._head.summary(plan, given, self._target)
        return None if kept is None else self._compile(plan, [given], [kept])(outputs)[0]

    def divergences(self, outputs: Outputs, wanted: Outputs) -> list[NDArray[Any]]:
        """Returns each head's divergences from a teacher's outputs."""
        plan, feeds = Plan(), (self._feed(), self._feed())
        each = Imitation(self._head).divergences(plan, *feeds, self._target)
        return self._compile(plan, feeds, each)(outputs, wanted)

    def row_losses(self, outputs: Outputs) -> dict[str, NDArray[np.float64]]:
        """Each head's loss for each row."""
        metrics, _ = self._from_result(lambda plan, result, targets: result.row_metrics)
        return self._head.row_losses(metrics(outputs), self._examples, self._target)

    @cached_property
    def _sums(self) -> tuple[Callable[[Outputs], Totals], Targets]:
        return self._from_result(batch_sums)

    @cached_property
    def _sums_and_kept(self) -> tuple[Callable[[Outputs], Totals], Targets]:
        return self._from_result(
            lambda plan, result, targets: batch_sums(plan, result, targets) | result.kept
        )

    def _from_result(
        self, wanted: Callable[[Plan, BatchResult, Targets], dict[str, Array]]
    ) -> tuple[Callable[[Outputs], Totals], Targets]:
        """Compiles what is `wanted` of the head's result on all the rows."""
        plan, given, rows = Plan(), self._feed(), len(self._examples)
        batch = Batch(BatchSource(self._backend, self._examples, "float32"), plan, rows)
        targets = batch.targets(self._target, self._top_k)
        values = wanted(plan, self._head.loss_of_outputs(plan, given, targets), targets)
        run, numbers = self._compile(plan, [given, batch.row_numbers], [*values.values()]), np.arange(rows)
        return lambda outputs: dict(zip(values, run(outputs, numbers), strict=True)), targets

    def _feed(self) -> Tensor:
        return Tensor(self._shape, life="feed")

    def _compile(self, plan: Plan, feeds: Sequence[Tensor], values: Sequence[Array]) -> Compiled:
        results = [
            plan.assign(Tensor(value.shape, getattr(value, "dtype", "float32"), "state"), value)
            for value in values
        ]
        program = self._backend.compile(plan)

        def run(*given: Any) -> list[NDArray[Any]]:
            program.run(
                1, {feed: np.asarray(each, feed.dtype) for feed, each in zip(feeds, given, strict=True)}
            )
            return self._backend.read_all(results)

        return run
