"""Which classes are taken for which."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nettrain.engine import Scorer
from nettrain.examples import UNKNOWN_LABEL
from nettrain.storage.formats import Json


@dataclass(frozen=True)
class Confusion:
    classes: tuple[str, ...]
    cells: NDArray[np.int64]  # a row (label, prediction, count) for each pair that occurs

    @classmethod
    def of(cls, scorer: Scorer, classes: tuple[str, ...]) -> "Confusion":
        """The scorer must be a classifying one, and have scored."""
        labels = scorer.examples["labels"]
        pairs, counts = np.unique(
            labels.astype(np.int64) * len(classes) + scorer.classes(), return_counts=True
        )
        return cls(classes, np.column_stack([*np.divmod(pairs, len(classes)), counts]))

    def matrix(self) -> NDArray[np.int64]:
        """Labels × predictions. Rows whose label the model does not know are in none of its rows."""
        labels, predictions, counts = self.cells[self.cells[:, 0] != UNKNOWN_LABEL].T
        matrix = np.zeros((len(self.classes), len(self.classes)), np.int64)
        matrix[labels, predictions] = counts
        return matrix

    def to_json(self) -> Json:
        """Precision is None for a class that is never predicted, and recall for one that never occurs."""
        matrix = self.matrix()
        predicted = np.bincount(self.cells[:, 1], self.cells[:, 2], len(self.classes))
        right = matrix.diagonal()
        return {
            "classes": list(self.classes),
            "matrix": matrix.tolist(),
            "precision": shares(right, predicted),
            "recall": shares(right, matrix.sum(axis=1)),
        }


def shares(parts: NDArray[np.int64], wholes: NDArray[np.number]) -> list[float | None]:
    return [
        part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)
    ]
