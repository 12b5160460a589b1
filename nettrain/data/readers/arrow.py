"""Parquet files and Arrow tables, and the way from any Arrow column to the raw form."""

import base64
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nettrain.data.readers.files.opening import open_bytes
from nettrain.data.readers.files.packing import is_packed
from nettrain.data.readers.rows import (
    CELL_BYTES,
    Column,
    Reader,
    Request,
    Rows,
    Words,
    chunk_rows,
    nested_name,
)
from nettrain.errors import DataError

# Each column of each chunk has a fixed cost. Chunks of a fixed size would make a wide table's quadratic.
LEAST_CHUNK_ROWS = 200
_TEXT_TYPES = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_MANY_ROWS = 10_000
_FEW_ROWS = 100  # Python is through these before Arrow's functions have started.


def to_rows(
    reader: Reader,
    columns: dict[int, Any],
    text: Collection[int],
    count: int,
    first: int,
    compact: bool = False,
) -> Rows:
    """Empties `columns` as it goes, so that a large table is never held twice.

    Numbers are floats, so that a column has one type in every chunk, unless they may stay `compact`.
    """
    raw = {}
    while columns:
        if count > _MANY_ROWS and len(columns) % 64 == 0:
            pa.default_memory_pool().release_unused()  # What other threads allocated is not otherwise reused.
        at, column = columns.popitem()
        try:
            raw[at] = _to_column(
                reader, column, at in text or at in reader.nominal or at in reader.textual, compact
            )
        except MemoryError:  # Arrow's is one of its own exceptions too.
            raise
        except pa.ArrowException:
            raise DataError(
                f"{reader.name}: column {reader.title(at)!r} holds {column.type}, which is neither numbers, "
                "dates nor text. Leave it out with `data.ignore`, or save it as plain columns."
            ) from None
    return Rows(count, raw, first=first)


def _to_column(reader: Reader, column: Any, keep_text: bool, compact: bool) -> Column:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if _is_interval(kind):
        return Words.of(
            "" if ends is None else "({left}, {right}]".format(**ends) for ends in _stored(column)
        )
    if keep_text and is_list(kind):
        return Words.of("" if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist())
    if compact and pa.types.is_integer(kind) and not keep_text:
        return np.asarray(column)  # as floats, if any is missing
    if pa.types.is_duration(kind):
        column = pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    elif not keep_text and pa.types.is_integer(kind):
        return np.asarray(column).astype(np.float64)
    elif not keep_text and pa.types.is_decimal(kind):
        column = column.cast(pa.float64(), safe=False)
    if pa.types.is_floating(column.type):
        return np.asarray(column)
    if keep_text and len(column) <= _FEW_ROWS and _is_text(column.type):
        return Words.of(cell or "" for cell in column.to_pylist())
    column = pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    if not keep_text and (numbers := _plain_numbers(reader, column)) is not None:
        return numbers
    coded = column.combine_chunks().dictionary_encode()
    return Words(coded.dictionary.to_pylist(), np.asarray(coded.indices))


def _is_interval(kind: Any) -> bool:
    """The ranges that `pandas.cut` makes."""
    kind = getattr(kind, "storage_type", kind)
    return pa.types.is_struct(kind) and [field.name for field in kind] == ["left", "right"]


def _flattened(table: Any) -> tuple[Any, tuple[str, ...]]:
    """Gives each field of a struct a column, and says which of the table's own columns each comes from."""
    if not any(map(_is_nested, table.schema.types)):
        return table, ()
    pairs = zip(table.column_names, table.columns, strict=True)
    leaves = [(parent, *leaf) for parent, column in pairs for leaf in _leaves(parent, column)]
    parents, names, columns = zip(*leaves, strict=True)
    return pa.table(list(columns), list(names)), parents


def _leaves(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    if not _is_nested(column.type):
        yield name, column
        return
    for field, child in zip(column.type, column.flatten(), strict=True):
        yield from _leaves(nested_name(name, field.name), child)


def _is_nested(kind: Any) -> bool:
    """Hugging Face stores an image or a sound as a struct with its `bytes`, which is one value."""
    names = [field.name for field in kind] if pa.types.is_struct(kind) else []
    return bool(names) and "bytes" not in names and not _is_interval(kind)


def _stored(column: Any) -> Any:
    return column.cast(getattr(column.type, "storage_type", column.type)).to_pylist()


def _plain_numbers(reader: Reader, column: Any) -> Column | None:
    """A short cut for the usual column, which spares making a Python string of each cell.

    A failing cast is slow for every cell that fails, so the first few are tried alone.
    """
    if len(column) > _FEW_ROWS and _plain_numbers(reader, column[:_FEW_ROWS]) is None:
        return None
    cells = pc.if_else(pc.is_in(column, pa.array(["", *reader.missing], column.type)), None, column)
    if reader.decimal == ",":  # Swapped, so that 1.234 fails here and is read as a thousand later.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ";"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()))
    return None


def _columns_of(types: list[Any], is_kind: Callable[[Any], bool]) -> set[int]:
    return {at for at, kind in enumerate(types) if is_kind(kind)}


def is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind.id in _TEXT_TYPES


def _written_as_categories(file: Any) -> set[str]:
    """Parquet keeps only categories of text. The rest are in the schema that the writer put beside them."""
    columns = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
    names = {str(column.get("name")) for column in columns if column.get("pandas_type") == "categorical"}
    if stored := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        names |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    return names


class _SchemaReader(Reader):
    def __init__(self, name: object, schema: Any, request: Request) -> None:
        super().__init__(name, request)
        if any(map(_is_nested, schema.types)):
            flat, self.parents = _flattened(pa.Table.from_batches([], schema))
            schema = flat.schema
        self.names, types = tuple(name.strip() for name in schema.names), schema.types
        self.nominal = _columns_of(types, pa.types.is_dictionary)
        self.lists = _columns_of(types, is_list)
        self.durations = _columns_of(types, pa.types.is_duration)
        if request.rules.declared_text:
            self.textual = _columns_of(types, _is_text)
        self.decimal = request.reading.decimal

    def _rows(self, parts: Iterator[Any], positions: list[int], text: Collection[int]) -> Iterator[Rows]:
        first = 0
        for part in parts:
            count, columns = part.num_rows, dict(zip(positions, pa.table(part).columns, strict=True))
            del part
            if count:
                yield to_rows(self, columns, text, count, first)
            first += count


class TableReader(_SchemaReader):
    def __init__(self, table: Any, request: Request) -> None:
        try:
            table = pa.table(table)
        except (TypeError, ValueError, pa.ArrowException):
            raise DataError(
                f"Cannot read a {type(table).__name__} as data. Give a path, an Arrow table or a NumPy array."
            ) from None
        super().__init__("the table", table.schema, request)
        self.table, _ = _flattened(table)

    def list_column(self, at: int) -> Any:
        return self.table.column(at)

    def whole_table(self) -> Any:
        return self.table

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        table = self.table.select(positions := sorted(wanted))
        size = max(len(table), 1) if whole else max(chunk_rows(len(positions)), LEAST_CHUNK_ROWS)
        # A slice of a table without columns has as many rows as are asked for, even past its end.
        parts = (table.slice(start, min(size, len(table) - start)) for start in range(0, len(table), size))
        return self._rows(parts, positions, text)


class ParquetReader(_SchemaReader):
    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        with self._open() as file:
            self.schema, self._count = file.schema_arrow, int(file.metadata.num_rows)
            super().__init__(path, self.schema, request)
            declared = _written_as_categories(file)
            self.nominal = {*self.nominal, *(at for at, name in enumerate(self.names) if name in declared)}

    def load_bytes(self) -> int:
        return self._count * len(self.names) * CELL_BYTES

    def whole_table(self) -> Any:
        with self._open() as file:
            return _flattened(file.read())[0]

    def list_column(self, at: int) -> Any:
        with self._open() as file:
            return self._selected(file.read(self._stored_names([at])), [at]).column(0)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with open_bytes(self.path) as file:
            source = pa.BufferReader(file.read()) if is_packed(self.path) else self.path
        try:
            with pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False) as parquet:
                yield parquet
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise DataError(f"{self.path} is not a whole Parquet file ({reason}). Save it again.") from None

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        names = self._stored_names(positions := sorted(wanted))
        with self._open() as file:
            size = max(chunk_rows(len(positions)), LEAST_CHUNK_ROWS)
            parts = map(file.read, [names]) if whole else file.iter_batches(size, columns=names)
            yield from self._rows(map(partial(self._selected, positions=positions), parts), positions, text)

    def _stored_names(self, positions: list[int]) -> list[str]:
        """Returns the names of the file's own columns that hold these positions."""
        stored = self.parents or self.schema.names
        names = [stored[at] for at in positions]
        if twins := [name for name in names if len(self.schema.get_all_field_indices(name)) > 1]:
            raise DataError(
                f"{self.path}: two columns are called {twins[0]!r}. Rename one, or leave both out "
                "with `data.ignore`."
            )
        return list(dict.fromkeys(names))

    def _selected(self, part: Any, positions: list[int]) -> Any:
        part = part.select(self._stored_names(positions))
        if not self.parents:
            return part
        read = set(part.schema.names)
        held = (at for at, parent in enumerate(self.parents) if parent in read)
        places = {at: place for place, at in enumerate(held)}
        return _flattened(pa.table(part))[0].select([places[at] for at in positions])
