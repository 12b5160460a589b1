"""DataFrames, dicts and lists of dicts as Arrow tables."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nettrain.errors import DataError
from nettrain.tasks.in_memory.arrays import as_column

FEW_ROWS = 32


def is_table(data: Any) -> bool:
    return (
        isinstance(data, Mapping | pa.Table | pa.RecordBatch) or hasattr(data, "columns") or is_records(data)
    )


def is_records(data: Any) -> bool:
    """A list with a dict for each row."""
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def as_table(data: Any) -> pa.Table:
    """Converts data to an Arrow table, without a DataFrame's index.

    `indexes.py` first makes any columns of that which are needed.
    """
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame):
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
    """Converts a DataFrame.

    For a few rows, making a Series of each column would take longer than predicting them.
    """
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
