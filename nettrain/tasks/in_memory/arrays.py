"""Whatever NumPy, SciPy or a list holds, as a plain array."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.errors import DataError

BLOCK_NUMBERS = 1 << 24


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(data))


def dense_blocks(rows: Any) -> Iterator[NDArray[Any]]:
    """Yields a CSR matrix in dense blocks, since it may not fit in memory as one array."""
    size = max(BLOCK_NUMBERS // max(rows.shape[1], 1), 1)
    return (rows[first : first + size].toarray() for first in range(0, rows.shape[0], size))


def unmasked(data: Any) -> Any:
    """`np.asarray` would give the values that lie under a mask, where they stand for missing cells."""
    if not np.ma.is_masked(data):
        return data
    if data.dtype.kind in "biuf":
        return np.where(data.mask, np.nan, data.data)
    return np.where(data.mask, "", data.data.astype(str))


def as_array(data: Any) -> NDArray[Any]:
    if is_path(data):
        raise DataError("The data is in memory, but its labels are a file. Give both in the same way.")
    try:
        return np.asarray(data.toarray() if is_sparse(data) else unmasked(data))
    except (TypeError, ValueError) as error:
        raise DataError(f"Cannot read the {type(data).__name__} as an array: {error}") from None


def as_column(values: NDArray[Any]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(f"Cannot read the array: {error}.\nGive values of one type, or a table.") from None
