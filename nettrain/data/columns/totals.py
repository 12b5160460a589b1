"""A spreadsheet's rows of totals, which are no examples. Learnt from, they are wild outliers."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.readers.rows import Array, Column, Rows, SparseColumn, Words
from nettrain.errors import DataError
from nettrain.notes import note

_MOST_COLUMNS, _MOST_ROWS = 20, 1 << 20  # A spreadsheet has no more rows.
_LEAST_ROWS = 5  # above a total. Among fewer, one may be the sum of the others by chance.
_LEAST_DIGITS = 2.3  # that agree, in all columns together. Small whole numbers add up by chance.
_ROUNDING = 1e-3  # A sheet adds up the values that it holds, and saves those that it shows.
_MOST_BELOW = 3  # rows after the totals, such as their mean and a footnote


def without_totals(sheet: Sheet) -> Rows:
    """Returns the sheet's rows, with any that hold totals or subtotals made empty."""
    rows = sheet.rows
    if not _LEAST_ROWS < rows.count <= _MOST_ROWS or not (columns := _number_columns(sheet)):
        return rows
    found = _totals_below(columns) or [
        rows.count - 1 - row for row in _totals_below([c[::-1] for c in columns])
    ]
    if not found:
        return rows
    more = f", as do {len(found) - 1:,} more" if len(found) > 1 else ""
    note(f"{sheet.row_place(min(found))}: this row sums up others{more}, so it is read as empty.")
    return replace(rows, columns={at: _emptied(column, found) for at, column in rows.columns.items()})


def _number_columns(sheet: Sheet) -> list[Array]:
    """Numbers among text are slow to read, so they count only where the others are too few to tell."""
    columns = sheet.rows.columns
    numbers = [each for each in columns.values() if isinstance(each, np.ndarray)][:_MOST_COLUMNS]
    for at, words in columns.items():
        if len(numbers) < 3 and isinstance(words, Words) and looks_numeric(words.values[words.codes[2]]):
            with suppress(DataError):
                numbers.append(sheet.parse_numbers(at, words, ""))
    return numbers


def _totals_below(columns: list[Array]) -> list[int]:
    """The rows that each sum up those above them. Together they must cover the whole table."""
    count, found = len(columns[0]), list[int]()
    while (row := _next_total(columns, found[-1] + 1 if found else 0)) is not None:
        found.append(row)
    end = found[-1] + 1 if found else 0
    if end < count - _MOST_BELOW or end - len(found) < _LEAST_ROWS:
        return []
    summed = np.setdiff1d(np.arange(end), found)
    sums = np.array([np.nansum(column[summed], dtype=float) for column in columns])
    for row in range(end, count):  # a grand total, or a mean
        cells = np.array([column[row] for column in columns], float)
        if any(
            _mostly(np.isclose(cells, each, _ROUNDING, 0.006), cells) for each in (sums, sums / len(summed))
        ):
            found.append(row)
    return found


def _next_total(columns: list[Array], start: int) -> int | None:
    """Looks ever further ahead, so that many subtotals do not each cost a pass over the table."""
    for size in (1 << 8, 1 << 14, _MOST_ROWS):
        hits, filled, digits = np.zeros((3, len(columns[0][start : start + size])))
        for column in columns:
            cells = np.nan_to_num(column[start : start + size].astype(float), posinf=0, neginf=0)
            rows = np.flatnonzero(
                (abs(2 * cells - np.cumsum(cells)) <= _ROUNDING * abs(cells)) & (cells != 0)
            )
            hits[rows] += 1
            digits[rows] += np.log10(abs(cells[rows]) + 1) + 2 * (cells[rows] % 1 != 0)
            filled += cells != 0
        for row in np.flatnonzero((digits > _LEAST_DIGITS) & (2 * hits >= filled))[:_MOST_COLUMNS] + start:
            stands_out = (abs(each[row]) > np.nanmax(abs(each[start:row]), initial=0) > 0 for each in columns)
            if row - start > 1 and any(stands_out):
                return int(row)
        if start + size >= len(columns[0]):
            break
    return None


def _mostly(hits: Array, cells: Array) -> bool:
    return bool(hits.any() and 2 * hits.sum() >= np.count_nonzero(~np.isnan(cells)))


def _emptied(column: Column, rows: list[int]) -> Column:
    if isinstance(column, Words):
        values = column.values if "" in column.values else [*column.values, ""]
        codes = np.array(column.codes)
        codes[rows] = values.index("")
        return Words(values, codes).part(np.arange(len(codes)))
    emptied = column.dense() if isinstance(column, SparseColumn) else np.array(column, float)
    emptied[rows] = np.nan
    return emptied
