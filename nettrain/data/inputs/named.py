"""`data.inputs`: an input of any kind, made from one column. An empty cell is a missing input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.concatenation import concatenated
from nettrain.data.disk.cache import spill
from nettrain.data.disk.residency import Holder
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.base import Column, Input
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.kinds import input_from_json, input_to_json
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers import Data
from nettrain.data.readers.rows import Array, Indices, Reader, Request, row_blocks
from nettrain.data.source import Reading
from nettrain.errors import DataError
from nettrain.examples import Examples, Residency, Rows
from nettrain.rows import RaggedRows, StoredRows


@dataclass(frozen=True)
class ColumnCells:
    """What a named input has in a table."""

    title: str  # of its column
    filled: Array  # which of the table's rows have a cell
    cells: Cells | None  # of those rows alone, if there are any

    @classmethod
    def survey(
        cls,
        kind: type[Input],
        settings: InputSettings,
        data: Data,
        table: Reader,
        at: int,
        on: Residency | None,
    ) -> "ColumnCells":
        """Reads a named input's column from a training file. `on` says where its rows are held."""
        request = _request(table, at, own_reading(settings), shape=settings.shape, audio=settings.audio)
        reader, roles, filled = kind.open_column(Column(data, table, at, request), None)
        if reader is None:
            return cls(table.title(at), filled, None)
        holder = _holder(data, reader, on)
        cells = kind.survey(Sheet(reader, holder.read(roles.texts, roles.texts)), roles, settings)
        return cls(table.title(at), filled, replace(cells, holder=holder))

    def own_rows(self, rows: Indices) -> Indices:
        """Returns the places among the cells of those of the table's `rows` that are filled."""
        return np.asarray((np.cumsum(self.filled) - 1)[rows[self.filled[rows]]])

    def followed_by(self, other: "ColumnCells") -> "ColumnCells":
        both = (
            self.cells.followed_by(other.cells) if self.cells and other.cells else self.cells or other.cells
        )
        return replace(self, filled=np.r_[self.filled, other.filled], cells=both)


@dataclass(frozen=True)
class NamedInput:
    input: Input
    column: str
    reading: Reading  # its own `files` and `resize`

    @classmethod
    def fit(
        cls, kind: type[Input], found: ColumnCells, rows: Indices, settings: InputSettings, place: str
    ) -> "NamedInput":
        if found.cells is None or not len(own := found.own_rows(rows)):
            raise DataError(
                f"{place}: column {found.title!r} is empty in every training row. "
                "Take it out of `data.inputs`."
            )
        return cls(kind.fit(found.cells, own, settings), found.title, own_reading(settings))

    def kept(self, found: ColumnCells, rows: Indices, settings: InputSettings) -> "NamedInput":
        """Returns the input of a run that starts from a model with this one."""
        own = found.own_rows(rows)
        input = self.input.kept(found.cells, own, settings) if found.cells and len(own) else self.input
        return replace(self.reading_as(settings), input=input, column=found.title)

    def reading_as(self, settings: InputSettings) -> "NamedInput":
        return replace(
            self, reading=replace(own_reading(settings), resize=settings.resize or self.reading.resize)
        )

    def read(self, data: Data, table: Reader, at: int, residency: Residency | None) -> ColumnCells:
        reader, roles, filled = self.open(data, table, at)
        if reader is None:
            return ColumnCells(table.title(at), filled, None)
        holder, picks = _holder(data, reader, residency), self.input.pick(reader, roles)
        cells = self.input.read(Sheet(reader, holder.read(picks.columns, picks.text)), picks, Sightings())
        return ColumnCells(table.title(at), filled, replace(cells, holder=holder))

    def encode(self, found: ColumnCells, rows: Indices, sightings: Sightings) -> Examples:
        own = found.own_rows(rows)
        encoded = self.input.encode(found.cells, own, sightings) if found.cells and len(own) else None
        sightings.missing_cells += len(rows) - len(own)
        return self._filled_in(encoded, found.filled[rows])

    def stream(self, data: Data, table: Reader, at: int) -> "Stream":
        """Every row in order, in memory that does not grow with the number of images."""
        reader, roles, filled = self.open(data, table, at)

        def chunks(reader: Reader) -> Iterator[Examples]:
            picks, sightings = self.input.pick(reader, roles), Sightings(table.name)
            for rows in reader.chunks(picks.columns, picks.text, whole=False):
                cells = self.input.read(Sheet(reader, rows), picks, sightings)
                yield self.input.encode(cells, np.arange(cells.layout.count), sightings)

        return Stream(self, chunks(reader) if reader else iter(()), filled)

    def open(self, data: Data, table: Reader, at: int) -> tuple[Reader | None, Roles, Array]:
        request = _request(table, at, self.reading, fitted=True, **self.input.request)
        return self.input.open_column(Column(data, table, at, request), self.input)

    def _filled_in(self, encoded: Examples | None, filled: Array) -> Examples:
        if encoded is not None and filled.all():
            return encoded
        missing = self.input.missing()
        if encoded is None:
            return missing.take(np.zeros(len(filled), int))
        fields = {name: _spread(each, missing[name], filled) for name, each in encoded.fields.items()}
        return replace(encoded, fields=fields)

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "reading": self.reading.to_json(), **input_to_json(self.input)}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "NamedInput":
        return cls(input_from_json(record), str(record["column"]), Reading.from_json(record["reading"]))


class Stream:
    """Gives a named input's rows in whatever counts are asked for."""

    def __init__(self, named: NamedInput, chunks: Iterator[Examples], filled: Array) -> None:
        self._named, self._chunks, self.filled = named, chunks, filled
        self.count, self.given = len(filled), 0
        self._held: Examples | None = None

    def next(self, count: int) -> Examples:
        filled = self.filled[self.given : self.given + count]
        self.given += count
        if not (wanted := int(filled.sum())):
            return self._named._filled_in(None, filled)
        held = self._held
        while held is None or len(held) < wanted:
            chunk = next(self._chunks)
            held = concatenated(held, chunk) if held else chunk
        self._held = held.take(slice(wanted, None))
        return self._named._filled_in(held.take(slice(wanted)), filled)


def own_reading(settings: InputSettings) -> Reading:
    return Reading(files=settings.files, resize=settings.resize)


def _holder(data: Data, reader: Reader, residency: Residency | None) -> Holder:
    """Returns the holder of a named input's rows.

    Only images may go to disk, since other readers do not count their rows' bytes.
    """
    return Holder(data if reader.load_bytes() and reader.lists_files else None, reader, residency)


def _request(table: Reader, at: int, own: Reading, **rest: Any) -> Request:
    assert own.files
    files = replace(own.files, column=table.title(at) if table.named else at + 1)
    return Request(replace(table.reading, files=files, resize=own.resize), **rest)


def _spread(values: Any, missing: Any, filled: Array) -> Rows:
    """`values` has a row for each place that is filled, and `missing` the one row for all the others."""
    places = np.where(filled, np.cumsum(filled) - 1, values.shape[0])
    if isinstance(values, RaggedRows):
        return concatenated(values, missing).take(places)

    def block(rows: slice) -> Array:
        spread = np.repeat(missing.astype(values.dtype), len(places[rows]), axis=0)
        spread[filled[rows]] = values[places[rows][filled[rows]]]
        return np.asarray(spread)

    if isinstance(values, StoredRows):
        return spill(map(block, row_blocks(len(filled), values.shape[1])))
    return block(slice(None))
