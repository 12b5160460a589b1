"""A 64-bit hash of each row's inputs, by which a row is recognised in another place or another file."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.readers.rows import Array, Column, SparseColumn, Words, fold, row_blocks
from nettrain.examples import Rows
from nettrain.rows import RaggedRows, SparseRows


def mix(words: Array) -> Array:
    """SplitMix64's last step. NumPy's generators may change between releases, and a stored split must not."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> 31))


def hash_matrix(matrix: Rows) -> Array:
    if isinstance(matrix, RaggedRows):
        steps = matrix.values.reshape(len(matrix.values), math.prod(matrix.values.shape[1:]))
        return hash_sequences(hash_matrix(steps), matrix.lengths)
    if isinstance(matrix, SparseRows):
        cells = mix(matrix.indices.astype(np.uint64) << 32 | matrix.values.view(np.uint32))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[matrix.starts])

    def of_block(block: slice) -> Array:
        stored = np.ascontiguousarray(matrix[block]).view(np.uint8)
        words = np.pad(stored, ((0, 0), (0, -stored.shape[1] % 8))).view(np.uint64)
        return np.asarray((words ^ words >> 29) @ _odd_factors(np.arange(words.shape[1])))

    return np.concatenate([np.zeros(0, np.uint64), *map(of_block, row_blocks(*matrix.shape))])


def hash_columns(sheet: Sheet, columns: Sequence[tuple[str, int]]) -> Array:
    """Hashes each row's cells in the named columns, whatever their order. A missing cell adds nothing."""
    hashes = np.zeros(sheet.rows.count, np.uint64)
    for (_, at), factor in zip(columns, factor_of(*(name for name, _ in columns)), strict=True):
        column = sheet.rows.columns[at]
        rows = column.rows if isinstance(column, SparseColumn) else slice(None)
        hashes[rows] += hash_cells(sheet, column) * factor
    return hashes


def factor_of(*names: str) -> Array:
    return _odd_factors(np.array([_crc(fold(name)) for name in names]))


def hash_cells(sheet: Sheet, column: Column) -> Array:
    """A number has the same hash whether a file stores it as text or not."""
    if isinstance(column, Words):
        values = [_as_number(sheet, value) for value in column.values]
        return np.asarray(_hash_numbers(np.array(values))[column.codes])
    return _hash_numbers(column.values if isinstance(column, SparseColumn) else column)


def hash_sequences(steps: Array, lengths: Array) -> Array:
    """Hashes each sequence, given the hashes of all the steps, one sequence after another."""
    firsts = np.cumsum(lengths) - lengths
    places = np.arange(len(steps)) - np.repeat(firsts, lengths)
    totals = np.r_[np.uint64(0), np.cumsum(mix(steps + _odd_factors(places)))]
    return np.asarray(totals[firsts + lengths] - totals[firsts])


def _hash_numbers(numbers: Array) -> Array:
    bits = np.add(numbers, 0, dtype=np.float64).view(np.uint64)  # Adding 0 makes −0 into 0.
    return np.where(np.isnan(numbers), np.uint64(0), (bits ^ bits >> 32) + np.uint64(1))


def _as_number(sheet: Sheet, cell: str) -> float:
    if sheet.is_missing_number(cell):
        return np.nan
    return float(cell) if is_plain_number(cell) else _crc(cell) * 1e6 + len(cell) + 0.5


def _crc(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _odd_factors(places: Array) -> Array:
    return mix(places.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
