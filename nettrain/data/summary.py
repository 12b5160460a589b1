"""A short summary of each training column, against which other rows are checked for drift.

It holds no single row's values: every number is a statistic of at least FEW rows, and a smaller count is
stored as FEW.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nettrain.data.features.features import Category, Values
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.main import MainInput
from nettrain.data.readers.rows import Array, Indices, Words
from nettrain.rows import SparseRows
from nettrain.vocabulary import UNKNOWN

FEW, LEAST_ROWS = 6, 24
MOST_COLUMNS = 500
SAMPLED_ROWS, SAMPLED_CELLS = 1 << 15, 1 << 21
TAIL = 0.05  # of a column's numbers lie on each side of its usual range
SPREADS = np.array([2.0, 8.0, 32.0, 100.0])  # from the mean to each further limit, in standard deviations
USUAL_SHARE, MOST_USUAL = 0.9, 50  # A column's usual categories are the commonest, up to these.


@dataclass(frozen=True)
class ColumnSummary:
    """Shares are of the filled cells, but for `missing`."""

    missing: float
    # Of numbers: the usual range's end and then SPREADS, below and then above, and the share beyond each
    limits: tuple[float, ...] = ()
    beyond: tuple[float, ...] = ()
    # Of categories: the places of the usual ones, commonest first, and the share of others and of new ones
    usual: tuple[int, ...] = ()
    others: tuple[float, ...] = ()


@dataclass(frozen=True)
class Summary:
    rows: int  # that it was taken from. A sequence counts as one.
    columns: dict[str, ColumnSummary]

    def to_json(self) -> dict[str, Any]:
        columns = {
            name: {key: value for key, value in vars(each).items() if value}
            for name, each in self.columns.items()
        }
        return {"rows": self.rows, "columns": columns}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Summary":
        return cls(int(record["rows"]), {n: ColumnSummary(**each) for n, each in record["columns"].items()})


def has_columns(input: MainInput, values: Values) -> bool:
    """Pixels, a sound's bands, and sparse or very wide rows have no summary."""
    width = input.features.number_count + len(values.categories)
    return (
        width <= MOST_COLUMNS and not isinstance(values.numbers, SparseRows) and bool(input.source_columns())
    )


def sampled(cells: Cells, examples: Indices, most: int = SAMPLED_ROWS) -> Indices:
    """Returns enough of the examples' rows to judge by.

    The golden ratio spreads them evenly, but in step with no cycle.
    """
    rows, numbers = cells.layout.rows_of(examples), cells.values.numbers
    width = len(numbers) if isinstance(numbers, list) else numbers.shape[1]
    if len(rows) <= (most := min(most, SAMPLED_CELLS // max(width, 1))):
        return rows
    shares, is_taken = np.arange(most) * (math.sqrt(5) - 1) / 2 % 1, np.zeros(len(rows), bool)
    is_taken[(shares * len(rows)).astype(np.intp)] = True
    return np.asarray(rows[is_taken])


def number_columns(values: Values, rows: Indices) -> Array:
    """Columns × rows, in float64."""
    if not isinstance(numbers := values.numbers, list):
        return np.asarray(numbers[rows], np.float64).T
    return np.array([column[rows] for column in numbers], np.float64).reshape(len(numbers), len(rows))


def is_blank(words: Words, rows: Indices) -> Array:
    return np.asarray(words.codes[rows] == (words.values.index("") if "" in words.values else -1))


def summarise(
    input: MainInput, cells: Cells, filled: dict[str, Array], examples: Indices, time: str | None
) -> Summary | None:
    """Summarises each column of the training `examples`.

    `filled` tells which rows have a cell in the column of each named input.
    """
    if len(examples) < LEAST_ROWS:
        return None
    columns = {name: ColumnSummary(_share(~each[examples])) for name, each in filled.items()}
    count, features, values = len(examples), input.features, cells.values
    if has_columns(input, values):
        rows = sampled(cells, examples)
        count = min(count, len(rows))
        for name, numbers in zip(features.number_columns, number_columns(values, rows), strict=True):
            columns[name] = _of_numbers(numbers, moves_on=name in features.dates or name == time)
        for category, words in zip(features.categories, values.categories, strict=True):
            columns[category.column] = _of_categories(category, words, rows)
        for text, words in zip(features.texts, values.texts, strict=True):
            columns[text.column] = ColumnSummary(_share(is_blank(words, rows)))
    return Summary(count, columns) if columns else None


def _of_numbers(numbers: Array, moves_on: bool) -> ColumnSummary:
    """New rows are expected to be later than any that were trained on, if the column `moves_on` in time."""
    missing = _share(holes := np.isnan(numbers))
    if len(ordered := np.sort(numbers[~holes])) < LEAST_ROWS:
        return ColumnSummary(missing)
    mean, deviation, end = ordered.mean(), ordered.std(), max(round(TAIL * len(ordered)), 1)
    low, high = ordered[end : end + FEW].mean(), ordered[-end - FEW : -end].mean()
    # Many rows may share a value, which must not cross a limit when a file stores it in fewer digits.
    margin = 0.01 * (high - low or deviation) + 2e-7 * max(abs(low), abs(high))
    below = np.r_[low, mean - SPREADS * deviation] - margin
    above = np.r_[high, mean + SPREADS * deviation] + margin
    if moves_on:
        below[:2], above[:2] = below[2], above[2]
    below, above = (np.array([float(f"{limit:.9g}") for limit in each]) for each in (below, above))
    counts = np.r_[np.searchsorted(ordered, below), len(ordered) - np.searchsorted(ordered, above, "right")]
    most = np.tile(np.r_[1, SPREADS**-2], 2)  # by Chebyshev's inequality
    shares = np.minimum(np.maximum(counts, FEW) / len(ordered), most)
    return ColumnSummary(missing, (*below.tolist(), *above.tolist()), tuple(map(_rounded, shares)))


def _of_categories(category: Category, words: Words, rows: Indices) -> ColumnSummary:
    blank, places = is_blank(words, rows), category.indices(words, rows, Sightings())
    counts = np.bincount(places[places != UNKNOWN], minlength=len(category.values))
    missing, total = _share(blank), np.count_nonzero(~blank)
    if total < LEAST_ROWS:
        return ColumnSummary(missing)
    order = np.argsort(-counts, kind="stable")[:MOST_USUAL]
    usual = order[(counts[order] >= FEW) & (counts[order].cumsum() - counts[order] < USUAL_SHARE * total)]
    # As many new rows will have an unknown category as training rows have one to themselves (Good-Turing).
    others = np.maximum([total - counts[usual].sum(), total - counts[counts > 1].sum()], FEW) / total
    return ColumnSummary(missing, usual=tuple(usual.tolist()), others=tuple(map(_rounded, others)))


def _share(hits: Array) -> float:
    count = int(hits.sum())
    return 1.0 if len(hits) - count < FEW else _rounded(max(count, FEW) / len(hits))


def _rounded(share: float) -> float:
    return float(f"{share:.3g}")
