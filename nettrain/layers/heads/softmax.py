from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import suggestion
from nettrain.examples import Signature
from nettrain.layers.base import Context, Fraction, NonNegative, Weight, register
from nettrain.layers.dense import Dense
from nettrain.layers.heads.base import Head, Judgement, Truth, Verdict
from nettrain.plan import Array, ColumnNumber, Expr, Plan, Shape, Tensor, with_gradient


@dataclass(frozen=True)
class CrossEntropy:
    logits: Array
    probabilities: Array
    log_probabilities: Array
    hit: Array  # true in the label's column
    measures: dict[str, Expr]

    def against(self, plan: Plan, wanted: Array, mass: Array | None = None) -> Array:
        """Each row's −Σ wanted × ln(probability). `mass` is its sum of `wanted`, where that is not 1."""
        predicted = self.probabilities if mass is None else self.probabilities * mass
        loss = -plan.row_sum(wanted * self.log_probabilities)
        return with_gradient(loss, [self.logits], lambda dy, y, logits: [(predicted - wanted) * dy])


def cross_entropy(plan: Plan, logits: Array, labels: Array, top_k: tuple[int, ...]) -> CrossEntropy:
    """Softmax, NLL and top-k mistakes. A negative label is a mistake, and adds nothing to the NLL."""
    column: Array = ColumnNumber((logits.columns,))
    hit = np.equal(column, labels)
    top, own = plan.row_max(logits), plan.row_sum(np.where(hit, logits, 0))
    total = plan.row_sum(np.exp(logits - top))
    ahead = plan.row_sum((logits > own) | (np.equal(logits, own) & (column < labels)))
    measures: dict[str, Array] = {"nll": np.where(labels < 0, 0, top - own + np.log(total))}
    measures |= {f"mistakes {k}": (ahead >= k) | (labels < 0) for k in top_k}
    probabilities = np.exp(logits - top) * (1 / total)
    return CrossEntropy(logits, probabilities, logits - top - np.log(total), hit, measures)


@register("softmax")
@dataclass(frozen=True)
class Softmax(Head):
    """A dense layer to the classes, then softmax, trained on the batch's mean NLL.

    `label_smoothing` and `class_weights` change what is trained on as in PyTorch, and never a score.
    """

    label_smoothing: Fraction = 0.0
    class_weights: Literal["balanced"] | dict[str, NonNegative] | None = None

    def outputs(self, signature: Signature) -> int:
        if isinstance(self.class_weights, dict):
            _named_weights(self.class_weights, signature.classes)
        return len(signature.classes)

    def head_weights(self, features: Shape, signature: Signature) -> dict[str, Weight]:
        return Dense(len(signature.classes)).weights(features)

    def predict(self, context: Context, features: Tensor, signature: Signature) -> Array:
        logits = Dense(len(signature.classes)).forward(context, features)
        shifted = np.exp(logits - context.plan.row_max(logits))
        return shifted / context.plan.row_sum(shifted)

    def judge(self, context: Context, features: Tensor, signature: Signature, truth: Truth) -> Verdict:
        assert truth.labels is not None
        plan, classes, smoothing = context.plan, len(signature.classes), self.label_smoothing
        logits = Dense(classes).forward(context, features)
        entropy = cross_entropy(plan, logits, truth.labels, truth.top_k)
        wanted = entropy.hit * (1 - smoothing) + smoothing / classes if smoothing else entropy.hit
        mass: Array = None
        share: Array = 1 / plan.whole(logits.rows)
        if context.training and self.class_weights is not None:
            weights = self._class_weights(signature, truth)
            own = plan.constant(weights[:, None]).pick(truth.labels)
            wanted = wanted * plan.constant(weights)
            mass = own * (1 - smoothing) + smoothing * weights.mean()
            total = plan.all_reduce(plan.column_sum(own))
            share = np.where(total > 0, 1 / total, 0)
        return Verdict(logits, entropy.measures, objective=entropy.against(plan, wanted, mass) * share)

    def judge_mean(self, plan: Plan, outputs: list[Expr], truth: Truth) -> Judgement:
        # Probabilities are added as logarithms: one that underflows must still give its true NLL.
        logs = [cross_entropy(plan, logits, truth.labels, ()).log_probabilities for logits in outputs]
        top = reduce(np.maximum, logs)
        logits = plan.compute(top + np.log(sum(np.exp(each - top) for each in logs)))
        return Judgement(logits, cross_entropy(plan, logits, truth.labels, truth.top_k).measures)

    def _class_weights(self, signature: Signature, truth: Truth) -> NDArray[np.float64]:
        if isinstance(self.class_weights, dict):
            return _named_weights(self.class_weights, signature.classes)
        assert truth.class_counts is not None
        counts, present = truth.class_counts, truth.class_counts > 0
        return np.where(present, counts.sum() / present.sum() / np.maximum(counts, 1), 1.0)


def _named_weights(named: dict[str, float], classes: tuple[str, ...]) -> NDArray[np.float64]:
    """1 for a class that is not named."""
    # `1` stands for a class `1.0` only where no class is written just so.
    places = {key: place for place, name in enumerate(classes) for key in (name, _label_key(name))}
    weights, seen = np.ones(len(classes)), set()
    for name, weight in named.items():
        place = places.get(name, places.get(_label_key(name)))
        if place is None:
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


def _label_key(name: str) -> Decimal | str:
    """`1` and `1.0` are one class."""
    try:
        number = Decimal(name)
    except InvalidOperation:
        return name
    return number if number.is_finite() else name
