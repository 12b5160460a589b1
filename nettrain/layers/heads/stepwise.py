"""A head on a sequence answers for each step. To the head, every real step is then a row of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nettrain.examples import Examples
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals
from nettrain.plan import Array, Plan, Tensor
from nettrain.plan.sequences import pool_steps, real_steps


def loss_of_outputs(head: Supervised, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
    """The head's own result, or on sequences one that leaves out the padding and has a row for each."""
    if not targets.target.stepwise:
        return head.loss_of_outputs(plan, outputs, targets)
    return loss_of_steps(head, plan, outputs, targets, partial(head.loss_of_outputs, plan))


def loss_of_steps(
    head: Supervised, plan: Plan, x: Tensor, targets: Targets, loss: Callable[[Tensor, Targets], BatchResult]
) -> BatchResult:
    """`loss` takes x and the targets with a row for each step."""
    (rows, steps, _), batch = x.shape, targets.batch

    def by_step(value: Array, dtype: Array = None) -> Tensor:
        return plan.reshape(plan.compute(value, dtype), (rows * steps, value.size // (rows * steps)))

    def by_row(value: Array, *shape: int) -> Tensor:
        return plan.reshape(plan.compute(value, "float32"), (rows, *shape))

    fields = {name: by_step(batch[name], "int32" if name == "labels" else "float32") for name in head.fields}
    lengths = plan.compute(batch["lengths"], "int32") if "lengths" in batch else None
    weights: Array = by_step(real_steps(plan, lengths, steps)) if lengths else 1
    if "weights" in batch:
        weights = weights * by_step(plan.compute(batch["weights"], "float32", (rows, steps)), "float32")
    fields |= {"weights": weights} if lengths or "weights" in batch else {}
    own = loss(flat := by_step(x), _with_steps_as_rows(replace(targets, batch=fields)))
    row_metrics = {
        name: pool_steps(plan, by_row(value, steps, value.columns), "sum", lengths)
        for name, value in own.row_metrics.items()
    }
    kept = {name: by_row(value, steps * value.columns) for name, value in own.kept.items()}
    outputs = x if own.outputs is flat else plan.reshape(own.outputs, (rows, steps, own.outputs.columns))
    summary = own.summary and by_row(own.summary, steps, own.summary.columns)
    return BatchResult(outputs, row_metrics, own.objective, kept, own.row_metrics, summary)


def as_scored(totals: Totals, targets: Targets) -> tuple[Totals, Targets]:
    """Arranges totals and targets as the head's `score` takes them.

    What the scorer has kept has a row for each real step already.
    """
    return totals, _with_steps_as_rows(targets) if targets.target.stepwise else targets


def _with_steps_as_rows(targets: Targets) -> Targets:
    steps: Examples = targets.examples.step_by_step
    return replace(targets, examples=steps)
