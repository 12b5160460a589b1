"""Arrays and tables from Python, in the forms that the readers take."""

import hashlib
import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nettrain.data import Data, Encoding
from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.storage.atomic import replacing

FEW_ROWS = 32


def as_data(data: Any, labels: Any, encoding: Encoding) -> Data:
    if is_path(data):
        if not (labels is None or is_path(labels)):
            raise DataError("The data is a file, but its labels are in memory. Give both in the same way.")
        return Source(file=Path(data), labels=None if labels is None else Path(labels))
    if is_table(data):
        table = as_table(data, encoding.schema.columns)
        return table if labels is None else with_labels(table, as_array(labels), encoding.schema.labels)
    if encoding.sequences and isinstance(data, list) and data:
        data = nan_padded([as_array(row) for row in data])
    return as_array(data) if labels is None else (as_array(data), as_array(labels))


def nan_padded(rows: list[NDArray[Any]]) -> NDArray[Any]:
    """Sequences of their own lengths as one array."""
    if any(
        row.dtype.kind not in "biuf" or not row.ndim or row.shape[1:] != rows[0].shape[1:] for row in rows
    ):
        raise DataError(
            "Each sequence in a list must be numbers, as steps × channels, with the same channels. "
            "Give text as a table's column."
        )
    padded = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), np.nan)
    for place, row in zip(padded, rows, strict=True):
        place[: len(row)] = row
    return padded


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_table(data: Any) -> bool:
    return (
        isinstance(data, Mapping | pa.Table | pa.RecordBatch) or hasattr(data, "columns") or is_records(data)
    )


def is_records(data: Any) -> bool:
    """A list with a dict for each row."""
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def as_table(data: Any, wanted: tuple[str, ...] = ()) -> pa.Table:
    """A pandas index would pass for one more input, so it is kept only under a name that is `wanted`."""
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame):
            if levels := [name for name in data.index.names if name in wanted and name not in data.columns]:
                data = data.reset_index(levels)
            return _from_frame(data, pandas)
        if isinstance(data, Mapping) and all(each is None or np.isscalar(each) for each in data.values()):
            return _from_records([data])
        return _from_records(data) if is_records(data) else pa.table(data)
    except (TypeError, ValueError, pa.ArrowException) as error:
        cause = "; ".join(map(str, error.args))
        raise DataError(
            f"Cannot read the table: {cause}.\nGive each column its own name and one type."
        ) from None


def _from_frame(frame: Any, pandas: Any) -> pa.Table:
    """For a few rows, making a Series of each column would take longer than predicting them."""
    columns, cells = {}, frame.to_numpy(object) if len(frame) <= FEW_ROWS else None
    for at, (name, kind) in enumerate(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)):
        if str(name) in columns:
            raise ValueError(f"two columns are called {name!r}")
        try:
            if cells is not None and isinstance(kind, np.dtype) and kind.kind in "biufO":
                columns[str(name)] = pa.array(cells[:, at].astype(kind), from_pandas=True)
            elif cells is not None and isinstance(kind, pandas.StringDtype):
                columns[str(name)] = pa.array(cells[:, at], pa.large_string(), from_pandas=True)
            else:
                columns[str(name)] = pa.array(_plain(frame.iloc[:, at], pandas), from_pandas=True)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise ValueError(*error.args, f"this is in column {name!r}") from None
    return pa.table(columns)


def _from_records(records: Sequence[Any]) -> pa.Table:
    """A key that a row lacks is a missing cell."""
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise ValueError(f"row {number} is a {type(record).__name__}, and the first is a dict")
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({str(name): _from_cells([record.get(name) for record in records]) for name in names})


def _from_cells(cells: list[Any]) -> pa.Array:
    """Numbers among text, as JSON often has them, become the text that a CSV file would hold."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        if not all(cell is None or np.isscalar(cell) for cell in cells):
            raise
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in cells])


def _plain(column: Any, pandas: Any) -> Any:
    """Types that Arrow lacks become what `to_csv` would write, such as (0, 18] for a range of `cut`."""
    kind = column.dtype
    if isinstance(kind, pandas.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(kind, pandas.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(kind, pandas.IntervalDtype):
        return _plain(column.astype("category"), pandas)
    if isinstance(kind, pandas.CategoricalDtype) and kind.categories.dtype.kind == "O":
        return column.cat.rename_categories(list(map(str, kind.categories)))
    return column


def as_array(data: Any) -> NDArray[Any]:
    if is_path(data):
        raise DataError("The data is in memory, but its labels are a file. Give both in the same way.")
    try:
        return np.asarray(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"Cannot read the {type(data).__name__} as an array: {error}") from None


def as_column(values: NDArray[Any]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(f"Cannot read the array: {error}.\nGive values of one type, or a table.") from None


def with_labels(table: pa.Table, labels: NDArray[Any], names: tuple[str, ...]) -> pa.Table:
    wanted = (len(table), len(names))
    if labels.shape != wanted and (*labels.shape, 1) != wanted:
        raise DataError(
            f"The labels have the shape {labels.shape}, but the table and the model need {wanted}."
        )
    for name, column in zip(names, labels.reshape(wanted).T, strict=True):
        if name in table.column_names:
            raise DataError(f"The table has its own label column {name!r}. Drop that, or give no labels.")
        table = table.append_column(name, [as_column(column)])
    return table


def with_data_saved(config: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """Tables and arrays among the splits become files, so that the run can be resumed and repeated."""
    if not isinstance(data := config.get("data"), Mapping):
        return config
    splits = {name: saved_split(data[name], folder) for name in ("train", "valid", "test") if name in data}
    return {**config, "data": {**data, **splits}}


def saved_split(split: Any, folder: Path) -> Any:
    if isinstance(split, Mapping):
        files = {
            key: saved(split[key], folder) for key in ("file", "inputs", "labels", "weights") if key in split
        }
        return {**split, **files}
    return saved(split, folder)


def saved(data: Any, folder: Path) -> Any:
    """Named by content, so that the same rows are the same file."""
    if data is None or is_path(data) or np.isscalar(data):
        return data
    content = io.BytesIO()
    if is_table(data):
        pq.write_table(as_table(data), content)
    else:
        array = as_array(data)
        np.save(content, without_objects(array) if array.dtype.kind == "O" else array)
    name = hashlib.sha256(content.getbuffer()).hexdigest()[:16]
    path = folder / f"{name}{'.parquet' if is_table(data) else '.npy'}"
    with replacing(path) as temporary:
        temporary.write_bytes(content.getbuffer())
    return path


def without_objects(array: NDArray[Any]) -> NDArray[np.str_]:
    """NPY would pickle them. What is missing becomes an empty cell, not the word `None` or `nan`."""
    missing = np.asarray(as_column(array.ravel()).is_null()).reshape(array.shape)
    return np.where(missing, "", array).astype(str)
