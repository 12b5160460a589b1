"""What the heads that give probabilities have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.heads.base import Totals
from nettrain.layers.heads.scores import RowCount, Score, ScoreKind
from nettrain.plan import Array, ColumnNumber, Plan, with_gradient
from nettrain.plan.expressions import as_expr

NLL = ScoreKind("nll", "NLL", format=".4f")
MISTAKES = RowCount("mistakes", "top-{k} mistakes")
AUC = ScoreKind("auc", "AUC", "highest", ".4f")


@dataclass(frozen=True)
class CrossEntropy:
    logits: Array
    probabilities: Array
    log_probabilities: Array
    hit: Array  # true in the label's column
    row_metrics: dict[str, Array]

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
    row_metrics: dict[str, Array] = {"nll": np.where(labels < 0, 0, top - own + np.log(total))}
    row_metrics |= {f"mistakes {k}": (ahead >= k) | (labels < 0) for k in top_k}
    probabilities = np.exp(logits - top) * (1 / total)
    return CrossEntropy(logits, probabilities, logits - top - np.log(total), hit, row_metrics)


def cross_entropy_score(totals: Totals, top_k: tuple[int, ...], labelled: int) -> Score:
    """`labelled` is the number of rows that added to the NLL."""
    mistakes = {str(k): round(totals[f"mistakes {k}"].item()) for k in top_k}
    return {"nll": totals["nll"].item() / max(labelled, 1), "mistakes": mistakes}


def softmax(plan: Plan, logits: Array) -> Array:
    shifted = np.exp(logits - plan.row_max(logits))
    return shifted / plan.row_sum(shifted)


def log_softmax(plan: Plan, logits: Array) -> Array:
    shifted = logits - plan.row_max(logits)
    return shifted - np.log(plan.row_sum(np.exp(shifted)))


def log_mean(logs: Sequence[Array], shares: Sequence[Array]) -> Array:
    """ln Σ share × e^log. A probability that would underflow must still give its true NLL."""
    terms = [each + np.log(as_expr(share)) for each, share in zip(logs, shares, strict=True)]
    top = reduce(np.maximum, terms)
    return top + np.log(sum(np.exp(each - top) for each in terms))


def area_under_curve(
    margins: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any] | None = None
) -> float | None:
    """How often a row of class 1 has a higher margin than one of class 0, ties counting half."""
    distinct, places = np.unique(margins, return_inverse=True)
    counted = 1.0 if weights is None else weights
    negatives, positives = (np.bincount(places, (labels == each) * counted, len(distinct)) for each in (0, 1))
    pairs = negatives.sum() * positives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else None


def probability_columns(probabilities: NDArray[Any], names: Sequence[str]) -> dict[str, NDArray[Any]]:
    return {f"p_{name}": column for name, column in zip(names, probabilities.T, strict=True)}
