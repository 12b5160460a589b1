"""`data.bins`: a piecewise-linear encoding, which lets a network respond sharply to one range of a number."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nettrain.data.features.scaling import Numbers, each_band
from nettrain.data.readers.rows import Array, Indices

HEIGHT = 0.5  # Lower than a scaled number's spread, since a column has many.


@dataclass(frozen=True)
class Ramps:
    """An input for each bin of one column: flat below the bin, rising across it, and flat above it."""

    number: int  # which of the number columns
    edges: tuple[float, ...]
    centers: tuple[float, ...]  # each rise's mean over the training rows

    def of(self, values: Array) -> Array:
        """Rows × bins. A missing cell gives 0, the mean."""
        return np.nan_to_num((_rises(values, np.array(self.edges)) - self.centers) * HEIGHT, copy=False)

    def inputs(self, column: str) -> Iterator[dict[str, Any]]:
        for (low, high), center in zip(pairwise(self.edges), self.centers, strict=True):
            yield {
                "column": column,
                "op": "ramp",
                "low": low,
                "high": high,
                "center": center,
                "factor": HEIGHT,
            }


def fit_ramps(numbers: Numbers, rows: Indices, bins: int) -> tuple[Ramps, ...]:
    def fit(span: slice, band: Array) -> list[Ramps | None]:
        return [_fit(number, values, bins) for number, values in enumerate(band, span.start)]

    return tuple(ramps for band in each_band(numbers, rows, fit) for ramps in band if ramps)


def _fit(number: int, column: Array, bins: int) -> Ramps | None:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) <= 2:
        return None  # The scaled number says it all.
    edges = values
    if len(values) > bins + 1:
        # By plain quantiles, a column that is mostly 0 would spend most of its bins on that one value.
        weights = np.cumsum(np.sqrt(counts))
        edges = np.unique(values[np.searchsorted(weights, np.linspace(0, weights[-1], bins + 1))])
    centers = (np.average(_rises(values, np.array(pair))[:, 0], weights=counts) for pair in pairwise(edges))
    return Ramps(number, tuple(edges.tolist()), tuple(map(float, centers)))


def _rises(values: Array, edges: Array) -> Array:
    return np.asarray((values[:, None].clip(edges[:-1], edges[1:]) - edges[:-1]) / np.diff(edges))
