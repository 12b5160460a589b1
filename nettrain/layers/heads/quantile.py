from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, Lt, MinLen
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.base import register
from nettrain.layers.heads.base import Targets, Totals
from nettrain.layers.heads.evaluation import Prior
from nettrain.layers.heads.regression import Regression, linear_error
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import TargetSpec

MOST_LEVELS = 99  # Sorting the outputs takes a reduction for each.
COVERAGE = ScoreKind("coverage", "coverage", None, ".4f")


def pinball(error: Array, levels: Array) -> Array:
    """Returns the pinball loss of outputs that lie `error` above their target."""
    return error * ((error > 0) - levels)


def sorted_rows(plan: Plan, x: Array) -> Tensor:
    """Place k of a row takes its largest number that has at most k others below it."""
    places, lowest = plan.constant(np.arange(x.columns)), -plan.row_max(-x)
    columns = (x.part(at, at + 1) for at in range(x.columns))
    fitting = (np.where(plan.row_sum(x < each) <= places, each, lowest) for each in columns)
    return plan.compute(reduce(np.maximum, fitting), "float32")


@register("quantile", main="levels")
@dataclass(frozen=True)
class Quantile(Regression):
    """A dense layer to one output for each level, trained on the pinball loss's mean over rows and levels.

    Each output trains on its own level. They are sorted before they are scored or predicted, so that they
    never cross, which never raises the pinball loss.
    """

    levels: Annotated[tuple[Annotated[float, Gt(0), Lt(1)], ...], MinLen(1)] = (0.1, 0.5, 0.9)

    scores = (*Regression.scores, ScoreKind("pinball", "pinball"), COVERAGE)
    prediction_name = "quantiles"

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("levels lists one level twice. Keep one.")
        if len(self.levels) > MOST_LEVELS:
            raise ValueError(f"levels lists {len(self.levels)} levels, and the limit is {MOST_LEVELS}.")
        object.__setattr__(self, "levels", tuple(sorted(self.levels)))

    @property
    def _middle(self) -> int:
        """The place of the level nearest 0.5, or of the lower of two."""
        return int(np.abs(np.array(self.levels) - 0.5).round(12).argmin())

    def width(self, target: TargetSpec) -> int:
        if (count := len(target.numbers.names)) != 1:
            raise ValueError(
                f"quantile predicts one number, but `data.label` gives {count}. Train a model for each."
            )
        return len(self.levels)

    def penalty(self, plan: Plan, error: Array) -> Array:
        return pinball(error, plan.constant(np.array(self.levels)))

    def row_metrics(self, plan: Plan, outputs: Array, targets: Targets) -> dict[str, Array]:
        ordered, target = self.predict(plan, outputs), targets.batch["targets"]
        lowest, middle, highest = (ordered.part(at, at + 1) for at in (0, self._middle, ordered.columns - 1))
        return super().row_metrics(plan, middle, targets) | {
            "pinball": plan.row_sum(self.penalty(plan, linear_error(plan, ordered, targets))),
            "covered": (lowest <= target) & (target <= highest),
        }

    def score(self, totals: Totals, targets: Targets) -> Score:
        rows, levels = len(targets.examples), len(self.levels)
        return super().score(totals, targets) | {
            "pinball": (totals["pinball"] * targets.target.numbers.units).item() / (rows * levels),
            "coverage": totals["covered"].item() / rows if levels > 1 else None,
        }

    def loss_name(self, target: TargetSpec) -> str:
        return "pinball"

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return np.asarray(metrics["pinball"][:, 0] * target.numbers.units / len(self.levels))

    def loss_definition(self, target: TargetSpec) -> dict[str, object]:
        return super().loss_definition(target) | {"quantile levels": self.levels}

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        return {"": self._middle}

    def average(self, plan: Plan, outputs: Sequence[Tensor], shares: Sequence[Array]) -> Array:
        return super().average(plan, [self.predict(plan, each) for each in outputs], shares)

    def predict(self, plan: Plan, outputs: Array) -> Array:
        return sorted_rows(plan, outputs)

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        each = {f"q_{level}": column for level, column in zip(self.levels, predictions.T, strict=True)}
        return {"prediction": predictions[:, self._middle], **each}

    def metadata(self, target: TargetSpec, prior: Prior) -> dict[str, Sequence[Any]]:
        return {"levels": self.levels}
