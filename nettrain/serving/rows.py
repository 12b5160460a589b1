"""The rows of JSON or of a form, which are read as `predict` reads the same rows in JSON Lines."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from nettrain.data.disk.media import FileInMemory
from nettrain.data.inputs.forms import TEXT_COLUMN
from nettrain.data.inputs.series import nan_padded
from nettrain.data.readers.arrays import ArrayReader, open_array
from nettrain.data.readers.arrow import to_rows
from nettrain.data.readers.received import Received
from nettrain.data.readers.rows import Array, Column, Reader, Request, Rows, Words
from nettrain.data.source import Files
from nettrain.errors import DataError
from nettrain.serving import limits
from nettrain.serving.tables import RequestReader, place

Row = dict[str, Any]


class Number(str):
    """A number of JSON as it was spelt, so that a long id loses no digit."""

    __slots__ = ()


NUMBERS = frozenset({Number, type(None)})
SCALARS = NUMBERS | {str, bool}


@dataclass(slots=True)
class Records(Received):
    rows: list[Row]
    names: tuple[str, ...]
    files: Files | None
    form: Hashable  # Those of one form can be joined. None cannot.
    is_joined: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, every: Sequence["Records"]) -> "Records":
        return replace(self, rows=list(chain.from_iterable(each.rows for each in every)), is_joined=True)

    def open(self, request: Request) -> Reader:
        return RecordReader(self, request).with_files(self, self.files, request)

    def text(self) -> str:
        if len(self.rows) > 1 or not isinstance(text := self.rows[0].get(TEXT_COLUMN), str):
            raise DataError(f'A model of running text takes one row, as in {{"{TEXT_COLUMN}": "Once upon"}}.')
        limits.check(len(text), limits.CHARACTERS, "characters of running text")
        return text


class RecordReader(RequestReader):
    """Each cell means what it would mean alone: the decimal mark is the model's, and is never inferred."""

    def __init__(self, records: Records, request: Request) -> None:
        super().__init__(records.path, request)
        self.names, self.decimal = tuple(name.strip() for name in records.names), request.reading.decimal
        self.is_joined, self._count = records.is_joined, len(records)
        self._cells: list[list[Any]] = [[row.get(name) for row in records.rows] for name in records.names]
        self._types = [set(map(type, cells)) for cells in self._cells]
        self.lists = {at for at, types in enumerate(self._types) if list in types}

    def cells(self, at: int) -> list[Any]:
        return self._cells[at]

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        yield Rows(self._count, {at: self._column(at, at in text) for at in wanted})

    def list_column(self, at: int) -> Any:
        self._refuse(at, (Number, str, bool, FileInMemory), "is no list, though others of it are")
        try:
            return pa.array(with_floats(self._cells[at]), from_pandas=True)
        except (pa.ArrowException, TypeError):
            raise DataError(
                f"{self.name}: column {self.title(at)!r} holds lists, but not all of numbers or all of text."
            ) from None

    def _column(self, at: int, as_text: bool) -> Column:
        cells, types = self._cells[at], self._types[at]
        if types <= NUMBERS and not as_text:
            return np.array([np.nan if cell is None else float(cell) for cell in cells])
        if types != {str}:
            self._refuse(at, types - SCALARS, "holds a list or a file, but the model takes a single value")
            cells = list(map(self._spelt, cells))
        if as_text:
            return Words.of(cells)
        return to_rows(self, {at: pa.chunked_array([cells], pa.string())}, (), self._count, 0).columns[at]

    def _spelt(self, cell: str | bool | None) -> str:
        if isinstance(cell, str):
            return cell.replace(".", ",") if self.decimal == "," and type(cell) is Number else str(cell)
        return "" if cell is None else str(cell).lower()

    def _refuse(self, at: int, types: Collection[type], fault: str) -> None:
        for row, cell in enumerate(self._cells[at] if types else ()):
            if type(cell) in types:
                raise DataError(f"{place(row, self.title(at))} {fault}.")


@dataclass(slots=True)
class Arrays(Received):
    """Rows that are lists of numbers, which are read as `predict` reads an NPY file."""

    rows: list[Array]  # Only sequences differ in shape.
    channels_first: bool
    form: Hashable

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, every: Sequence["Arrays"]) -> "Arrays":
        return replace(self, rows=list(chain.from_iterable(each.rows for each in every)))

    def open(self, request: Request) -> Reader:
        limits.check(len(self) * max(row.size for row in self.rows), limits.VALUES, "values once padded")
        array = nan_padded(self.rows, self.channels_first)
        return _ArrayReader(replace(open_array(array), name=self.path), None, request)


class _ArrayReader(RequestReader, ArrayReader):
    pass


def with_floats(cell: Any) -> Any:
    if type(cell) is list:
        return [float(item) if type(item) is Number else with_floats(item) for item in cell]
    return cell
