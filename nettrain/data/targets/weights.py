"""How much each training row counts: from a column, or from an array of its own."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.layout import Layout
from nettrain.data.readers.arrays import open_array
from nettrain.data.readers.rows import Array, Indices, SparseColumn, Words
from nettrain.data.readers.shards import matches
from nettrain.errors import DataError

_LEAST = 1e-30  # of the largest weight. One over a batch's total must be finite in float32.


def read_weights(sheet: Sheet, column: int | None, file: Path | None, used: Indices) -> Array | None:
    """One for each example. Only those of the examples that are `used` need be valid."""
    layout = Layout.of(sheet)
    if file is not None:
        weights = _from_file(file, sheet.reader.name, layout.count)
        return _checked(weights, used, lambda row: f"{file}, row {row + 1}: the weight")
    if column is None:
        return None
    weights, title = _from_column(sheet, column), sheet.reader.title(column)
    _checked(weights, layout.rows_of(used), lambda row: f"{sheet.row_place(row)}: the weight {title!r}")
    if place := layout.first_change(used, weights.__getitem__):
        raise DataError(f"{place}: the weight changes within a sequence. Give all its steps the same.")
    return weights[layout.firsts(np.arange(layout.count))]


def relative(weights: Array, place: str) -> Array:
    """Divides weights by the largest. A weighted mean does not change, and no sum of them can overflow."""
    if not weights.any():
        raise DataError(f"{place}: every row has the weight 0, so none would count. Check the weights.")
    return np.where(weights > 0, np.maximum(weights / weights.max(), _LEAST), 0).astype(np.float32)


def _from_column(sheet: Sheet, at: int) -> Array:
    if isinstance(cells := sheet.rows.columns[at], Words):
        return sheet.parse_numbers(at, cells, "another column as `data.weight`")
    numbers = sheet.numbers(at)
    return numbers.dense() if isinstance(numbers, SparseColumn) else np.asarray(numbers, np.float64)


def _from_file(path: Path, inputs: str, rows: int) -> Array:
    arrays = [open_array(each) for each in matches(path)]
    if any(array.width != 1 or array.dtype.kind not in "biuf" for array in arrays):
        raise DataError(f"{path} must hold just one number for each row: its weight.")
    pieces = [piece.ravel() for array in arrays for piece in array.pieces(array.shape[0])]
    if (count := sum(map(len, pieces))) != rows:
        raise DataError(
            f"{inputs} has {rows:,} rows, but {path} has {count:,} weights. "
            "Give the weights that belong to these inputs."
        )
    return np.concatenate(pieces, dtype=np.float64)


def _checked(weights: Array, used: Indices, place: Callable[[int], str]) -> Array:
    if len(faults := used[~(np.isfinite(weights[used]) & (weights[used] >= 0))]):
        value = "missing" if np.isnan(weights[faults[0]]) else f"{weights[faults[0]]:g}"
        others = f" ({len(faults):,} such rows)" if len(faults) > 1 else ""
        raise DataError(f"{place(int(faults[0]))} is {value}{others}. Give each row a number from 0 up.")
    return weights
