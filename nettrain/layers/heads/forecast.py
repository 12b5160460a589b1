"""The head that gives quantiles of a series' next steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.base import Context, Weight, register
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, loss_weights
from nettrain.layers.heads.evaluation import Evaluation, HeldOut, Prior
from nettrain.layers.heads.quantile import COVERAGE, pinball, sorted_rows
from nettrain.layers.heads.regression import MAE, RMSE
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.spec import TargetSpec

LEVELS = tuple(tenths / 10 for tenths in range(1, 10))
MEDIAN = LEVELS.index(0.5)
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
NEAR_FLOOR = 0.005  # of a window's scale. So little above zero is zero, as for a product that seldom sells.
MOST_WEIGHT = 100  # of a window in training. A past that has hardly changed yet would give any weight.

_FOR_ROWS = "goes by a table's rows, and a forecaster answers for series."
REFUSALS = {
    "train.folds": "holds out rows, and a forecaster has a backtest. Set data.forecast.backtests.",
    "train.views": "is for images. Remove it.",
    "--worst": f"{_FOR_ROWS} `nettrain report` draws the worst of those first.",
    "importance": f"{_FOR_ROWS} To see what a column adds, train without it.",
    "compare": f"{_FOR_ROWS} Score each with `nettrain eval`.",
}


def finished(quantiles: Array, median: Array, floor: Array, widening: float) -> Array:
    """Widens the bands around the median, and raises all that is below the floor.

    It takes arrays or tensors.
    """
    widened = quantiles if widening == 1 else median + (quantiles - median) * widening
    return np.where(widened < floor + NEAR_FLOOR, floor, widened)


@register("forecast")
@dataclass(frozen=True)
class Forecast(Supervised):
    """The quantiles 0.1 to 0.9 of each future step, in its window's units, by the scaled pinball loss.

    Features of horizon × 9 are those already. Any others go through a dense layer.
    """

    goal = "future"
    fields = ("future", "given", "floor", "unit", "scaled unit")
    scores = (
        ScoreKind("scaled_pinball", "scaled pinball", format=".4f"),
        ScoreKind("mase", "MASE", format=".4f"),
        COVERAGE,
        MAE,
        RMSE,
    )
    precision = "tf32"
    prediction_name = "quantiles"
    accepts = frozenset({"train.ensemble", "train.blend"})
    labels_each_step = False

    def refusal(self, setting: str) -> str | None:
        return REFUSALS.get(setting) or super().refusal(setting)

    def width(self, target: TargetSpec) -> int:
        return target.horizon * len(LEVELS)

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        return (self.width(target),)

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        is_forecast = features == (target.horizon, len(LEVELS))
        return {} if is_forecast else super().head_weights((math.prod(features),), target)

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        """Each trains on its own level. Afterwards they are sorted, so that they never cross."""
        plan, outputs = context.plan, context.plan.flatten(features)
        if context.weights:
            outputs = super().outputs(context, outputs)
        return outputs if context.training else plan.flatten(sorted_rows(plan, _by_step(plan, outputs)))

    def quantiles(self, plan: Plan, outputs: Tensor, floor: Array, target: TargetSpec) -> Tensor:
        """(batch, horizon, levels), as they are scored and written."""
        steps = _by_step(plan, outputs)
        floors = _by_step(plan, plan.compute(floor, "float32", steps.shape[:2]), 1)
        return plan.compute(
            finished(steps, steps.part(MEDIAN, MEDIAN + 1), floors, target.widening), "float32"
        )

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        batch: Mapping[str, Array] = targets.batch
        quantiles = self.quantiles(plan, outputs, batch["floor"], targets.target)
        errors: Array = quantiles - _by_step(plan, plan.compute(batch["future"], "float32"), 1)
        errors = plan.compute(errors, "float32")

        def flat(x: Array) -> Array:
            return plan.flatten(plan.compute(x, "float32"))

        losses = flat(plan.row_sum(pinball(errors, plan.constant(np.array(LEVELS))))) * (2 / len(LEVELS))
        picked = [flat(errors.part(at, at + 1)) for at in (0, MEDIAN, len(LEVELS) - 1)]
        weights = np.minimum(batch["scaled unit"], MOST_WEIGHT) * loss_weights(plan, targets, outputs.rows)
        objective = losses * batch["given"] * (weights * (1 / targets.target.horizon))
        return BatchResult(outputs, _metrics(losses, picked, batch, plan.row_sum), objective)

    def score(self, totals: Totals, targets: Targets) -> Score:
        return _score(totals, targets.target) | {"forecasts": len(targets.examples)}

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return np.asarray(metrics["scaled pinball"][:, 0] / metrics["steps"][:, 0], np.float64)

    def evaluate(self, held_out: HeldOut) -> Evaluation:
        score, fields = (
            held_out.score,
            {name: held_out.examples[name] for name in (*self.fields, "naive", "naive error")},
        )
        fields = {name: each.reshape(len(each), -1).astype(np.float64) for name, each in fields.items()}
        naive = fields["naive"][..., None] + fields["naive error"][..., None] * NORMAL_QUANTILES
        errors = naive - fields["future"][..., None]
        losses, picked = 2 * pinball(errors, np.array(LEVELS)).mean(axis=2), errors[..., [0, MEDIAN, -1]]
        baseline = _score(_metrics(losses, np.moveaxis(picked, 2, 0), fields, np.sum), held_out.target)
        ours, theirs = score["scaled_pinball"], baseline["scaled_pinball"]
        fault = (
            f"is worse than its baseline, the seasonal naive forecast: scaled pinball {ours:.4f} against "
            f"{theirs:.4f}."
        )
        return Evaluation(score | {"baseline": baseline}, (fault,) if ours > theirs + 0.01 else ())

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        """Names the columns of predictions that have a row of quantiles for each step."""
        each = {f"q_{level}": column for level, column in zip(LEVELS, predictions.T, strict=True)}
        return {"prediction": predictions[:, MEDIAN], **each}

    def metadata(self, target: TargetSpec, prior: Prior) -> dict[str, Sequence[Any]]:
        return {"levels": LEVELS}


def _by_step(plan: Plan, x: Tensor, width: int = len(LEVELS)) -> Tensor:
    return plan.reshape(x, (x.rows, x.columns // width, width))


def _metrics(
    losses: Array, errors: Array, fields: Mapping[str, Array], total: Callable[[Array], Array]
) -> dict[str, Array]:
    """Sums the metrics from each step's pinball loss, and the errors of the band's edges and median."""
    (lowest, median, highest), given = errors, fields["given"]
    error = np.abs(median) * given * fields["unit"]
    return {
        "scaled pinball": total(losses * given * fields["scaled unit"]),
        "scaled error": total(np.abs(median) * given * fields["scaled unit"]),
        "covered": total(((lowest <= 0) & (highest >= 0)) * given),
        "absolute error": total(error),
        "squared error": total(error * error),
        "steps": total(given),
    }


def _score(totals: Totals, target: TargetSpec) -> Score:
    mean, unit = (
        {name: each.item() / totals["steps"].item() for name, each in totals.items()},
        target.numbers.scale[0],
    )
    return {
        "rows": round(totals["steps"].item()),
        "scaled_pinball": mean["scaled pinball"],
        "mase": mean["scaled error"],
        "coverage": mean["covered"],
        "mae": mean["absolute error"] * unit,
        "rmse": math.sqrt(mean["squared error"]) * unit,
    }
