"""The statistics that bring numbers to a common scale, taken from the training rows alone."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from nettrain.data.inputs.settings import Scale
from nettrain.data.readers.rows import Array, Indices, Matrix, row_blocks
from nettrain.errors import DataError
from nettrain.rows import SparseRows

Numbers = Matrix | list[Array]  # a matrix, or its columns
Result = TypeVar("Result")

_BAND_CELLS = 1 << 19
_THREADS = 6
_LEAST_BAND_SPREAD = 4.0  # in natural logarithms of power. Emptying a band lowers it by about 12.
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


def each_band(
    numbers: Numbers, rows: Indices, work: Callable[[slice, Array], Result], order: Literal["C", "K"] = "C"
) -> list[Result]:
    """Calls `work` on a few columns at a time, each a fresh float64 array of columns × rows.

    Memory stays small, and the bands share the cores. `rows` must be in ascending order. Order "K" leaves a
    matrix's numbers lying as they do, which is faster, but would change how a sum is rounded.
    """
    if isinstance(numbers, SparseRows):
        numbers, rows = numbers[rows], np.arange(len(rows))
    width, step = width_of(numbers), max(_BAND_CELLS // max(len(rows), 1), 16)
    taken = slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] == len(rows) - 1 else rows

    def run(start: int) -> Result:
        span = slice(start, min(start + step, width))
        if isinstance(numbers, list):
            return work(span, np.stack([column[taken] for column in numbers[span]], dtype=np.float64))
        return work(span, np.array(numbers[taken, span].T, np.float64, order=order))

    if width <= step:
        return [run(0)] if width else []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as threads:
        return list(threads.map(run, range(0, width, step)))


def each_tile(numbers: Numbers, rows: Indices, work: Callable[[slice, Array], Result]) -> list[Result]:
    """Does what `each_band` does, on one block of rows after another.

    So a matrix on disk is read once, and not once for each band.
    """
    blocks = row_blocks(len(rows), width_of(numbers), at_least=8192)
    return [result for block in blocks for result in each_band(numbers, rows[block], work)]


def holds_bytes(numbers: Numbers, rows: Indices) -> bool:
    """Whether these look like pixels of 0 to 255, rather than of 0 to 1 or measurements."""
    low, high = _extremes(numbers, rows)
    return low >= 0 and 1 < high <= 255


def holds_fractions(numbers: Numbers, rows: Indices) -> bool:
    low, high = _extremes(numbers, rows)
    return low >= 0 and high <= 1


def _extremes(numbers: Numbers, rows: Indices) -> tuple[float, float]:
    if isinstance(numbers, np.ndarray) and numbers.dtype == np.uint8:
        return 0, float(numbers.max(axis=1)[rows].max())
    ends = np.array(
        each_tile(numbers, rows, lambda _, band: (np.fmin.reduce(band, None), np.fmax.reduce(band, None)))
    )
    return float(np.fmin.reduce(ends, None)), float(np.fmax.reduce(ends, None))


def has_gaps(matrix: Matrix) -> bool:
    values = matrix.values if isinstance(matrix, SparseRows) else matrix
    return values.dtype.kind == "f" and bool(np.isnan(values.max(initial=0)))


def fit_scaler(numbers: Numbers, rows: Indices, scale: Scale, channels: int | None) -> tuple[Scaler, Array]:
    """Returns a scaler, and which columns have missing cells. With `channels`, each row is an image."""
    width = width_of(numbers)
    mean, deviation, median, spread = np.zeros((4, width))
    gaps = np.zeros(width, bool)

    def find_quartiles(span: slice, band: Array) -> None:
        band[np.isnan(band).all(axis=1)] = 0
        low, median[span], high = np.nanquantile(band, [0.25, 0.5, 0.75], axis=1)
        spread[span] = high - low

    if isinstance(numbers, SparseRows) and not has_gaps(numbers):
        if scale == "robust":
            raise DataError(
                "`data.scale: robust` does not suit sparse rows, which are mostly 0. Use `standard`."
            )
        mean, deviation = _sparse_moments(numbers, rows)
    elif scale != "unit" or isinstance(numbers, list) or has_gaps(numbers):
        mean, deviation, gaps = _dense_moments(numbers, rows)
    if scale in ("none", "unit"):
        return Scaler(np.zeros(width), np.full(width, 1 / 255 if scale == "unit" else 1.0), mean), gaps
    if scale == "robust":
        each_band(numbers, rows, find_quartiles)
        center, spread = median, np.where(spread > 0, spread, deviation)
    else:
        center, spread = _pooled(mean, deviation, channels) if channels else (mean, deviation)
    return Scaler(center, np.divide(1, spread, np.zeros(width), where=spread > _SMALLEST_SPREAD), mean), gaps


def fit_band_scaler(steps: Numbers, rows: Indices) -> Scaler:
    """Fits a scaler to log-mel steps.

    Each band has its own centre, and all share one scale, as they share one unit.

    A band that a codec has emptied, or that holds only hiss, hardly varies. Its own scale would magnify it.
    """
    mean, deviation, _ = _dense_moments(steps, rows)
    return Scaler(mean, 1 / np.maximum(_pooled(mean, deviation, 1)[1], _LEAST_BAND_SPREAD), mean)


def _dense_moments(numbers: Numbers, rows: Indices) -> tuple[Array, Array, Array]:
    """Each column's mean and deviation, merged tile by tile, and whether it has missing cells."""
    counts, mean, variance = np.zeros((3, width_of(numbers)))

    def merge(span: slice, band: Array) -> None:
        holes = np.isnan(band)
        seen = band.shape[1] - (holes.sum(axis=1) if holes.any() else np.zeros(len(band)))
        band[seen == 0] = 0
        own_mean, own_deviation = _moments(band, holes)
        counts[span] += seen
        share, step = seen / np.maximum(counts[span], 1), own_mean - mean[span]
        variance[span] += share * (own_deviation**2 - variance[span] + (1 - share) * step**2)
        mean[span] += share * step

    each_tile(numbers, rows, merge)
    return mean, np.sqrt(variance), counts < len(rows)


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
