"""Which classes are taken for which."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import UNKNOWN_LABEL

MOST_NAMED = 5


@dataclass(frozen=True)
class Confusion:
    classes: tuple[str, ...]
    cells: NDArray[np.int64]  # a row (label, prediction, count) for each pair that occurs

    @classmethod
    def counted(
        cls, labels: NDArray[np.int32], predicted: NDArray[np.int64], classes: tuple[str, ...]
    ) -> "Confusion":
        pairs, counts = np.unique(labels.astype(np.int64) * len(classes) + predicted, return_counts=True)
        return cls(classes, np.column_stack([*np.divmod(pairs, len(classes)), counts]))

    def matrix(self) -> NDArray[np.int64]:
        """Labels × predictions. Rows whose label the model does not know are in none of its rows."""
        labels, predictions, counts = self.cells[self.cells[:, 0] != UNKNOWN_LABEL].T
        matrix = np.zeros((len(self.classes), len(self.classes)), np.int64)
        matrix[labels, predictions] = counts
        return matrix

    def never_predicted(self) -> tuple[str, ...]:
        """A fault, if some of the rows' classes are never the answer."""
        labels, predictions, _ = self.cells.T
        unused = [repr(self.classes[at][:40]) for at in np.setdiff1d(labels[labels >= 0], predictions)]
        names = ", ".join(unused[:MOST_NAMED]) + (", …" if len(unused) > MOST_NAMED else "")
        return (f"never predicts {len(unused):,} class(es) that occur there: {names}.",) if unused else ()

    def to_json(self, with_matrix: bool = True) -> dict[str, Any]:
        """Precision is None for a class that is never predicted, and recall for one that never occurs.

        The matrix alone grows with the square of the classes. Without it, each class's rows are given.
        """
        labels, predictions, counts = self.cells.T

        def by_class(classes: NDArray[np.int64], chosen: NDArray[np.bool_] | slice) -> NDArray[np.int64]:
            return np.bincount(classes[chosen], counts[chosen], len(self.classes)).astype(np.int64)

        right, rows = by_class(labels, labels == predictions), by_class(labels, labels != UNKNOWN_LABEL)
        return {
            "classes": list(self.classes),
            **({"matrix": self.matrix().tolist()} if with_matrix else {"rows": rows.tolist()}),
            "precision": shares(right, by_class(predictions, slice(None))),
            "recall": shares(right, rows),
        }


def shares(parts: NDArray[np.int64], wholes: NDArray[np.number]) -> list[float | None]:
    return [
        part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)
    ]
