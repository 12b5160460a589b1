from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from nettrain.layers.base import Fraction
from nettrain.optimizers.base import Floats, Optimizer, Steps, Update, warmed, without_subnormals
from nettrain.plan import Expr, Plan
from nettrain.plan.expressions import as_expr

LEAST_SQUARE = 1e-36  # Does in one pass what without_subnormals does in two, for what is never negative.


@dataclass(frozen=True)
class AdamW(Optimizer):
    kind: ClassVar[str] = "adamw"

    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    epsilon: Annotated[float, Ge(1e-12), Le(1)] = 1e-8  # Any smaller would notice without_subnormals.

    def state(self) -> tuple[str, ...]:
        return "mean", "square"

    def scalars(self, steps: Steps, rates: Floats) -> list[Floats]:
        # Both corrections for the moments' zero start are folded into the step size and epsilon.
        root = np.sqrt(warmed(self.betas[1], steps))
        return [rates, rates * root / warmed(self.betas[0], steps), self.epsilon * root]

    def move(self, plan: Plan, update: Update, scalars: Sequence[Expr]) -> None:
        (rate, step_size, epsilon), (first, second) = scalars, self.betas
        weight, gradient, mean, square = (
            update.weight,
            update.gradient,
            update.state["mean"],
            update.state["square"],
        )
        plan.assign(mean, without_subnormals(first * mean + (1 - first) * gradient))
        plan.assign(square, second * square + (1 - second) * gradient * gradient + LEAST_SQUARE)
        if update.own_gradient is not None:  # PyTorch's SparseAdam adds it before the correction.
            epsilon = as_expr(self.epsilon)
        decayed = weight * (1 - update.scaled(rate) * update.decay) if update.decay else weight
        plan.assign(weight, decayed - update.scaled(step_size) * mean / (np.sqrt(square) + epsilon))
