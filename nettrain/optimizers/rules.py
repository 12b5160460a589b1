"""The rules that go before and after an optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nettrain.layers.base import Weight
from nettrain.optimizers.base import LIVE, Floats, Rule, Steps, Update, warmed
from nettrain.plan import Array, DType, Expr, Plan


@dataclass(frozen=True)
class Penalty(Rule):
    """Adds the gradient of an L1 penalty, for the weights whose layer asks for one."""

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        def penalised(update: Update) -> Update:
            weight: Array = update.weight
            return replace(update, gradient=update.gradient + update.declared.l1 * np.sign(weight))

        return [update if update.declared.l1 is None else penalised(update) for update in updates]


@dataclass(frozen=True)
class Clip(Rule):
    """Scales all the gradients alike, so that their joint norm is at most `norm`."""

    norm: float

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        total: Array = plan.compute(0, "float32", (1,))
        for update in updates:
            squares = plan.row_sum(plan.column_sum(update.squares))
            squares = squares if update.own_gradient is None else np.maximum(squares, 0)  # for rounding
            total = plan.compute(total + squares, "float32")
        factor = plan.compute(np.minimum(self.norm / (np.sqrt(total) + 1e-6), 1), "float32")
        return [replace(update, gradient=update.gradient * factor) for update in updates]


@dataclass(frozen=True)
class Decay(Rule):
    """Has the optimiser shrink the weights that decay, each optimiser in its own way."""

    amount: float

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        return [replace(update, decay=self.amount * update.declared.decays) for update in updates]


@dataclass(frozen=True)
class RateFactors(Rule):
    """Multiplies each weight's learning rate by the factor of its entry, or by that for free text."""

    text: float = 1.0

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        factors = (self.text if each.declared.of_text else each.declared.rate_factor for each in updates)
        both = zip(updates, factors, strict=True)
        return [replace(each, rate_factor=each.rate_factor * factor) for each, factor in both]


@dataclass(frozen=True)
class Average(Rule):
    """Keeps the mean of the weights after each step so far, that of n steps ago counting decay ** n."""

    decay: float

    def remembers(self, weight: Weight) -> dict[str, DType]:
        return {LIVE: "float32"}

    def hurried(self, speed: float) -> "Average":
        """Forgets faster, or a much shortened run would average its first steps in."""
        return Average(max(self.decay**speed, 1e-9))

    def scalars(self, steps: Steps, rates: Floats) -> list[Floats]:
        return [(1 - self.decay) / warmed(self.decay, steps)]

    def apply(self, plan: Plan, updates: list[Update], scalars: Sequence[Expr]) -> list[Update]:
        for update in (update for update in updates if LIVE in update.state):
            plan.assign(update.kept, update.kept + scalars[0] * (update.weight - update.kept))
        return updates
