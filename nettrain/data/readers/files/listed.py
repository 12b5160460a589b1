"""Lists of images or sounds, with the columns that go with them: a folder's, a table's or a program's."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import column_of
from nettrain.data.disk.media import FileInMemory, MediaFiles
from nettrain.data.readers import Data, whole_rows
from nettrain.data.readers.files.folders import class_folders, split_folders
from nettrain.data.readers.files.locating import spelt
from nettrain.data.readers.files.recognition import IMAGE_SUFFIXES, SOUND_SUFFIXES
from nettrain.data.readers.rows import Column, Reader, Words
from nettrain.data.source import FileList, Files
from nettrain.errors import DataError
from nettrain.notes import warn


class Listing(ABC):
    files: MediaFiles

    @abstractmethod
    def lend_header(self, of_files: Reader) -> None:
        """Describes the columns to the reader that decodes the files."""

    @abstractmethod
    def columns(self, of_files: Reader, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        """Returns the wanted columns, with a row for each file."""

    def locate(self, row: int) -> str:
        return str(self.files[row])


class PlainListing(Listing):
    """Its columns are each file's path and its label, which is the subfolder that holds it."""

    def __init__(self, files: MediaFiles, folder: Path | None = None) -> None:
        """Without a `folder`, the files have no labels."""
        self.files, self._folder = files, folder

    @classmethod
    def of(cls, given: FileList) -> "PlainListing":
        if not given.items:
            raise DataError("The list of files is empty. Give at least one.")
        in_memory = {
            row: FileInMemory(f"item {row + 1}", item)
            for row, item in enumerate(given.items)
            if isinstance(item, bytes)
        }
        names = [str(in_memory.get(row, item)) for row, item in enumerate(given.items)]
        if lost := [
            name for row, name in enumerate(names) if row not in in_memory and not os.path.isfile(name)
        ]:
            raise DataError(f"There is no file {lost[0]}. Check the path.")
        return cls(MediaFiles("the list", Path(), names, in_memory))

    def lend_header(self, of_files: Reader) -> None:
        of_files.names, of_files.labels, of_files.ids = ("label", "path"), (0,), (1,)
        splits = split_folders(self._folder) if self._folder else {}
        of_files.textual = of_files.labels if of_files.rules.declared_text else ()
        if of_files.rules.split_folders:
            of_files.splits = splits
        elif splits:
            warn(f"{self._folder}: its subfolders look like splits, but this model takes them for classes.")

    def columns(self, of_files: Reader, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        names = list(self.files.names)
        labels = class_folders(names, bool(of_files.splits)) if self._folder else [""] * len(names)
        return {0: Words.of(labels), 1: Words(names, np.arange(len(names)))}


class FileTable(Listing):
    """`data.files`: a column of a table has each row's file, and the labels are other columns."""

    def __init__(self, reader: Reader, keys: Files, cells: Words, files: MediaFiles, data: Data) -> None:
        self.reader, self.keys, self.files, self.cells, self.data = reader, keys, files, cells, data
        self.at = column_of(reader, "files", keys.column)

    @property
    def key_columns(self) -> set[int]:
        """The columns that say where each row's image or sound is."""
        given = [key for key in (self.keys.start, self.keys.end, self.keys.duration) if key is not None]
        own = {getattr(self.reader, "column", self.at), self.at}  # A folder's metadata has its own paths.
        return own | {column_of(self.reader, "files", key) for key in given}

    def lend_header(self, of_files: Reader) -> None:
        of_files.take_header(self.reader)
        of_files.ids, of_files.file_table, of_files.file_columns = (self.at,), self.reader, self.key_columns

    def columns(self, of_files: Reader, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        others = {at for at in wanted if at != self.at}
        if not others:
            return {self.at: self.cells}
        rows = whole_rows(self.reader, others, others & {*text})
        if rows.count != len(self.files):
            raise DataError(f"{self.reader.name} changed while it was read. Try again once it is complete.")
        of_files.decimal = self.reader.decimal  # Its rows may only now have shown it.
        return rows.columns | {self.at: self.cells}

    def locate(self, row: int) -> str:
        # Shards would find the row by reading their first column, which may be the bytes.
        return f"{self.reader.name}, row {row + 1}" if self.files.in_memory else self.reader.locate(row)


def text_of(table: Reader, at: int) -> Words:
    return Sheet(table, whole_rows(table, {at}, {at})).words(at)


def existing_names(
    table: Reader, at: int, cells: Sequence[str], folder: Path, in_memory: Collection[int] = ()
) -> list[str]:
    """Each cell as a path from `folder`. Raises DataError for one that names no file."""
    names = [cell if row in in_memory else spelt(folder, cell) for row, cell in enumerate(cells)]
    if lacking := names.count(None):
        row = names.index(None)
        fault = f"there is no file {folder / cells[row]}" if cells[row] else "the cell is empty"
        raise DataError(
            f"{table.locate(row)}: {fault}. Column {table.title(at)!r} must give each file's path, with its "
            f"suffix, from the table's folder or `data.files.folder`. "
            f"{lacking:,} of {len(cells):,} rows do not."
        )
    return [name for name in names if name is not None]


def refuse_files_as_labels(sheet: Sheet, labels: Collection[int]) -> None:
    """A mask for each image would otherwise be a class for each row."""
    for at in labels if sheet.reader.lists_files else ():
        cells = sheet.rows.columns[at]
        values = list(filter(None, cells.values)) if isinstance(cells, Words) else []
        paths = all(value.lower().endswith(IMAGE_SUFFIXES + SOUND_SUFFIXES) for value in values)
        if values and paths:
            raise DataError(
                f"{sheet.reader.name}: the label {sheet.reader.title(at)!r} holds paths such as "
                f"{values[0]!r}, but nettrain cannot learn to give a file. If they are masks, name "
                "the column as `data.masks`. Otherwise give one of classes, numbers, tags or transcripts."
            )
