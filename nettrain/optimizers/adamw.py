import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Le

from nettrain.layers.base import Fraction, Weight
from nettrain.optimizers.base import Floats, Optimizer, Steps, Update, warmed, without_subnormals
from nettrain.plan import Array, ColumnNumber, DType, Expr, Noise, Plan
from nettrain.plan.expressions import as_expr
from nettrain.plan.packing import MOST_RATIO, pack, unpack

LEAST_SQUARE = 1e-36  # Does in one pass what without_subnormals does in two, for what is never negative.
ROUNDING_STREAM = 0xFFFFFFF0  # of noise. No layer has it.


@dataclass(frozen=True)
class AdamW(Optimizer):
    kind: ClassVar[str] = "adamw"

    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    epsilon: Annotated[float, Ge(1e-12), Le(1)] = 1e-8  # Any smaller would notice without_subnormals.
    state: Literal["full", "compact"] = "full"  # Both moments take 8 bytes a weight, or 2.

    def __post_init__(self) -> None:
        if self.state == "compact" and self.betas[0] > self.betas[1]:
            raise ValueError(f"state: compact needs betas that do not fall, and has {list(self.betas)}.")

    def remembers(self, weight: Weight) -> dict[str, DType]:
        return {"moments": "uint16"} if self.state == "compact" else {"mean": "float32", "square": "float32"}

    def scalars(self, steps: Steps, rates: Floats) -> list[Floats]:
        # Both corrections for the moments' zero start are folded into the step size and epsilon.
        root = np.sqrt(warmed(self.betas[1], steps))
        return [rates, rates * root / warmed(self.betas[0], steps), self.epsilon * root]

    def move(self, plan: Plan, update: Update, scalars: Sequence[Expr]) -> None:
        (rate, step_size, epsilon), weight = scalars, update.weight
        mean, square = (self._compact_moments if self.state == "compact" else self._moments)(plan, update)
        if update.own_gradient is not None:  # PyTorch's SparseAdam adds it before the correction.
            epsilon = as_expr(self.epsilon)
        decayed = weight * (1 - update.scaled(rate) * update.decay) if update.decay else weight
        plan.assign(weight, decayed - update.scaled(step_size) * mean / (np.sqrt(square) + epsilon))

    def _advanced(self, mean: Array, square: Array, gradient: Array) -> tuple[Array, Array]:
        first, second = self.betas
        return (
            first * mean + (1 - first) * gradient,
            second * square + (1 - second) * gradient * gradient + LEAST_SQUARE,
        )

    def _moments(self, plan: Plan, update: Update) -> tuple[Array, Array]:
        state = update.state
        mean, square = self._advanced(state["mean"], state["square"], update.gradient)
        return plan.assign(state["mean"], without_subnormals(mean)), plan.assign(state["square"], square)

    def _compact_moments(self, plan: Plan, update: Update) -> tuple[Array, Array]:
        """The mean is kept as a share of the square's root, which has a bound and so needs few bits.

        This step gets both before they are rounded, so a gradient that is not finite reaches the weight.
        """
        packed, unit = update.state["moments"], largest_ratio(*self.betas) / MOST_RATIO
        ratio, square = unpack(packed)
        advanced = self._advanced(unit * ratio * np.sqrt(square), square, update.gradient)
        mean, square = (plan.compute(moment, "float32") for moment in advanced)
        plan.assign(packed, pack(mean / (unit * np.sqrt(square)), square, *_dither(update)))
        return mean, square


def largest_ratio(first: float, second: float) -> float:
    """Bounds the ratio of the mean to the root of the square, for any gradients, by the Cauchy-Schwarz
    inequality."""
    return (1 - first) / math.sqrt((1 - second) * (1 - first**2 / second if first else 1))


def _dither(update: Update) -> tuple[Array, Array]:
    """The noise and the places for `pack`. A draw for each number would take longer than the update."""
    *rows, columns = update.weight.shape
    places: Array = ColumnNumber((columns,))
    if update.table_rows is not None:  # The copies of a row that repeats must round alike.
        return Noise((1,), update.noise_key, ROUNDING_STREAM), places + update.table_rows
    return Noise((*rows, 1), update.noise_key, ROUNDING_STREAM), places
