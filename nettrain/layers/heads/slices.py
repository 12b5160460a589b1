"""The loss over a large vocabulary, from the logits of a few steps at a time.

A slice's gradients are worked out at once, so that its logits are finished with before the next's are made.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TypeGuard

import numpy as np

from nettrain.layers.base import Context
from nettrain.layers.heads.base import BatchResult, Head, Targets
from nettrain.layers.heads.softmax import Softmax
from nettrain.layers.heads.stepwise import loss_of_steps
from nettrain.plan import Array, Precision, Tensor, with_gradient
from nettrain.plan.gradients import Summed, backpropagate
from nettrain.spec import TargetSpec

MOST_LOGITS = 1 << 26  # in a slice
# Each slice adds a pass over the gradient of the head's matrix, which takes long beside products in bf16.
BF16_FACTOR = 4


def slice_size(precision: Precision) -> int:
    return MOST_LOGITS * (BF16_FACTOR if precision == "bf16" else 1)


def is_sliced(head: Head, target: TargetSpec, steps: int) -> TypeGuard[Softmax]:
    """Tells whether a batch of `steps` in all has too many logits to hold at once."""
    return isinstance(head, Softmax) and target.next_token and steps * len(target.classes) > MOST_LOGITS


def loss_in_slices(head: Softmax, context: Context, features: Tensor, targets: Targets) -> BatchResult:
    return loss_of_steps(head, context.plan, features, targets, partial(_loss, head, context))


def _loss(head: Softmax, context: Context, features: Tensor, targets: Targets) -> BatchResult:
    """Its `outputs` are all the logits, which the plan drops unless something asks for them."""
    plan, rows, weights = context.plan, features.rows, list(context.weights.values())
    labels, shares = plan.compute(targets.batch["labels"], "int32"), head.row_shares(plan, targets, rows)
    shares = plan.compute(shares, "float32", (rows, 1))
    whole, sums = dict[str, Tensor](), dict[Tensor, Array]()

    def gather(name: str, value: Array, picks: Tensor) -> Tensor:
        """Puts a slice's rows among those of all."""
        own = whole.setdefault(name, plan.temporary((rows, value.columns), "float32"))
        return plan.assign(own.pick(picks), value)

    slices = math.ceil(rows * len(targets.target.classes) / slice_size(plan.precision))
    for some in np.array_split(np.arange(rows), slices):
        picks = plan.constant(some[:, None], "int32")
        x, first = plan.compute(features.pick(picks)), len(plan.written)
        own = replace(targets, batch={"labels": plan.compute(labels.pick(picks), "int32")}, by_row=True)
        part = head.loss_of_outputs(plan, logits := head.outputs(context, x), own)
        metrics = {name: gather(f"metric {name}", each, picks) for name, each in part.row_metrics.items()}
        kept = {name: gather(f"kept {name}", each, picks) for name, each in part.kept.items()}
        summary = gather("summary", head.summary(plan, logits, targets.target), picks)
        losses = gather("losses", loss := part.objective * shares.pick(picks), picks)
        gradients = dict(backpropagate(plan, loss, [x, *weights], first=first))
        dfeatures = gather("gradient", gradients.pop(x), picks)
        sums = {w: plan.compute(sums[w] + each, "float32") if sums else each for w, each in gradients.items()}

    def known(dy: Array, y: Array, *inputs: Tensor) -> list[Summed]:
        return [Summed(each * dy) for each in (dfeatures, *map(sums.__getitem__, weights))]

    objective = with_gradient(plan.column_sum(losses) * 1, [features, *weights], known)
    return BatchResult(head.outputs(context, features), dict(metrics), objective, dict(kept), summary=summary)
