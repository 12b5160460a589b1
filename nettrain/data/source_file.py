"""A file opened again, for the cells that training and scoring do not read: ids, paths, groups and lines."""

from collections.abc import Mapping

import numpy as np

from nettrain.data.applying import open_data
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import column_of
from nettrain.data.encoding import Encoding
from nettrain.data.keys import ColumnKey
from nettrain.data.layout import Layout
from nettrain.data.readers import Data, whole_rows
from nettrain.data.readers.files.embedded import arrow_parts, byte_columns
from nettrain.data.readers.rows import Array, Indices, Reader, Rows, Words
from nettrain.data.splits.reading import group_numbers
from nettrain.notes import without_notes
from nettrain.spec import INPUT


class SourceFile:
    """A data file, read again for its cells as they are written.

    Its columns have a cell for each of the file's rows, which may be steps, or for each image or sound.
    """

    def __init__(self, data: Data, encoding: Encoding) -> None:
        self._data, self._encoding = data, encoding
        with without_notes():
            self._table, self._reader, self._roles = open_data(data, encoding)

    def ids(self) -> dict[str, Words]:
        """The columns that `predict` copies or, without any, those with the paths of named inputs."""
        return self._columns(self._roles.ids or self._paths())

    def texts(self) -> dict[str, Words]:
        """The columns of prose that the model reads."""
        reader = self._reader
        columns = [*self._encoding.input.pick(reader, self._roles).texts, *self._named_columns("text")]
        return self._columns({reader.title(at): at for at in columns})

    def groups(self, key: ColumnKey) -> Indices:
        """A number for each example, by the column that `data.group: KEY` names."""
        sheet = self._sheet({at := column_of(self._reader, "group", key)})
        numbers = group_numbers(sheet.categories(at))
        if hasattr(self._reader, "listing"):
            return numbers
        layout = Layout.of(sheet)
        return np.asarray(numbers[layout.firsts(np.arange(layout.count))])

    def lines(self, examples: Indices) -> list[int] | None:
        """Returns the examples' line numbers in a text file or a sheet, if it has a line for each example."""
        return self._reader.lines_of(examples.tolist())

    def reader_of(self, input: str) -> tuple[Reader | None, Array | None]:
        """Returns an input's reader and, for a named input, which examples have a cell.

        Its reader has those alone.
        """
        if input == INPUT:
            return self._reader, None
        with without_notes():
            reader, _, filled = self._encoding.named[input].open(
                self._data, self._table, self._roles.named[input]
            )
        return reader, filled

    def _named_columns(self, holding: str) -> list[int]:
        inputs = self._encoding.inputs
        return [at for name, at in self._roles.named.items() if inputs[name].cells_hold == holding]

    def _paths(self) -> dict[str, int]:
        table, places = self._table, self._named_columns("paths")
        embedded = byte_columns(arrow_parts(self._data, table)) if places else []
        return {table.title(at): at for at in places if table.names[at] not in embedded}

    def _columns(self, places: Mapping[str, int]) -> dict[str, Words]:
        if not places:
            return {}
        sheet = self._sheet(set(places.values()))
        return {name: sheet.words(at) for name, at in places.items()}

    def _sheet(self, wanted: set[int]) -> Sheet:
        reader = self._reader
        with without_notes():
            if listing := getattr(reader, "listing", None):  # Its files need not be decoded.
                return Sheet(reader, Rows(len(listing.files), listing.columns(reader, wanted, wanted)))
            return Sheet(reader, whole_rows(reader, wanted, wanted))


def ids_of(data: Data, encoding: Encoding) -> dict[str, Words]:
    """Opens the file only if the model knows of any."""
    return SourceFile(data, encoding).ids() if encoding.schema.ids or encoding.named else {}
