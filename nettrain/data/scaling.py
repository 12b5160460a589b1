"""The statistics that bring numbers to a common scale, taken from the training rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nettrain.data.rows import Array, Indices, Matrix
from nettrain.data.settings import Scale
from nettrain.errors import DataError
from nettrain.examples import SparseRows

Numbers = Matrix | list[Array]  # a matrix, or its columns

_BAND_CELLS = 1 << 19
_SMALLEST_SPREAD = 1e-30  # The reciprocal of less would not stay finite in float32.


@dataclass(frozen=True, eq=False)
class Scaler:
    """`((fill if x is missing else x) - center) * factor`, with an entry for each column."""

    center: Array
    factor: Array
    fill: Array

    @property
    def is_identity(self) -> bool:
        return not self.center.any() and bool((self.factor == 1).all())


def width_of(numbers: Numbers) -> int:
    return len(numbers) if isinstance(numbers, list) else int(numbers.shape[1])


def bands(numbers: Numbers, rows: Indices) -> Iterator[tuple[slice, Array]]:
    """A few columns at a time, as a fresh float64 array of columns × rows, so that memory stays small.

    `rows` must be in ascending order.
    """
    if isinstance(numbers, SparseRows):
        numbers, rows = numbers[rows], np.arange(len(rows))
    width, step = width_of(numbers), max(_BAND_CELLS // max(len(rows), 1), 8)
    taken = slice(len(rows)) if len(rows) and rows[-1] == len(rows) - 1 else rows
    for start in range(0, width, step):
        span = slice(start, min(start + step, width))
        if isinstance(numbers, list):
            yield span, np.stack([column[taken] for column in numbers[span]], dtype=np.float64)
        else:
            yield span, np.array(numbers[taken, span].T, np.float64, order="C")


def holds_bytes(numbers: Numbers, rows: Indices) -> bool:
    """Whether these look like pixels of 0 to 255, rather than of 0 to 1 or measurements."""
    if isinstance(numbers, np.ndarray) and numbers.dtype == np.uint8:
        return bool(numbers.max(axis=1)[rows].max() > 1)
    highest = 0.0
    for _, band in bands(numbers, rows):
        if (band < 0).any() or (band > 255).any():
            return False
        highest = max(highest, np.fmax.reduce(band, None))
    return highest > 1


def has_gaps(matrix: Matrix) -> bool:
    values = matrix.values if isinstance(matrix, SparseRows) else matrix
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def fit_scaler(numbers: Numbers, rows: Indices, scale: Scale, channels: int | None) -> tuple[Scaler, Array]:
    """Also tells which columns have missing cells. With `channels`, each row is an image."""
    width = width_of(numbers)
    mean, deviation, median, spread = np.zeros((4, width))
    gaps = np.zeros(width, bool)
    if isinstance(numbers, SparseRows) and not has_gaps(numbers):
        if scale == "robust":
            raise DataError(
                "`data.scale: robust` does not suit sparse rows, which are mostly 0. Use `standard`."
            )
        mean, deviation = _sparse_moments(numbers, rows)
    elif scale != "unit" or isinstance(numbers, list) or has_gaps(numbers):
        for span, band in bands(numbers, rows):
            holes = np.isnan(band)
            gaps[span] = holes.any(axis=1)
            band[holes.all(axis=1)] = 0
            if scale == "robust":
                low, median[span], high = np.nanquantile(band, [0.25, 0.5, 0.75], axis=1)
                spread[span] = high - low
            mean[span], deviation[span] = _moments(band, holes)
    if scale in ("none", "unit"):
        return Scaler(np.zeros(width), np.full(width, 1 / 255 if scale == "unit" else 1.0), mean), gaps
    if scale == "robust":
        center, spread = median, np.where(spread > 0, spread, deviation)
    else:
        center, spread = _pooled(mean, deviation, channels) if channels else (mean, deviation)
    return Scaler(center, np.divide(1, spread, np.zeros(width), where=spread > _SMALLEST_SPREAD), mean), gaps


def _moments(band: Array, holes: Array) -> tuple[Array, Array]:
    """Measures from each column's largest value, so that a constant one has a deviation of exactly 0."""
    origin = np.fmax.reduce(band, axis=1)
    band -= origin[:, None]
    any_holes = holes.any()
    count = np.maximum(band.shape[1] - holes.sum(axis=1), 1) if any_holes else band.shape[1]
    if any_holes:
        band[holes] = 0
    mean = band.sum(axis=1) / count
    band -= mean[:, None]
    if any_holes:
        band[holes] = 0
    return origin + mean, np.sqrt(np.square(band, out=band).sum(axis=1) / count)


def _sparse_moments(matrix: SparseRows, rows: Indices) -> tuple[Array, Array]:
    part = sparse_subset(matrix, rows)

    def column_sums(weights: Array | None) -> Array:
        return np.bincount(part.indices, weights, part.width)

    mean = column_sums(part.values) / len(rows)
    squares = column_sums((part.values - mean[part.indices]) ** 2) + (len(rows) - column_sums(None)) * mean**2
    return mean, np.sqrt(squares / len(rows))


def _pooled(mean: Array, deviation: Array, channels: int) -> tuple[Array, Array]:
    """One scale a channel, since a convolution or a shift needs a value to mean the same at every pixel."""
    means, variances = mean.reshape(-1, channels), deviation.reshape(-1, channels) ** 2
    pooled = np.sqrt(variances.mean(axis=0) + (means - means[0]).var(axis=0))
    return np.tile(means.mean(axis=0), len(means)), np.tile(pooled, len(means))


def sparse_subset(matrix: SparseRows, rows: Indices) -> SparseRows:
    if len(rows) == matrix.shape[0]:
        return matrix
    counts = np.diff(matrix.starts)
    stored = np.repeat(np.isin(np.arange(len(counts)), rows), counts)
    starts = np.concatenate([[0], np.cumsum(counts[rows])])
    return SparseRows(starts, matrix.indices[stored], matrix.values[stored], matrix.width)
