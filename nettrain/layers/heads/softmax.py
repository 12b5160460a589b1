import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import suggestion
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.layers.base import Fraction, NonNegative, register
from nettrain.layers.heads.base import Supervised, Totals, Truth, Verdict, row_shares
from nettrain.layers.heads.classifying import (
    AUC,
    MISTAKES,
    NLL,
    area_under_curve,
    cross_entropy,
    cross_entropy_score,
    log_mean,
    probability_columns,
    softmax,
)
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import TargetSpec
from nettrain.vocabulary import UNKNOWN, Vocabulary

LARGEST_EXPONENT = 700  # whose power of e is finite


@register("softmax")
@dataclass(frozen=True)
class Softmax(Supervised):
    """A dense layer to the classes, then softmax, trained on the batch's mean NLL.

    `label_smoothing` and `class_weights` change what is trained on as in PyTorch, and never a score.
    """

    label_smoothing: Fraction = 0.0
    class_weights: Literal["balanced"] | dict[str, NonNegative] | None = None

    training_options = ("label_smoothing", "class_weights")
    goal = "classes"
    fields = ("labels",)
    scores = (NLL, MISTAKES, AUC, ScoreKind("perplexity", "perplexity", None, ".2f"))
    prediction_name = "probabilities"

    def width(self, target: TargetSpec) -> int:
        if isinstance(self.class_weights, dict):
            _named_weights(self.class_weights, target.classes)
        return len(target.classes)

    def assess(self, plan: Plan, outputs: Tensor, truth: Truth) -> Verdict:
        labels, classes, smoothing = truth.batch["labels"], outputs.columns, self.label_smoothing
        entropy = cross_entropy(plan, outputs, labels, truth.top_k)
        wanted = entropy.hit * (1 - smoothing) + smoothing / classes if smoothing else entropy.hit
        own: Array = None
        mass: Array = None
        if self.class_weights is not None:
            weights = self._class_weights(truth)
            own = plan.constant(weights[:, None]).pick(labels)
            wanted = wanted * plan.constant(weights)
            mass = own * (1 - smoothing) + smoothing * weights.mean()
        shares = row_shares(plan, truth, outputs.rows, own)
        kept = {"margins": outputs.part(1, 2) - outputs.part(0, 1)} if classes == 2 else {}
        return Verdict(outputs, entropy.measures, entropy.against(plan, wanted, mass) * shares, kept)

    def score(self, totals: Totals, truth: Truth) -> Score:
        score = cross_entropy_score(totals, truth.top_k, truth.examples.known_labels)
        if truth.target.next_token:
            score["perplexity"] = math.exp(min(score["nll"], LARGEST_EXPONENT))
        if "margins" in totals:
            score["auc"] = area_under_curve(totals["margins"][:, 0], truth.examples["labels"], truth.weights)
        return score

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        classes = len(target.classes)
        if asked == "auc" and classes != 2:
            raise ValueError(f"auc needs two classes, but the data has {classes}. Use mistakes or nll.")
        return asked or ("nll" if target.next_token else "auc" if classes == 2 else "mistakes")

    def average(self, plan: Plan, outputs: Sequence[Tensor], shares: Sequence[Array]) -> Array:
        shifted = [logits - plan.row_max(logits) for logits in outputs]
        return log_mean([each - np.log(plan.row_sum(np.exp(each))) for each in shifted], shares)

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        return softmax(plan, outputs)

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        classes = target.classes
        likeliest = np.array(classes, object)[predictions.argmax(axis=1)]
        each = probability_columns(predictions, classes) if every or len(classes) == 2 else {}
        return {"prediction": likeliest, "confidence": predictions.max(axis=1), **each}

    def prior(self, examples: Examples, target: TargetSpec) -> tuple[float, ...]:
        """The rows of each class."""
        labels = examples["labels"]
        return tuple(np.bincount(labels[labels != UNKNOWN_LABEL], minlength=len(target.classes)).tolist())

    def baseline(
        self, prior: NDArray[Any], examples: Examples, target: TargetSpec, top_k: tuple[int, ...]
    ) -> Score:
        """The NLL is that of the classes' shares. A class that training lacked counts as half a row."""
        counts, commonest = np.array(self.prior(examples, target)), np.argsort(-prior, kind="stable")
        nll = -counts @ np.log(np.maximum(prior, 0.5) / prior.sum()) / max(counts.sum(), 1)
        mistakes = {str(k): len(examples) - int(counts[commonest[:k]].sum()) for k in top_k}
        return {"nll": float(nll), "mistakes": mistakes}

    def _class_weights(self, truth: Truth) -> NDArray[np.float64]:
        classes, examples = truth.target.classes, truth.examples
        if isinstance(self.class_weights, dict):
            return _named_weights(self.class_weights, classes)
        known = examples["labels"] != UNKNOWN_LABEL
        row_weights = examples["weights"][known] if "weights" in examples else None
        totals = np.bincount(examples["labels"][known], row_weights, len(classes))
        each = totals.sum() / max(np.count_nonzero(totals), 1)
        return np.asarray(np.divide(each, totals, np.ones(len(classes)), where=totals > 0))


def _named_weights(named: dict[str, float], classes: tuple[str, ...]) -> NDArray[np.float64]:
    """1 for a class that is not named."""
    weights, seen = np.ones(len(classes)), set()
    for (name, weight), place in zip(named.items(), Vocabulary(classes).find(named), strict=True):
        if place == UNKNOWN:
            raise ValueError(
                f"class_weights names {name!r}, which is not a class. {suggestion(name, classes)}"
            )
        if place in seen:
            raise ValueError(f"class_weights names the class {classes[place]!r} twice. Keep one weight.")
        seen.add(place)
        weights[place] = weight
    if not weights.any():
        raise ValueError("class_weights gives every class the weight 0, so nothing would be learnt.")
    return weights
