"""`data.sequence: false`: a column of lists of one length, such as embeddings, as so many number columns."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.lists import parse_list
from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.readers import whole_rows
from nettrain.data.readers.rows import Array, Column, Reader, Request, Rows
from nettrain.errors import DataError

_NUMBER_TYPES = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_null,
)


def spread(reader: Reader, at: int, count: int) -> list[int]:
    """Renames a column NAME_1, and adds NAME_2, … after the last. Gives their positions. No other moves."""
    first, *rest = (f"{reader.title(at)}_{number + 1}" for number in range(count))
    added = range(len(reader.names), len(reader.names) + len(rest))
    reader.names = (*reader.names[:at], first, *reader.names[at + 1 :], *rest)
    reader.parents += reader.parents[at : at + 1] * len(rest)
    reader.appended += len(rest)
    return [at, *added]


class VectorColumns(Reader):
    def __init__(self, table: Reader, widths: Mapping[int, int | None]) -> None:
        """`widths` has the position of each column of vectors, with their length if a model has fixed it."""
        super().__init__(table.name, Request(table.reading))
        self.take_header(table)
        self._table, self._numbers = table, dict[int, Array]()
        self.lists = set(table.lists) - set(widths)
        self.places: dict[int, list[int]] = {}  # of the columns that each has become
        for at, width in widths.items():
            vectors = vectors_in(table, at, width)
            self.places[at] = spread(self, at, vectors.shape[1])
            self._numbers |= zip(self.places[at], np.ascontiguousarray(vectors.T), strict=True)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        others = set(wanted) - self._numbers.keys()
        count = len(next(iter(self._numbers.values())))
        for rows in self._table.chunks(others, others & set(text), whole) if others else [Rows(count, {})]:
            self.decimal, part = self._table.decimal, slice(rows.first, rows.first + rows.count)
            own: dict[int, Column] = {at: self._numbers[at][part] for at in wanted if at in self._numbers}
            yield replace(rows, columns=rows.columns | own)

    def locate(self, row: int) -> str:
        return self._table.locate(row)


def vectors_in(table: Reader, at: int, width: int | None = None) -> Array:
    """Rows × numbers. A row without a list, or with an empty one, is all missing."""
    column = table.list_column(at) if at in table.lists else _printed_lists(table, at)
    values, lengths = pc.list_flatten(column), np.asarray(pc.list_value_length(column).fill_null(0))
    if not any(is_kind(values.type) for is_kind in _NUMBER_TYPES):
        raise DataError(
            f"{table.name}: column {table.title(at)!r} holds lists of {values.type}, but a vector is a "
            "list of numbers. Put it under `data.ignore`, or remove `data.sequence: false`."
        )
    width = width or int(lengths[(lengths > 0).argmax()] if len(lengths) else 0) or 1
    if (odd := (lengths > 0) & (lengths != width)).any():
        raise DataError(
            f"{table.locate(int(odd.argmax()))}: column {table.title(at)!r} has {lengths[odd.argmax()]:,} "
            f"numbers, but its vectors have {width:,}. Mend it. If the lists are series, train without "
            "`data.sequence: false`."
        )
    numbers = np.asarray(values if values.type == pa.float32() else values.cast(pa.float64(), safe=False))
    vectors = np.full((len(lengths), width), np.nan, numbers.dtype)
    vectors[lengths > 0] = numbers.reshape(-1, width)
    return vectors


def _printed_lists(table: Reader, at: int) -> pa.Array:
    """Parses a column of lists as CSV holds them.

    A column of nothing but missing cells has no type of list either.
    """
    cells = Sheet(table, whole_rows(table, [at], [at])).categories(at)

    def numbers(code: int, cell: str) -> list[float] | None:
        items = parse_list(cell) if cell else []
        if items is None or not all(map(is_plain_number, items)):
            raise DataError(
                f"{table.locate(int((cells.codes == code).argmax()))}: the model takes column "
                f"{table.title(at)!r} as lists of numbers, such as [0.5, 2], but here it is {cell[:40]!r}."
            )
        return list(map(float, items))

    return pa.array([numbers(*each) for each in enumerate(cells.values)], pa.list_(pa.float64())).take(
        cells.codes
    )
