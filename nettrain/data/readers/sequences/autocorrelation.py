"""Tells steps from channels by their values: a step resembles its neighbours, and a channel has none."""

import math
from typing import NamedTuple

import numpy as np

from nettrain.data.readers.rows import Array

_MOST_POSITIONS = 256
_MOST_LINES = 2000
_LAGS = 3  # A wave whose period is four steps shows nothing at a lag of one.
_LEAST_STRENGTH = 0.1
_SHUFFLES = 1000
_CHANCE = 0.003


class Autocorrelation(NamedTuple):
    strength: float  # how far the correlation of neighbours is from that of any two positions
    p_value: float  # the share of random orders of the positions in which it is as far

    @property
    def is_strong(self) -> bool:
        return self.strength > _LEAST_STRENGTH

    @property
    def is_certain(self) -> bool:
        return self.is_strong and self.p_value < _CHANCE


def autocorrelation(values: Array, axis: int) -> Autocorrelation:
    """Measures autocorrelation along an axis other than the first, which is the rows. NaN is missing."""
    size = values.shape[axis]
    start = max(size - _MOST_POSITIONS, 0) // 2
    lines_in_row = math.prod(values.shape[1:]) // size
    rows = values[:: math.ceil(len(values) / max(_MOST_LINES // lines_in_row, 50))]
    rows = np.moveaxis(rows, axis, -1)[..., start : start + _MOST_POSITIONS]
    lines = standardized(rows).reshape(-1, rows.shape[-1])
    correlations = lines.T @ lines / len(lines)
    size = len(correlations)
    if size < 2:
        return Autocorrelation(0, 1)
    usual = correlations[np.triu_indices(size, 1)].mean()
    orders = np.tile(np.arange(size), (1 + _SHUFFLES, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    lags = range(1, min(_LAGS, size // 2) + 1)
    neighbours = np.array([correlations[orders[:, :-lag], orders[:, lag:]].mean(axis=1) for lag in lags])
    own, *shuffled = np.abs(neighbours - usual).max(axis=0)
    return Autocorrelation(float(own), float(np.mean(np.array(shuffled) >= own - 1e-9)))


def standardized(rows: Array) -> Array:
    """Each cell against the same cell of the other rows. A missing one is 0."""
    given = np.isfinite(rows)
    count, rows = np.maximum(given.sum(axis=0), 1), np.where(given, rows, 0).astype(np.float64)
    centered = (rows - rows.sum(axis=0) / count) * given
    return np.asarray(centered / (np.sqrt((centered**2).sum(axis=0) / count) + 1e-30))
