"""Finds the column of times, if rows that are near in it share what nothing else explains.

Random folds would then answer each row from its neighbours, which rows of a later time will not have.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nettrain.data.readers.rows import Array, Indices
from nettrain.recipes.survey.structure.additive import Additive
from nettrain.recipes.survey.structure.sample import Column, Sample
from nettrain.recipes.survey.structure.trend import Trend, polynomials
from nettrain.recipes.survey.structure.variance import Shared, shared

LEAST_TIMES = 8
LONGEST_CYCLE = 31  # Up to so many values may be the hours of a day, or the days of a month.
STRETCHES = (32, 256)  # A network cannot tell much shorter ones apart.
LEAST_SHARE = {"date": 0.005, "number": 0.03}  # A number may be no time at all, so it needs more.
NEGLIGIBLE = 1e-4  # of the targets' variance, which is at most 1
MOST_TIMES, MOST_SLOPES, MOST_KEYS = 4, 3, 3
LEAST_SERIES = 8  # Fewer series show their drift in their mean.


def find_time(sample: Sample) -> Column | None:
    dates = [column for column in sample.columns if column.kind == "date"]
    numbers = [column for column in sample.columns if column.kind == "number"]
    regular = [] if dates else [column for column in numbers if _is_regular(column, sample)]
    candidates = dates + [column for column in numbers if looks_like_time(column) or column in regular]
    # A time of day alone lies within day 0, and a column that is mostly empty cannot order the rows.
    candidates = [
        column
        for column in candidates
        if len(column.counts) >= LEAST_TIMES
        and 2 * len(column.present) > len(sample.rows)
        and (column.present // 1).any()
    ]
    # Irregular numbers are often the times of clicks, where a user's sessions would pass for drift.
    drifts = {
        column: _drift(sample, column, by_series=column in dates + regular)
        for column in candidates[:MOST_TIMES]
    }
    drifting = [column for column, drift in drifts.items() if drift.exceeds(LEAST_SHARE[column.kind])]
    return max(drifting, key=lambda column: (column.kind == "date", drifts[column].z), default=None)


def looks_like_time(column: Column) -> bool:
    """Unix times from 1990 to 2040, dates such as 20240131, or years that each have about as many rows."""
    if column.kind != "number" or not len(column.present):
        return False
    values, low, high = column.present, column.present.min(), column.present.max()
    if any(6.3e8 * unit < low and high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
        return True
    if column.is_whole and low > 1900_00_00 and high < 2100_00_00:
        return bool((values // 100 % 100 <= 12).all() and (values % 100 <= 31).all())
    return _could_be_years(column) and _is_balanced(column)


def _could_be_years(column: Column) -> bool:
    return bool(((column.present >= 1800) & (column.present <= 2100)).all())


def _is_regular(column: Column, sample: Sample) -> bool:
    """Tells whether the values recur evenly, as the weeks of a chain of shops do.

    With one row at each value, it may merely number the lines.
    """
    if column.counts.mean() < 2 or (len(column.counts) <= LONGEST_CYCLE and not _could_be_years(column)):
        return False
    if _is_balanced(column):
        return True
    for key in _series_keys(sample.columns, len(sample.rows)) if column.is_whole else ():
        order = np.lexsort((column.values, key.codes))
        gaps = np.diff(column.values[order])[np.diff(key.codes[order]) == 0]
        if gaps.all() and _are_even(gaps):
            return True
    return False


def _series_keys(columns: list[Column], rows: int) -> list[Column]:
    keys = [each for each in columns if each.kind == "category" and len(each.counts) >= LEAST_SERIES]
    return sorted((key for key in keys if 12 * len(key.counts) <= rows), key=lambda key: -len(key.counts))[
        :MOST_KEYS
    ]


def _is_balanced(column: Column) -> bool:
    """Values that are drawn by chance, as ages are, have counts whose variance is at least their mean."""
    return column.counts.var() < column.counts.mean() / 2 and _are_even(np.diff(np.unique(column.present)))


def _are_even(gaps: Array) -> bool:
    return bool(len(gaps) and np.isclose(gaps, np.median(gaps), rtol=0.05).mean() > 0.7)


def _drift(sample: Sample, time: Column, by_series: bool) -> Shared:
    """The surest of the drifts of the label, of its slopes on the main inputs, and of each series."""
    others = [_beside(time, column) for column in sample.inputs if column is not time]
    model = Additive([column for column in others if column], sample.targets)
    rows = np.argsort(time.values, kind="stable")[: len(time.present)]
    time, residuals = replace(time, values=time.values[rows]), model.residuals[rows]
    trends = Trend(time, degree=3, steps=2), Trend(time, degree=10, steps=4)
    drifts = [_drift_of_all(time, lambda trend: trend.removed_from(residuals), *trends)]
    for column in model.numbers[:MOST_SLOPES]:
        slopes = partial(_slopes, residuals, column.standardized[rows, None])
        drifts.append(_drift_of_all(time, slopes, *trends))
    if by_series and (keys := _series_keys(model.categories, len(rows))):
        level = trends[1].removed_from(residuals)
        drifts += [_drift_of_series(time, level, key.codes[rows]) for key in keys]
    return max(drifts, key=lambda drift: drift.z * drift.exceeds(LEAST_SHARE[time.kind]))


def _beside(time: Column, column: Column) -> Column | None:
    """A column that follows the time, as the week or a date of delivery does, would hide the drift."""
    if column.kind == "category":
        codes = column.codes[np.argsort(time.values, kind="stable")]
        # Each value covers one period, of several times. A subject has a single date of birth.
        runs = 1 + np.count_nonzero(np.diff(codes))
        return None if runs < 1.1 * (codes.max() + 1) < time.codes.max() else column
    follows = abs(np.mean(time.standardized * column.standardized)) > 0.9
    return replace(column, kind="date") if follows else column


def _slopes(residuals: Array, inputs: Array, trend: Trend) -> Array:
    """What each row says of the label's slope on an input, beyond the slope's trend."""
    products = residuals * inputs
    return trend.removed_from(products - inputs**2 * (products - trend.removed_from(products)))


def _drift_of_all(time: Column, beyond: Callable[[Trend], Array], stiff: Trend, supple: Trend) -> Shared:
    """A supple trend takes up all of a smooth effect, such as that of age, but only part of a drift."""
    stretches = [time.bins(min(count, len(time.values) // 3)) for count in STRETCHES]
    rough = beyond(stiff)
    drift = max((shared(rough, each, stiff.parameters) for each in stretches), key=lambda each: each.z)
    if not drift.exceeds(0) or (variance := drift.share * rough.var()) < NEGLIGIBLE:
        return Shared()
    rougher = beyond(supple)
    for left in (shared(rougher, each, supple.parameters) for each in stretches):
        kept = left.share * rougher.var()
        if (left.z > 2 and kept > variance / 10) or (left.exceeds(0) and kept > 50 * NEGLIGIBLE):
            return drift
    return Shared()


def _drift_of_series(time: Column, signals: Array, series: Indices) -> Shared:
    """Each series, such as a shop's sales, gets a parabola and a scale of its own."""
    order = np.argsort(series, kind="stable")
    _, starts, codes, sizes = np.unique(
        series[order], return_index=True, return_inverse=True, return_counts=True
    )
    terms, signals = polynomials(time, 2)[order], signals[order]
    grams = np.add.reduceat(terms[:, :, None] * terms[:, None], starts) + 1e-6 * np.eye(3)
    fits = np.linalg.solve(grams, np.add.reduceat(terms[:, :, None] * signals[:, None], starts))
    residuals = signals - np.einsum("rt,rts->rs", terms, fits[codes])
    residuals /= np.sqrt(np.bincount(codes, (residuals**2).sum(axis=1)) / sizes + 1e-6)[codes, None]
    counts = (sizes // 3).clip(1, STRETCHES[0])[codes]
    stretches = (np.arange(len(codes)) - starts[codes]) * counts // sizes[codes]
    long = counts >= 4
    cells = (codes * STRETCHES[0] + stretches)[long]
    # Stretches of three rows show about half of what a parabola's three parameters take out.
    return shared(residuals[long], cells, 3 * len(np.unique(codes[long])) // 2) if long.any() else Shared()
