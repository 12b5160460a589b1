"""How far the difference between two models' losses on the same rows may be from that on all such rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_GROUPS = 3
NORMAL_QUANTILE = 1.959964  # 97.5% of a normal distribution lies below it.


class Jackknife:
    """A model's loss on all the rows, and on all but each group in turn."""

    def __init__(self, losses: NDArray[Any], groups: NDArray[Any], from_mean: Callable[[Any], Any]) -> None:
        """`losses` are heads × rows, with NaN where a row lacks a head's label. `groups` count from 0."""
        sums = np.array([np.bincount(groups, np.nan_to_num(each)) for each in losses])
        counts = np.array([np.bincount(groups, ~np.isnan(each)) for each in losses])
        total, count = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
        self.loss = float(from_mean((total / np.maximum(count, 1)).sum()))
        self.without = from_mean((np.maximum(total - sums, 0) / np.maximum(count - counts, 1)).sum(axis=0))

    def interval(self, other: "Jackknife") -> tuple[float, float] | None:
        """A 95% interval for its loss less the other's. None if the groups are too few to tell."""
        if (groups := len(self.without)) < LEAST_GROUPS:
            return None
        margin = student_quantile(groups - 1) * math.sqrt((groups - 1) * np.var(self.without - other.without))
        return self.loss - other.loss - margin, self.loss - other.loss + margin


def student_quantile(degrees: int) -> float:
    """Returns the 97.5% quantile of Student's t, by the Cornish-Fisher expansion.

    It is within 1% from 2 degrees of freedom on.
    """
    z = NORMAL_QUANTILE
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / float(degrees) ** power for power, term in enumerate(terms))
