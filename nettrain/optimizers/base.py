"""What an update rule is: it is handed every weight's update, and hands them on to the next rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.base import Weight
from nettrain.plan import Array, DType, Expr, Plan, Tensor

Floats = NDArray[np.float64]
Steps = NDArray[np.int64]

LIVE = "live"  # Where a rule remembers this, it is what training moves and reads, in place of the weight.


@dataclass(frozen=True)
class Update:
    """What is about to happen to one weight."""

    declared: Weight
    kept: Tensor  # what is scored and saved
    state: Mapping[str, Tensor]  # what the rules remember of it
    gradient: Array
    noise_key: Tensor
    decay: float = 0.0
    rate_factor: float = 1.0
    # Set for some rows of a table, which may repeat. Each has its own part here, and the sum in `gradient`.
    own_gradient: Tensor | None = None
    table_rows: Tensor | None = None  # which rows those are

    @property
    def squares(self) -> Array:
        """Numbers whose sum is the gradient's squared length. A row that repeats counts once."""
        return self.gradient * (self.gradient if self.own_gradient is None else self.own_gradient)

    @property
    def weight(self) -> Tensor:
        return self.state.get(LIVE, self.kept)

    def scaled(self, rate: Expr) -> Array:
        return rate if self.rate_factor == 1 else rate * self.rate_factor


@dataclass(frozen=True)
class Rule:
    def remembers(self, weight: Weight) -> dict[str, DType]:
        """The names and types of the tensors, each of the weight's shape, that it keeps between steps."""
        return {}

    def hurried(self, speed: float) -> "Rule":
        """Returns the rule for a schedule that is run through so many times faster than it was written."""
        return self

    def scalars(self, steps: Steps, rates: Floats) -> list[Floats]:
        """The numbers that change from step to step, worked out on the host. Steps count from 1."""
        return []

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        raise NotImplementedError


@dataclass(frozen=True)
class Optimizer(Rule):
    """The rule that moves the weights. Its fields are its config options, and its formulas PyTorch's."""

    kind: ClassVar[str]

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        for update in updates:
            self.move(plan, update, scalars)
        return updates

    def move(self, plan: Plan, update: Update, scalars: Sequence[Expr]) -> None:
        raise NotImplementedError


def warmed(beta: float, steps: Steps) -> Floats:
    """1 − beta ** steps. It is soon exactly 1, and powers that underflow are slow."""
    return np.ones(len(steps)) if beta ** int(steps[0]) < 1e-17 else 1 - beta**steps


def without_subnormals(moment: Array) -> Array:
    """Rounds to a multiple of about 1e-31. A dead unit's moments would otherwise decay into subnormal
    numbers and stay there, and many CPUs are a hundred times slower on those."""
    return moment + 1e-24 - 1e-24
