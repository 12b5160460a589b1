import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from nettrain.entities import entity_f1
from nettrain.errors import suggestion
from nettrain.examples import FIRST_WORDS, UNKNOWN_LABEL, Examples
from nettrain.layers.base import Context, Fraction, Layer, NonNegative, Weight, register
from nettrain.layers.dense import Dense
from nettrain.layers.heads.base import BatchResult, Supervised, Targets, Totals, loss_weights
from nettrain.layers.heads.binary import Ranking, called, margins_of, probabilities_of
from nettrain.layers.heads.classifying import (
    AUC,
    MISTAKES,
    NLL,
    area_under_curve,
    cross_entropy,
    cross_entropy_score,
    log_mean,
    log_softmax,
    probability_columns,
    softmax,
)
from nettrain.layers.heads.confusion import Confusion
from nettrain.layers.heads.evaluation import MORE_TRAINING, Evaluation, HeldOut, Prior, no_better
from nettrain.layers.heads.scores import Score, ScoreKind
from nettrain.plan import Array, Plan, Shape, Tensor, with_gradient
from nettrain.spec import TargetSpec
from nettrain.vocabulary import UNKNOWN, Vocabulary

LARGEST_EXPONENT = 700  # whose power of e is finite
ENTITY_F1 = ScoreKind("entity_f1", "entity F1", "highest", ".4f")
CHOOSE_A_THRESHOLD = "Choose a threshold with `train.threshold: f1`, or with --threshold P."


@register("softmax")
@dataclass(frozen=True)
class Softmax(Supervised):
    """A dense layer to the classes, then softmax, trained on the batch's mean NLL.

    `label_smoothing` and `class_weights` change what is trained on as in PyTorch, and never a score.
    With `tied`, the dense layer's matrix is the transposed table of the tokens' embedding.
    """

    label_smoothing: Fraction = 0.0
    class_weights: Literal["balanced"] | dict[str, NonNegative] | None = None
    # After a pretrained language model, these two default to what its own output layer has.
    tied: bool | None = None
    bias: bool | None = None  # unless it is tied

    training_options = ("label_smoothing", "class_weights")
    goal = "classes"
    fields = ("labels",)
    scores = (NLL, MISTAKES, AUC, ScoreKind("perplexity", "perplexity", None, ".2f"), ENTITY_F1)
    prediction_name = "probabilities"
    accepts = Supervised.accepts | {
        "train.schedule newbob",
        "train.top_k",
        "train.distill",
        "--top-k",
        "--confusion",
        "--probabilities",
    }

    def needless(self, layer: Layer, target: TargetSpec) -> str | None:
        if not isinstance(layer, Dense) or layer.size != len(target.classes):
            return None
        return (
            f"{self.kind} has its own dense layer to the {layer.size} classes, so this dense: {layer.size} "
            "is a second one. You can leave it out."
        )

    def width(self, target: TargetSpec) -> int:
        if isinstance(self.class_weights, dict):
            _named_weights(self.class_weights, target.classes)
        return len(target.classes)

    @property
    def is_tied(self) -> bool:
        return bool(self.tied)

    def head_weights(self, features: Shape, target: TargetSpec) -> dict[str, Weight]:
        unwanted = {"weight": self.tied, "bias": self.tied if self.bias is None else not self.bias}
        weights = super().head_weights(features, target)
        return {name: weight for name, weight in weights.items() if not unwanted.get(name)}

    def outputs(self, context: Context, features: Tensor) -> Tensor:
        if not self.tied:
            return super().outputs(context, features)
        weights = context.weights
        return context.plan.matmul(features, weights["table"], transpose_b=True, bias=weights.get("bias"))

    def row_shares(self, plan: Plan, targets: Targets, rows: int) -> Array:
        """What each row's own loss is multiplied by in the batch's."""
        if self.class_weights is None:
            return loss_weights(plan, targets, rows)
        weights = self._class_weights(targets.examples, targets.target)
        return loss_weights(
            plan, targets, rows, plan.constant(weights[:, None]).pick(targets.batch["labels"])
        )

    def loss_of_outputs(self, plan: Plan, outputs: Tensor, targets: Targets) -> BatchResult:
        labels, classes, smoothing = targets.batch["labels"], outputs.columns, self.label_smoothing
        entropy = cross_entropy(plan, outputs, labels, targets.top_k)
        wanted = entropy.hit * (1 - smoothing) + smoothing / classes if smoothing else entropy.hit
        mass: Array = None
        if self.class_weights is not None:
            weights = self._class_weights(targets.examples, targets.target)
            own: Array = plan.constant(weights[:, None]).pick(labels)
            wanted = wanted * plan.constant(weights)
            mass = own * (1 - smoothing) + smoothing * weights.mean()
        shares = self.row_shares(plan, targets, outputs.rows)
        kept = {"margins": outputs.part(1, 2) - outputs.part(0, 1)} if classes == 2 else {}
        if targets.target.entities:
            kept["likeliest"] = plan.row_argmax(outputs, plan.row_max(outputs))
        return BatchResult(outputs, entropy.row_metrics, entropy.against(plan, wanted, mass) * shares, kept)

    def label_weights(self, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        labels = examples["labels"]
        weights = 1.0 if self.class_weights is None else self._class_weights(examples, target)[labels]
        return np.where(labels == UNKNOWN_LABEL, 0.0, weights)

    def score(self, totals: Totals, targets: Targets) -> Score:
        score = cross_entropy_score(totals, targets.top_k, targets.examples.known_labels)
        if targets.target.next_token:
            score["perplexity"] = math.exp(min(score["nll"], LARGEST_EXPONENT))
        if "margins" in totals:
            score["auc"] = area_under_curve(
                totals["margins"][:, 0], targets.examples["labels"], targets.weights
            )
        if "likeliest" in totals:
            labels, first_words = (targets.examples[name].ravel() for name in ("labels", FIRST_WORDS))
            predicted = totals["likeliest"].ravel().astype(int)
            score["entity_f1"] = entity_f1(targets.target.classes, predicted, labels, first_words)
        return score

    def row_loss(self, metrics: Totals, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        return np.where(examples["labels"] == UNKNOWN_LABEL, np.inf, metrics["nll"][:, 0].astype(np.float64))

    def explained(self, predictions: NDArray[Any], target: TargetSpec, prior: Prior) -> dict[str, Any]:
        positive = self.positive(target, prior)
        return {"": predictions.argmax(axis=1) if positive is None else positive}

    def metric(self, asked: str | None, target: TargetSpec) -> str:
        classes = len(target.classes)
        if asked == "auc" and classes != 2:
            raise ValueError(f"auc needs two classes, but the data has {classes}. Use mistakes or nll.")
        if asked == "entity_f1" and not target.entities:
            raise ValueError("entity_f1 needs words with IOB tags, such as B-person. Use mistakes or nll.")
        if target.entities:
            return asked or "entity_f1"
        return asked or ("nll" if target.next_token else "auc" if classes == 2 else "mistakes")

    def average(self, plan: Plan, outputs: Sequence[Tensor], shares: Sequence[Array]) -> Array:
        return log_mean([log_softmax(plan, logits) for logits in outputs], shares)

    def divergence(self, plan: Plan, outputs: Array, wanted: Array) -> Array:
        """Kullback and Leibler's."""
        ours, theirs = log_softmax(plan, outputs), log_softmax(plan, wanted)
        total = -plan.row_sum(np.exp(theirs) * (ours - theirs))
        return with_gradient(total, [outputs], lambda dy, y, logits: [(np.exp(ours) - np.exp(theirs)) * dy])

    def predict(self, plan: Plan, outputs: Tensor) -> Array:
        return softmax(plan, outputs)

    def columns(self, predictions: NDArray[Any], target: TargetSpec, every: bool) -> dict[str, Any]:
        classes, places = target.classes, predictions.argmax(axis=1)
        likeliest, confidence = np.array(classes, object)[places], predictions[np.arange(len(places)), places]
        each = probability_columns(predictions, classes) if every or len(classes) == 2 else {}
        return {"prediction": likeliest, "confidence": confidence, **each}

    def prior(self, examples: Examples, target: TargetSpec) -> Prior:
        """The rows of each class."""
        labels = examples["labels"]
        return tuple(np.bincount(labels[labels != UNKNOWN_LABEL], minlength=len(target.classes)).tolist())

    def positive(self, target: TargetSpec, prior: Prior) -> int | None:
        if len(target.classes) != 2:
            return None
        return 0 if prior and prior[0] < prior[1] else 1

    def metadata(self, target: TargetSpec, prior: Prior) -> dict[str, Sequence[Any]]:
        positive = self.positive(target, prior)
        return {} if positive is None else {"positive": [target.classes[positive]]}

    def why_no_threshold(self, target: TargetSpec) -> str | None:
        return None if len(target.classes) == 2 else f"has {len(target.classes):,}"

    def thresholded(
        self, predictions: NDArray[Any], target: TargetSpec, prior: Prior, threshold: float
    ) -> dict[str, Any]:
        positive = self.positive(target, prior)
        assert positive is not None
        classes = called(predictions[:, positive], positive, threshold)
        confidence = predictions[np.arange(len(classes)), classes]
        return {"prediction": np.array(target.classes, object)[classes], "confidence": confidence}

    def summary(self, plan: Plan, outputs: Tensor, target: TargetSpec) -> Array:
        """The logits of two classes, or the likeliest of more."""
        return outputs if len(target.classes) == 2 else plan.row_argmax(outputs, plan.row_max(outputs))

    def ranking(self, held_out: HeldOut) -> Ranking:
        examples, positive = held_out.examples, self.positive(held_out.target, held_out.prior)
        assert held_out.summary is not None and positive is not None
        weights = cast(Any, examples.fields.get("weights"))
        return Ranking.of(
            held_out.summary, examples["labels"], positive, weights, held_out.target.classes[positive]
        )

    def evaluate(self, held_out: HeldOut) -> Evaluation:
        """With a threshold, the top-1 mistakes and the confusion are those of calling rows by it."""
        target, labels, summary = held_out.target, held_out.examples["labels"], held_out.summary
        assert summary is not None
        score, charts, threshold = dict(held_out.score), {}, held_out.threshold
        if (positive := self.positive(target, held_out.prior)) is None:
            predicted = summary[:, 0].astype(np.int64)
        else:
            ranking, predicted = Ranking.of(summary, labels, positive), summary.argmax(axis=1)
            score |= {"positive": target.classes[positive]} | ranking.score()
            charts = ranking.curves()
            if threshold is not None:
                predicted = called(probabilities_of(margins_of(summary, positive)), positive, threshold)
                if "1" in score["mistakes"]:
                    score["mistakes"] = score["mistakes"] | {"1": int((predicted != labels).sum())}
                score |= ranking.score_at(threshold)
        if held_out.prior:
            score["baseline"] = self._baseline(held_out)
        confusion = Confusion.counted(labels, predicted, target.classes)
        unused = () if target.next_token else confusion.never_predicted()  # Rare tokens never come first.
        return Evaluation(score, (*_no_better(score, held_out), *unused), confusion, charts)

    def _baseline(self, held_out: HeldOut) -> Score:
        """Scores the answer that always gives the classes' shares.

        A class that training lacked counts as half a row.
        """
        examples, prior = held_out.examples, np.array(held_out.prior)
        counts, commonest = np.array(self.prior(examples, held_out.target)), np.argsort(-prior, kind="stable")
        nll = -counts @ np.log(np.maximum(prior, 0.5) / prior.sum()) / max(counts.sum(), 1)
        mistakes = {
            k: len(examples) - int(counts[commonest[: int(k)]].sum()) for k in held_out.score["mistakes"]
        }
        return {"rows": len(examples), "nll": float(nll), "mistakes": mistakes}

    def _class_weights(self, examples: Examples, target: TargetSpec) -> NDArray[np.float64]:
        classes = target.classes
        if isinstance(self.class_weights, dict):
            return _named_weights(self.class_weights, classes)
        known = examples["labels"] != UNKNOWN_LABEL
        row_weights = examples["weights"][known] if "weights" in examples else None
        totals = np.bincount(examples["labels"][known], row_weights, len(classes))
        each = totals.sum() / max(np.count_nonzero(totals), 1)
        return np.asarray(np.divide(each, totals, np.ones(len(classes)), where=totals > 0))


def _no_better(score: Score, held_out: HeldOut) -> tuple[str, ...]:
    """A threshold trades mistakes for something else on purpose, so it is not held to them."""
    if "baseline" not in score or ("threshold" in score and score.get("balanced_accuracy", 1) > 0.5):
        return ()
    if score.get("entity_f1"):  # Most words are in no entity, but always saying so finds none.
        return ()
    classes, advice = held_out.target.classes, MORE_TRAINING
    if score["nll"] < score["baseline"]["nll"]:
        remedy = CHOOSE_A_THRESHOLD if len(classes) == 2 else "Try `class_weights: balanced` on the head."
        advice = f"Its probabilities are better than the classes' shares, though. {remedy}"
    commonest = repr(classes[int(np.argmax(held_out.prior))])
    return no_better(score, "nll" if "threshold" in score else "mistakes", commonest, advice)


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
