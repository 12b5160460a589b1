import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from nettrain.layers.base import Fraction, Positive, Weight
from nettrain.optimizers.adamw import AdamW
from nettrain.optimizers.base import Update, without_subnormals
from nettrain.plan import Array, DType, Expr, Plan, Tensor

# Of the odd polynomial that a Newton-Schulz step applies to each singular value. Its steep start lifts small
# ones quickly, and leaves all of them near 1 rather than at it.
COEFFICIENTS = 3.4445, -4.775, 2.0315
ADAMW_STEP = 0.2  # about the root mean square of AdamW's step, at a rate of 1
LEAST_LENGTH = 1e-7


@dataclass(frozen=True)
class Muon(AdamW):
    """Moves each hidden matrix along its Nesterov momentum, made nearly orthogonal. The rest go by AdamW.

    A convolution's weight is a matrix with a column for each filter.
    """

    kind: ClassVar[str] = "muon"

    momentum: Fraction = 0.95
    steps: Annotated[int, Ge(1), Le(20)] = 5  # of Newton-Schulz
    rate_factor: Positive = 1.0  # multiplies the learning rate of the matrices alone
    # Rescales each matrix before its step, so that its columns have a mean square length of 1. The rate is
    # then about the share of its length by which it moves, however long the run has gone on.
    normalize: bool = False

    def remembers(self, weight: Weight) -> dict[str, DType]:
        if self.state == "compact" and weight.is_hidden_matrix:  # It has no second moment to be packed with.
            return {"mean": "float32"}
        return super().remembers(weight)

    def move(self, plan: Plan, update: Update, scalars: Sequence[Expr]) -> None:
        if not update.declared.is_hidden_matrix:
            super().move(plan, update, scalars)
            return
        weight, gradient, velocity = update.weight, update.gradient, update.state["mean"]
        plan.assign(velocity, without_subnormals(self.momentum * velocity + gradient))
        direction = orthogonalized(plan, gradient + self.momentum * velocity, self.steps)
        rate = update.scaled(scalars[0]) * self.rate_factor
        if self.normalize:
            plan.assign(
                weight, weight * (math.sqrt(weight.columns) / _length(plan, weight)) - rate * direction
            )
        else:
            decayed = weight * (1 - rate * update.decay) if update.decay else weight
            size = ADAMW_STEP * math.sqrt(max(weight.rows, weight.columns))
            plan.assign(weight, decayed - rate * size * direction)


def orthogonalized(plan: Plan, value: Array, steps: int) -> Tensor:
    """The matrix with the same singular vectors, and singular values near 1."""
    a, b, c = COEFFICIENTS
    x = plan.reshape(plan.compute(value / _length(plan, value)), (value.rows, value.columns))
    tall = x.rows >= x.columns
    for _ in range(steps):
        gram = plan.matmul(x, x, transpose_a=tall, transpose_b=not tall)  # the smaller of the two
        higher = plan.compute(b * gram + c * plan.matmul(gram, gram))
        x = plan.compute(a * x + (plan.matmul(x, higher) if tall else plan.matmul(higher, x)))
    return plan.reshape(x, value.shape)


def _length(plan: Plan, value: Array) -> Array:
    squares = plan.row_sum(plan.column_sum(value * value))
    return plan.compute(np.maximum(np.sqrt(squares), LEAST_LENGTH), "float32")
