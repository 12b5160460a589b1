from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples
from nettrain.layers.base import Context, ShapeError, register
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, loss_weights
from nettrain.layers.heads.classifying import NLL, softmax
from nettrain.layers.heads.options import AVERAGING
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, ColumnNumber, Plan, Shape, Tensor, with_gradient
from nettrain.plan.ctc import BLANK, LOG_ZERO, NO_PATH, ctc_loss
from nettrain.spec import TargetSpec

Tokens = NDArray[Any]  # a row for each example: its tokens' numbers from 1, and then blanks


@register("ctc")
@dataclass(frozen=True)
class Ctc(Supervised):
    """A head for transcripts: for each step, a dense layer to the blank and the tokens, then softmax.

    It is trained on the batch's mean of each row's NLL, over all the paths that spell the row's label.
    """

    goal = "transcripts"
    fields = ("transcripts",)
    scores = (NLL, ScoreKind("error_rate", "error rate", format=".4f"))
    prediction_name = "step_probabilities"
    accepts = frozenset({"data.label_tokens"})
    ends_sequence = True
    labels_each_step = False

    def refusal(self, setting: str) -> str | None:
        if setting == "data.window":
            return "would cut words out of sounds whose labels have them. Remove it."
        if setting in AVERAGING:
            return (
                "averages networks, but under ctc each writes a token at a step of its own choice, so their "
                "average loses tokens. Remove it."
            )
        return super().refusal(setting)

    def width(self, target: TargetSpec) -> int:
        return 1 + len(target.classes)

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        if len(features) != 2:
            raise ShapeError(
                "a sequence", "Give it sounds or other sequences, with no global_pool or flatten before it."
            )
        return super().head_shape(features, target)

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        """A step of padding is surely blank, which changes neither a likelihood nor a best path."""
        logits = super().outputs(context, features)
        if context.real is None:
            return logits
        columns: Array = ColumnNumber((logits.columns,))
        blank: Array = np.where(columns > BLANK, LOG_ZERO, 0)
        return context.plan.compute(np.where(context.real > 0, cast(Array, logits), blank))

    def loss_of_outputs(self, plan: Plan, outputs: Array, targets: Targets) -> BatchResult:
        top = plan.row_max(outputs)
        total = plan.row_sum(np.exp(outputs - top))
        log_total = with_gradient(
            top + np.log(total), [outputs], lambda dy, y, logits: [np.exp(logits - top) * (dy / total)]
        )
        labels = plan.compute(targets.batch["transcripts"], "int32")
        loss: Array = ctc_loss(plan, plan.compute(outputs - log_total, "float32"), labels)
        nll = np.where(loss > NO_PATH, 0, loss)
        path = plan.flatten(plan.compute(plan.row_argmax(outputs, top), "float32"))
        row_metrics = {"nll": nll, "spelt": loss < NO_PATH}
        return BatchResult(
            outputs, row_metrics, nll * loss_weights(plan, targets, labels.rows), {"path": path}
        )

    def score(self, totals: Totals, targets: Targets) -> Score:
        score = {"nll": totals["nll"].item() / (totals["spelt"].item() or 1)}
        if "path" in totals:
            labels = np.asarray(targets.examples["transcripts"])
            edits = edit_distances(collapsed(totals["path"]), labels)
            weights = np.ones(len(labels)) if targets.weights is None else targets.weights
            score["error_rate"] = float(edits @ weights / (np.count_nonzero(labels, 1) @ weights or 1))
        return score

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return np.where(metrics["spelt"][:, 0] > 0, super().row_loss(metrics, examples, target), np.inf)

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        return asked or "error_rate"

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        return softmax(plan, outputs)

    def by_row(self, predictions: NDArray[Any], lengths: NDArray[np.int32]) -> NDArray[Any]:
        rows = np.zeros((len(lengths), lengths.max(), predictions.shape[1]), predictions.dtype)
        rows[:, :, BLANK] = 1
        rows[np.arange(lengths.max()) < lengths[:, None]] = predictions
        return rows

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        names, rows = np.array(("", *target.classes), object), collapsed(predictions.argmax(axis=2))
        return {"prediction": [target.tag_separator.join(names[row[row != BLANK]]) for row in rows]}


def steps_needed(labels: Tokens) -> NDArray[Any]:
    """One for each token, and a blank between any two that are the same."""
    return np.asarray(
        (labels != BLANK).sum(1) + ((labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] > 0)).sum(1)
    )


def collapsed(paths: NDArray[Any]) -> Tokens:
    """What each path spells: repeats are merged, and then blanks are dropped."""
    tokens = np.where(np.diff(paths, prepend=BLANK) != 0, paths, BLANK).astype(np.int32)
    in_order = np.take_along_axis(tokens, np.argsort(tokens == BLANK, kind="stable"), 1)
    return in_order[:, : np.count_nonzero(tokens, 1).max()]


def edit_distances(found: Tokens, right: Tokens) -> NDArray[Any]:
    """Levenshtein's, for all rows at once."""
    places = np.arange(right.shape[1] + 1)
    distances = np.tile(places, (len(right), 1))  # from what was found so far to each start of the label
    for token in found.T[:, :, None]:
        best = distances + 1
        best[:, 1:] = np.minimum(best[:, 1:], distances[:, :-1] + (right != token))
        distances = np.where(token == BLANK, distances, np.minimum.accumulate(best - places, 1) + places)
    return np.asarray(distances[np.arange(len(right)), np.count_nonzero(right, 1)])
