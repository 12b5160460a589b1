"""Writing predictions and features as they come, so that memory does not grow with the file."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nettrain.errors import InputError
from nettrain.storage.atomic import replacing

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
CELLS_AT_ONCE = 1 << 17  # as Python objects


def write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Arrow's own writer would put every text in quotes."""
    for number, batch in enumerate(small_batches(tables)):
        if number == 0:
            file.write(_csv_lines([pa.array([name]) for name in batch.column_names]))
        file.write(_csv_lines(batch.columns))


def _csv_lines(columns: list[pa.Array]) -> bytes:
    lines = pc.binary_join_element_wise(*map(_csv_cells, columns), ",", null_handling="replace")
    if len(columns) == 1:  # A reader would pass over a blank line.
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    return "\n".join([*lines.to_pylist(), ""]).encode()


def _csv_cells(column: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets a leading quote mark."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column.cast(pa.string())
    coded = column.cast(pa.string()).dictionary_encode()  # Each class is then looked at once.
    text = coded.dictionary
    runs = pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, NUMBER))
    text = pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[",\r\n]'), quoted, text).take(coded.indices)


def write_jsonl(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    for batch in small_batches(tables):
        for row in json_rows(batch):
            file.write(f"{json.dumps(row, ensure_ascii=False)}\n".encode())


def json_rows(table: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    rows = zip(*map(json_values, table.columns), strict=True)
    return [dict(zip(table.column_names, row, strict=True)) for row in rows]


def json_values(column: pa.Array) -> list[Any]:
    if pa.types.is_float32(column.type):  # By way of text, or 0.1 would be written as 0.10000000149011612.
        column = column.cast(pa.string()).cast(pa.float64())
    return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())


def small_batches(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for table in tables:
        yield from table.to_batches(max(1, CELLS_AT_ONCE // table.num_columns))


def write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    rest = iter(tables)
    first = next(rest)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


TABLE_WRITERS: dict[str, Callable[[Iterable[pa.Table], IO[bytes]], None]] = {
    ".csv": write_csv,
    ".jsonl": write_jsonl,
    ".parquet": write_parquet,
}


def save_tables(tables: Iterable[pa.Table], path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        TABLE_WRITERS[path.suffix.lower()](tables, file)


def save_npy(chunks: Iterable[NDArray[Any]], path: Path) -> None:
    """NumPy pads a header so that the row count can grow, which lets it be written again after each chunk."""
    rows, shapes = 0, set()
    with replacing(path) as temporary, temporary.open("wb") as file:
        for chunk in chunks:
            rows += len(chunk)
            shapes.add(chunk.shape[1:])
            if len(shapes) > 1:
                raise InputError(f"{path} cannot hold rows of several lengths. Write a .csv file instead.")
            header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": (rows, *chunk.shape[1:])}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, 2)
            file.write(np.ascontiguousarray(chunk).data)
