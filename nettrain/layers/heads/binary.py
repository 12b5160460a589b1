"""Two classes: how well the positive one is found, and from which probability to call it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import UNKNOWN_LABEL
from nettrain.layers.heads.scores import Score

Floats = NDArray[np.float64]

MOST_CURVE_POINTS = 200
CALIBRATION_BINS = 10


def called(probabilities: NDArray[Any], positive: int, threshold: float) -> NDArray[np.int64]:
    """Each row's class. In float32, a probability as `predict` prints it reaches itself as a threshold."""
    return np.where(probabilities >= np.float32(threshold), positive, 1 - positive)


@dataclass(frozen=True)
class Ranking:
    """Rows by how likely the model finds them to be positive. Those of an unknown label are left out."""

    margins: Floats  # the log-odds, which still differ where probabilities have rounded to 1
    is_positive: NDArray[np.bool_]
    weights: Floats | None = None  # for `best_threshold`. Scores are shown without them.
    positive_class: str = ""

    @classmethod
    def of(
        cls,
        logits: NDArray[Any],
        labels: NDArray[np.int32],
        positive: int,
        weights: NDArray[Any] | None = None,
        positive_class: str = "",
    ) -> "Ranking":
        kept = labels != UNKNOWN_LABEL
        if weights is not None:
            kept &= weights > 0
            weights = weights[kept].astype(np.float64)
        return cls(margins_of(logits[kept], positive), labels[kept] == positive, weights, positive_class)

    def score(self) -> Score:
        """Returns the average precision and the Brier score, as scikit-learn defines them.

        Rows with no positive among them have no average precision.
        """
        brier = {"brier": float(np.mean((probabilities_of(self.margins) - self.is_positive) ** 2))}
        if not self.is_positive.any():
            return brier
        precision, recall = self._precision_and_recall()
        return {"average_precision": float(np.diff(recall, prepend=0) @ precision)} | brier

    def score_at(self, threshold: float) -> Score:
        """Leaves out what these rows cannot tell, such as the precision where none is called positive."""
        calls = called(probabilities_of(self.margins), 1, threshold) == 1
        shares = self._shares(np.sum(calls & self.is_positive), np.sum(calls))
        return {"threshold": threshold} | {name: float(x) for name, x in shares.items() if not np.isnan(x)}

    def best_threshold(self, metric: str) -> float | None:
        """Midway between two rows, so that rounding cannot move either across. None if a class is absent."""
        if self.is_positive.all() or not self.is_positive.any():
            return None
        margins, hits, calls = self._cuts
        best = int(np.argmax(self._shares(hits, calls)[metric]))
        return float(np.append(probabilities_of(margins), 0)[best : best + 2].mean(dtype=np.float64))

    def curves(self) -> dict[str, Any]:
        """Returns the curves for a report.

        Calibration is by bins of equally many rows, as positives may all be unlikely.
        """
        if not self.is_positive.any():
            return {}
        precision, recall = self._precision_and_recall()
        some = np.unique(np.searchsorted(recall, np.linspace(recall[recall > 0][0], 1, MOST_CURVE_POINTS)))
        probabilities = probabilities_of(self.margins).astype(np.float64)
        edges = np.quantile(probabilities, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1])
        _, bins, sizes = np.unique(
            np.searchsorted(edges, probabilities), return_inverse=True, return_counts=True
        )
        return {
            "share": float(self.is_positive.mean()),
            "recall": recall[some].round(4).tolist(),
            "precision": precision[some].round(4).tolist(),
            "predicted": (np.bincount(bins, probabilities) / sizes).round(6).tolist(),
            "observed": (np.bincount(bins, self.is_positive) / sizes).round(6).tolist(),
        }

    @cached_property
    def _counts(self) -> Floats:
        """How much each row counts."""
        return np.ones(len(self.margins)) if self.weights is None else self.weights

    @cached_property
    def _cuts(self) -> tuple[Floats, Floats, Floats]:
        """Each distinct margin from the highest down, with the positives and all rows that reach it."""
        order = np.argsort(-self.margins, kind="stable")
        margins, counts = self.margins[order], self._counts[order]
        lasts = np.flatnonzero(np.append(margins[1:] != margins[:-1], True))
        return margins[lasts], np.cumsum(counts * self.is_positive[order])[lasts], np.cumsum(counts)[lasts]

    def _precision_and_recall(self) -> tuple[Floats, Floats]:
        shares = self._shares(*self._cuts[1:])
        return shares["precision"], shares["recall"]

    def _shares(self, hits: Any, calls: Any) -> dict[str, Any]:
        """Returns precision, recall and the like, where `calls` rows are called positive and `hits` of them
        are."""
        positives, negatives = self._counts[self.is_positive].sum(), self._counts[~self.is_positive].sum()
        with np.errstate(invalid="ignore"):
            return {
                "precision": hits / calls,
                "recall": hits / positives,
                "f1": 2 * hits / (calls + positives),
                "balanced_accuracy": (hits / positives + 1 - (calls - hits) / negatives) / 2,
            }


def margins_of(logits: NDArray[Any], positive: int) -> Floats:
    return np.asarray(logits[:, positive] - logits[:, 1 - positive], np.float64)


def probabilities_of(margins: Floats) -> NDArray[np.float32]:
    """Turns margins into probabilities by the steps of a float32 softmax, so that they are those of
    `predict`."""
    lesser = np.exp(-np.abs(margins).astype(np.float32))
    return np.asarray(np.where(margins >= 0, 1, lesser) / (1 + lesser), np.float32)
