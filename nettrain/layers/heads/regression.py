"""What the heads that predict numbers have in common."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.heads.base import (
    LEAST_LOSS,
    BatchResult,
    Supervised,
    Targets,
    Totals,
    each_column,
    loss_weights,
)
from nettrain.layers.heads.evaluation import Evaluation, HeldOut, Prior, no_better
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import MakeConstant, TargetSpec

RMSE, MAE, RMSLE = (ScoreKind(name, name.upper()) for name in ("rmse", "mae", "rmsle"))
MOST_POINTS, MOST_TARGETS = 1000, 6  # in the charts of predicted against actual


@dataclass(frozen=True)
class Regression(Supervised):
    """Trains on standardised targets, and scores and predicts in the user's units."""

    goal = "numbers"
    fields = ("targets",)
    scores: ClassVar[tuple[ScoreKind, ...]] = (RMSE, MAE, RMSLE)
    precision = "tf32"
    prediction_name = "prediction"
    accepts = Supervised.accepts | {"data.target", "train.distill"}

    def penalty(self, plan: Plan, error: Array) -> Array:
        """The loss of each output, from how far it lies above its target."""
        raise NotImplementedError

    def width(self, target: TargetSpec) -> int:
        return len(target.numbers.names)

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        shares = loss_weights(plan, targets, outputs.rows) * (1 / outputs.columns)
        objective = self.penalty(plan, outputs - targets.batch["targets"]) * shares
        return BatchResult(outputs, self.row_metrics(plan, outputs, targets), objective)

    def row_metrics(self, plan: Plan, outputs: Array, targets: Targets) -> dict[str, Array]:
        error, log_error = linear_error(plan, outputs, targets), outputs - targets.batch["targets"]
        row_metrics = {"squared log error": log_error * log_error} if targets.target.numbers.log else {}
        return row_metrics | {"squared error": error * error, "absolute error": np.abs(error)}

    def score(self, totals: Totals, targets: Targets) -> Score:
        rows, numbers = len(targets.examples), targets.target.numbers

        def mean(name: str, units: Any) -> float:
            return float(np.mean(totals[name] * units) / rows)

        return {
            "rmse": math.sqrt(mean("squared error", numbers.units**2)),
            "mae": mean("absolute error", numbers.units),
            "rmsle": math.sqrt(mean("squared log error", np.square(numbers.scale))) if numbers.log else None,
        }

    def divergence(self, plan: Plan, outputs: Array, wanted: Array) -> Array:
        return (outputs - wanted) * (outputs - wanted) * (1 / outputs.columns)

    def loss_share(self, divergence: NDArray[Any], score: Score, target: TargetSpec) -> NDArray[Any]:
        """Errors add up as squares, so one of d raises a typical one of e by the share d² / 2e²."""
        squared_scales = np.square(target.numbers.scale)
        typical = score[
            "rmsle" if target.numbers.log else "rmse" if self.loss_name(target) == "rmse" else "mae"
        ]
        least = LEAST_LOSS**2 * squared_scales.mean()
        return np.asarray((divergence * squared_scales).sum(axis=1) / (2 * max(typical**2, least)))

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        """The absolute or squared error in the user's units, as a mean over the targets."""
        numbers = target.numbers
        name, units = {
            "mae": ("absolute error", numbers.units),
            "rmsle": ("squared log error", np.square(numbers.scale)),
        }.get(self.loss_name(target), ("squared error", numbers.units**2))
        return np.asarray(np.mean(metrics[name] * units, axis=1))

    def loss_from_mean(self, mean: Any, target: TargetSpec) -> Any:
        return np.sqrt(mean) if self.loss_name(target) in (RMSE.name, RMSLE.name) else mean

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        return each_column(target.numbers.names)

    def prior(self, examples: Examples, target: TargetSpec) -> Prior:
        """The mean of each target."""
        return tuple(target.numbers.restore(examples["targets"]).mean(axis=0).tolist())

    def summary(self, plan: Plan, outputs: Tensor, target: TargetSpec) -> Array:
        return self.predict(plan, outputs)

    def evaluate(self, held_out: HeldOut) -> Evaluation:
        score, loss = held_out.score, self.loss_name(held_out.target)
        if held_out.prior:
            score = score | {"baseline": self._baseline(held_out)}
        name = loss if loss in score.get("baseline", ()) else "mae"
        return Evaluation(
            score, no_better(score, name, "the training rows' mean"), charts=self._charts(held_out)
        )

    def _charts(self, held_out: HeldOut) -> dict[str, Any]:
        """Predicted against actual, for rows from all through the data."""
        assert held_out.summary is not None
        target, count = held_out.target, min(len(held_out.examples), MOST_POINTS)
        rows = np.arange(count) * len(held_out.examples) // count
        columns = self.columns(self.restore(held_out.summary[rows], target), target, every=False)
        predicted = [values for name, values in columns.items() if name.startswith("prediction")]
        actual = target.numbers.restore(held_out.examples["targets"][rows]).T
        triples = list(zip(target.numbers.names, actual, predicted, strict=True))[:MOST_TARGETS]
        return {
            "targets": [
                {"column": name, "actual": _short(y), "predicted": _short(x)} for name, y, x in triples
            ]
        }

    def _baseline(self, held_out: HeldOut) -> Score:
        """Returns the score of always answering the training rows' mean."""
        examples, target, prior = held_out.examples, held_out.target, np.array(held_out.prior)
        actual = target.numbers.restore(examples["targets"])
        score = {
            "rows": len(examples),
            "rmse": math.sqrt(np.mean((actual - prior) ** 2)),
            "mae": float(np.mean(abs(actual - prior))),
        }
        if target.numbers.log:
            score["rmsle"] = math.sqrt(np.mean((np.log1p(actual) - np.log1p(prior)) ** 2))
        return score

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        if asked == "rmsle" and not target.numbers.log:
            raise ValueError("rmsle needs `data.target: log`. Set that, or use rmse or mae.")
        return super().metric(asked, target)

    def restore(self, predictions: Array, target: TargetSpec, constant: MakeConstant = np.asarray) -> Array:
        return target.numbers.restore(predictions, constant)

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        names = [f"prediction_{name}" for name in target.numbers.names]
        return dict(zip(names if len(names) > 1 else ["prediction"], predictions.T, strict=True))

    def column_name(self, column: str, label: str) -> str:
        """The columns of several targets have their names already."""
        return column if column.startswith("prediction_") else super().column_name(column, label)


def _short(values: NDArray[Any]) -> list[float]:
    return [float(f"{value:.7g}") for value in values]


def linear_error(plan: Plan, outputs: Array, targets: Targets) -> Array:
    """How far the outputs lie above the targets. Times the targets' `units`, it is in the user's own."""
    numbers = targets.target.numbers
    return numbers.linear(outputs, plan.constant) - numbers.linear(targets.batch["targets"], plan.constant)
