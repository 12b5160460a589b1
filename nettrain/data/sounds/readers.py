"""Readers of sound files: those in a folder, and those that a table's column names."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from nettrain.data.readers.files.listed import FileTable
from nettrain.data.readers.images.listing import class_folders, sound_files, split_folders
from nettrain.data.readers.rows import Column, Request, Rows, Words
from nettrain.data.sequences.steps import SoundSteps, taken
from nettrain.data.sounds.decoding import SoundFiles
from nettrain.data.sounds.mel import Audio
from nettrain.errors import DataError


class _SoundReader(SoundSteps):
    """A file's cells hold for all of its steps."""

    def __init__(self, files: SoundFiles, request: Request) -> None:
        super().__init__(files.place, request)
        if request.fitted and not request.audio:
            raise DataError(f"{self.name} holds sounds, but the model did not learn from any.")
        self.files, self.audio = files, files.settled(request.audio or Audio())
        self.shape = (self.audio.mels,)

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        """With a row for each file."""
        raise NotImplementedError

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        columns = self.columns(wanted, text)
        matrix, self.lengths = self.files.steps(self.audio)
        yield Rows(len(matrix), {at: taken(column, self.owners()) for at, column in columns.items()}, matrix)

    def locate(self, row: int) -> str:
        return self.locate_sequence(int(np.searchsorted(np.cumsum(self.lengths), row, "right")))

    def locate_sequence(self, sequence: int) -> str:
        return str(self.files.folder / self.files.names[sequence])


class SoundFolderReader(_SoundReader):
    """In sorted order, with each file's subfolder as its label. It also takes the path of a single file."""

    names = ("label", "path")
    labels = textual = (0,)
    ids = (1,)

    def __init__(self, path: Path, request: Request) -> None:
        folder, names = (path, sound_files(path)) if path.is_dir() else (path.parent, [path.name])
        self.splits = split_folders(path)
        super().__init__(SoundFiles(str(path), folder, names), request)

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        names = list(self.files.names)
        return {0: Words.of(class_folders(names, bool(self.splits))), 1: Words(names, np.arange(len(names)))}


class ListedSoundReader(_SoundReader):
    def __init__(self, table: FileTable, request: Request) -> None:
        self._table = table
        table.lend_header(self)
        super().__init__(SoundFiles(table.reader.name, table.folder, table.names), request)

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        return self._table.columns(self, wanted, text)

    def locate_sequence(self, sequence: int) -> str:
        return f"{self._table.reader.locate(sequence)} ({self.files.names[sequence]})"
