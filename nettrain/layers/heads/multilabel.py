from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.base import register
from nettrain.layers.elementwise import FUNCTIONS, sigmoid
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, each_column, loss_weights
from nettrain.layers.heads.classifying import AUC, NLL, area_under_curve, log_mean, probability_columns
from nettrain.layers.heads.evaluation import Prior
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import TargetSpec

softplus = FUNCTIONS["softplus"]


@register("multilabel")
@dataclass(frozen=True)
class MultiLabel(Supervised):
    """A dense layer to the tags, then a sigmoid for each, trained on the NLL's mean over rows and tags."""

    goal = "tags"
    fields = ("tags",)
    scores = (NLL, AUC, ScoreKind("f1", "F1", "highest", ".4f"))
    prediction_name = "probabilities"
    accepts = Supervised.accepts | {"data.tags", "train.distill", "--probabilities"}

    def width(self, target: TargetSpec) -> int:
        return len(target.classes)

    def loss_of_outputs(self, plan: Plan, outputs: Array, targets: Targets) -> BatchResult:
        present, predicted = targets.batch["tags"] > 0, outputs >= 0
        nll = softplus(np.where(present, -outputs, outputs))
        row_metrics = {
            "nll": plan.row_sum(nll),
            "found": plan.row_sum(predicted & present),
            "wrong": plan.row_sum(np.logical_xor(predicted, present)),
        }
        shares = loss_weights(plan, targets, outputs.rows) * (1 / outputs.columns)
        return BatchResult(outputs, row_metrics, nll * shares, kept={"logits": outputs})

    def score(self, totals: Totals, targets: Targets) -> Score:
        tags, found, wrong = targets.examples["tags"], totals["found"].item(), totals["wrong"].item()
        pairs = zip(totals["logits"].T, tags.T, strict=True) if "logits" in totals else ()
        areas = (area_under_curve(logits, present, targets.weights) for logits, present in pairs)
        known = [area for area in areas if area is not None]  # A tag that all rows have, or none, has no AUC.
        return {
            "nll": totals["nll"].item() / tags.size,
            "auc": fmean(known) if known else None,
            "f1": 2 * found / max(2 * found + wrong, 1),
        }

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return super().row_loss(metrics, examples, target) / len(target.classes)

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        return each_column(target.classes)

    def average(self, plan: Plan, outputs: Sequence[Tensor], shares: Sequence[Array]) -> Array:
        yes, no = (log_mean([-softplus(sign * logits) for logits in outputs], shares) for sign in (-1, 1))
        return yes - no

    def divergence(self, plan: Plan, outputs: Array, wanted: Array) -> Array:
        """Kullback and Leibler's, as a mean over the tags."""
        each = softplus(outputs) - softplus(wanted) - sigmoid(wanted) * (outputs - wanted)
        return each * (1 / outputs.columns)

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        return sigmoid(outputs)

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        names = np.array(target.classes, object)
        tags = [target.tag_separator.join(names[row]) for row in predictions >= 0.5]
        return {"prediction": tags, **probability_columns(predictions, target.classes)}
