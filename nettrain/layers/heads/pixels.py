"""`softmax` under `data.masks`. To the usual head, every pixel is a row of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import IGNORED_PIXEL, Examples
from nettrain.layers.base import Context, Layer, ShapeError, Weight
from nettrain.layers.heads.base import BatchResult, Targets, Totals
from nettrain.layers.heads.classifying import NLL
from nettrain.layers.heads.confusion import Confusion
from nettrain.layers.heads.evaluation import MORE_TRAINING, Evaluation, HeldOut, Prior
from nettrain.layers.heads.options import SEVERAL
from nettrain.layers.heads.scores import IOU, PIXEL_ACCURACY, Score
from nettrain.layers.heads.softmax import Softmax
from nettrain.plan import Array, ColumnNumber, Plan, Shape, Tensor
from nettrain.plan.sequences import pool_steps
from nettrain.spec import TargetSpec

_KEEPS_ALL = (
    "would keep every pixel's outputs for each member. With data.masks, use data.valid and train.ensemble."
)
_REFUSALS = {
    "train.views": "moves the picture, so its masks cannot be averaged. Remove it.",
    "train.folds": _KEEPS_ALL,
    "train.blend": _KEEPS_ALL,
    SEVERAL: "do not go with data.masks. Keep one softmax.",
    "--probabilities": "would be a column for each pixel and class. Give -o FILE.npy for them.",
}


@dataclass(frozen=True)
class PixelSoftmax(Softmax):
    """The same dense layer for each pixel, trained on the mean NLL of the batch's pixels that count."""

    goal = "masks"  # type: ignore[assignment]
    fields = ("masks",)
    scores = (NLL, IOU, PIXEL_ACCURACY)  # type: ignore[assignment]
    accepts = frozenset({"train.ensemble", "--confusion"})
    labels_each_step = False

    def refusal(self, setting: str) -> str | None:
        return super().refusal(setting) and _REFUSALS.get(setting, "does not go with data.masks. Remove it.")

    def needless(self, layer: Layer, target: TargetSpec) -> str | None:
        return None

    def head_shape(self, features: Shape, target: TargetSpec) -> Shape:
        if features[:-1] != target.mask_size:
            raise ShapeError(
                f"features for each of the masks' {target.mask_size[0]} × {target.mask_size[1]} pixels",
                "Undo each pool or stride with upsample, and leave out dense, flatten and global_pool.",
            )
        return *target.mask_size, self.width(target)

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        return super().head_weights(features[-1:], target)

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        return context.plan.matmul(features, context.weights["weight"], bias=context.weights.get("bias"))

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        masks = targets.batch["masks"]

        def by_pixel(value: Array, dtype: Any) -> Array:
            return plan.reshape(plan.compute(value, dtype, masks.shape), (*outputs.shape[:-1], 1))

        given = by_pixel(masks, "int32")
        known = given < IGNORED_PIXEL
        weights = (
            known * by_pixel(targets.batch["weights"], "float32") if "weights" in targets.batch else known * 1
        )
        pixels = {"labels": plan.compute(given * known, "int32"), "weights": weights}
        own = super().loss_of_outputs(plan, outputs, replace(targets, batch=pixels))

        column: Array = ColumnNumber((outputs.columns,))
        wanted = np.equal(column, given)
        predicted = np.equal(column, plan.row_argmax(outputs, plan.row_max(outputs))) & known
        total = plan.row_sum(plan.flatten(plan.compute(own.row_metrics["nll"] * known, "float32")))
        row_metrics = {
            "nll": total / np.maximum(plan.row_sum(masks < IGNORED_PIXEL), 1),
            "intersection": _by_picture(plan, wanted & predicted),
            "union": _by_picture(plan, wanted | predicted),
        }
        return BatchResult(outputs, row_metrics, row_metrics["nll"] if targets.by_row else own.objective)

    def score(self, totals: Totals, targets: Targets) -> Score:
        return {
            "nll": totals["nll"].item() / len(targets.examples),
            **_overlap(totals["intersection"], totals["union"]),
        }

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        return asked or IOU.name

    def label_weights(self, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return np.ones(len(examples))

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return metrics["nll"][:, 0].astype(np.float64)

    def loss_definition(self, target: TargetSpec) -> dict[str, object]:
        return super().loss_definition(target) | {"sizes of masks": target.mask_size}

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        return {}

    def positive(self, target: TargetSpec, prior: Prior) -> int | None:
        return None

    def why_no_threshold(self, target: TargetSpec) -> str | None:
        return "answers for each pixel"

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        """Each class's share of the picture, and the mean probability of its pixels' answers."""
        pixels = predictions.reshape(len(predictions), -1, len(target.classes))
        counts = np.array([np.bincount(each.argmax(axis=1), minlength=each.shape[1]) for each in pixels])
        shares = zip(target.classes, (counts / pixels.shape[1]).astype(np.float32).T, strict=True)
        return {f"share_{name}": each for name, each in shares} | {
            "confidence": pixels.max(axis=2).mean(axis=1)
        }

    def prior(self, examples: Examples, target: TargetSpec) -> Prior:
        """The pixels of each class."""
        return tuple(_pixel_counts(examples, target).sum(axis=0).tolist())

    def summary(self, plan: Plan, outputs: Tensor, target: TargetSpec) -> Array:
        """Each pixel's likeliest class."""
        return plan.flatten(plan.compute(plan.row_argmax(outputs, plan.row_max(outputs)), "float32"))

    def evaluate(self, held_out: HeldOut) -> Evaluation:
        assert held_out.summary is not None
        classes, score = held_out.target.classes, dict(held_out.score)
        matrix = np.zeros((IGNORED_PIXEL + 1) * len(classes), np.int64)
        for mask, predicted in zip(held_out.examples["masks"], held_out.summary, strict=True):
            matrix += np.bincount(
                mask.astype(int) * len(classes) + predicted.astype(int), minlength=matrix.size
            )
        matrix = matrix.reshape(-1, len(classes))[: len(classes)]
        confusion = Confusion(classes, np.column_stack([*matrix.nonzero(), matrix[matrix > 0]]))
        unions = matrix.sum(axis=0) + matrix.sum(axis=1) - matrix.diagonal()
        score["iou_by_class"] = {
            classes[at]: float(matrix[at, at] / unions[at]) for at in np.flatnonzero(unions)
        }
        faults = confusion.never_predicted()
        if held_out.prior:
            score["baseline"] = self._baseline(held_out)
            if "weighted" not in score and score["iou"] <= score["baseline"]["iou"]:
                faults = (
                    f"is no better than its baseline, the commonest class everywhere. {MORE_TRAINING}",
                    *faults,
                )
        return Evaluation(score, faults, confusion)

    def _baseline(self, held_out: HeldOut) -> Score:
        """Scores the answer that gives the classes' shares at every pixel.

        One that training lacked counts as half a pixel.
        """
        counts, prior = _pixel_counts(held_out.examples, held_out.target), np.array(held_out.prior)
        nll = -counts @ np.log(np.maximum(prior, 0.5) / prior.sum()) / np.maximum(counts.sum(axis=1), 1)
        totals, is_answer = counts.sum(axis=0), np.arange(len(prior)) == prior.argmax()
        overlap = _overlap(totals * is_answer, np.where(is_answer, totals.sum(), totals))
        return {"rows": len(counts), "nll": float(nll.mean()), **overlap}

    def _class_weights(self, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        """Weighs the classes as a table would whose one row for each class weighs as much as its pixels."""
        counts = _pixel_counts(examples, target)
        totals = examples["weights"] @ counts if "weights" in examples else counts.sum(axis=0)
        return super()._class_weights(Examples({"labels": np.arange(len(totals)), "weights": totals}), target)


def _by_picture(plan: Plan, value: Array) -> Tensor:
    """The sum over each picture's pixels. It goes line by line, so that a GPU's threads can share it."""
    batch, height, width, columns = value.shape
    lines = plan.reshape(plan.compute(value, "float32"), (batch * height, width, columns))
    return pool_steps(
        plan, plan.reshape(pool_steps(plan, lines, "sum", None), (batch, height, columns)), "sum", None
    )


def _overlap(intersections: NDArray[Any], unions: NDArray[Any]) -> Score:
    """A class that is neither there nor predicted has no IoU. A wrong pixel lies in two unions."""
    if not unions.any():
        return {}
    iou = np.mean(intersections[unions > 0] / unions[unions > 0])
    return {
        "iou": float(iou),
        "pixel_accuracy": float(2 * intersections.sum() / (intersections + unions).sum()),
    }


def _pixel_counts(examples: Examples, target: TargetSpec) -> NDArray[np.int64]:
    """Pictures × classes."""
    count = len(target.classes)
    return np.array([np.bincount(mask, minlength=count)[:count] for mask in examples["masks"]])
