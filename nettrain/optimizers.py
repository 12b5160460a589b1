"""Update rules, as operations of the plan. The formulas are PyTorch's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le
from numpy.typing import NDArray

from nettrain.layers.base import Fraction
from nettrain.plan import Array, Expr, Plan, Tensor

Floats = NDArray[np.float64]

LEAST_SQUARE = 1e-36  # Does in one pass what _without_subnormals does in two, for what is never negative.


@dataclass(frozen=True)
class Optimizer:
    """Its fields are its options in the config."""

    kind: ClassVar[str]

    def moments(self) -> tuple[str, ...]:
        """What it remembers for each weight."""
        raise NotImplementedError

    def scalars(self, steps: NDArray[np.int64], rates: Floats) -> list[Floats]:
        """The numbers that change from step to step, worked out on the host. Steps count from 1."""
        raise NotImplementedError

    def update(
        self,
        plan: Plan,
        weight: Tensor,
        gradient: Array,
        moments: Mapping[str, Tensor],
        scalars: Sequence[Expr],
        decay: float,
    ) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class SGD(Optimizer):
    kind: ClassVar[str] = "sgd"

    momentum: Fraction = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum. Add one, such as momentum: 0.9.")

    def moments(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def scalars(self, steps: NDArray[np.int64], rates: Floats) -> list[Floats]:
        return [rates]

    def update(
        self,
        plan: Plan,
        weight: Tensor,
        gradient: Array,
        moments: Mapping[str, Tensor],
        scalars: Sequence[Expr],
        decay: float,
    ) -> None:
        direction = gradient + decay * weight if decay else gradient
        if self.momentum:
            velocity = moments["velocity"]
            plan.assign(velocity, _without_subnormals(self.momentum * velocity + direction))
            direction = direction + self.momentum * velocity if self.nesterov else velocity
        plan.assign(weight, weight - scalars[0] * direction)


@dataclass(frozen=True)
class AdamW(Optimizer):
    kind: ClassVar[str] = "adamw"

    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    epsilon: Annotated[float, Ge(1e-12), Le(1)] = 1e-8  # Any smaller would notice _without_subnormals.

    def moments(self) -> tuple[str, ...]:
        return "mean", "square"

    def scalars(self, steps: NDArray[np.int64], rates: Floats) -> list[Floats]:
        # Both corrections for the moments' zero start are folded into the step size and epsilon.
        root = np.sqrt(_warmed(self.betas[1], steps))
        return [rates, rates * root / _warmed(self.betas[0], steps), self.epsilon * root]

    def update(
        self,
        plan: Plan,
        weight: Tensor,
        gradient: Array,
        moments: Mapping[str, Tensor],
        scalars: Sequence[Expr],
        decay: float,
    ) -> None:
        (rate, step_size, epsilon), (first, second) = scalars, self.betas
        mean, square = moments["mean"], moments["square"]
        plan.assign(mean, _without_subnormals(first * mean + (1 - first) * gradient))
        plan.assign(square, second * square + (1 - second) * gradient * gradient + LEAST_SQUARE)
        decayed = weight * (1 - rate * decay) if decay else weight
        plan.assign(weight, decayed - step_size * mean / (np.sqrt(square) + epsilon))


OPTIMIZERS: dict[str, type[Optimizer]] = {optimizer.kind: optimizer for optimizer in (SGD, AdamW)}


def _warmed(beta: float, steps: NDArray[np.int64]) -> Floats:
    """1 − beta ** steps. It is soon exactly 1, and powers that underflow are slow."""
    return np.ones(len(steps)) if beta ** int(steps[0]) < 1e-17 else 1 - beta**steps


def _without_subnormals(moment: Array) -> Array:
    """Rounds to a multiple of about 1e-31. A dead unit's moments would otherwise decay into subnormal
    numbers and stay there, and many CPUs are a hundred times slower on those."""
    return moment + 1e-24 - 1e-24


def clip_factor(plan: Plan, gradients: Sequence[Array], largest_norm: float) -> Array:
    """What to multiply every gradient by, so that their joint norm is at most `largest_norm`."""
    total = plan.compute(0, "float32", (1,))
    for gradient in gradients:
        total = plan.compute(total + plan.row_sum(plan.column_sum(gradient * gradient)), "float32")
    return plan.compute(np.minimum(largest_norm / (np.sqrt(total) + 1e-6), 1), "float32")
