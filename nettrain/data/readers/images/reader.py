"""Readers of image files. In a folder, the subfolder that holds an image is its label."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from nettrain.data.readers.files.listed import FileTable
from nettrain.data.readers.images.decoding import ImageFiles
from nettrain.data.readers.images.listing import class_folders, image_files, split_folders
from nettrain.data.readers.rows import Column, Reader, Request, Rows, SparseColumn, Words
from nettrain.notes import warn


class ImageReader(Reader):
    """Its matrix is the files' pixels. The columns beside it are small, and are read in one piece."""

    shape: tuple[int, ...]

    def __init__(self, files: ImageFiles, request: Request) -> None:
        super().__init__(files.place, request)
        self.files, self._frame = files, files.frame(request)
        self.shape, self.deep = self._frame.shape, self._frame.deep

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        raise NotImplementedError

    def load_bytes(self) -> int:
        return (8 if self.deep else 2) * len(self.files.names) * math.prod(self.shape)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        columns, first = self.columns(wanted, text), 0
        for matrix in [self.files.matrix(self._frame)] if whole else self.files.chunks(self._frame):
            rows = slice(first, first + len(matrix))
            own = columns if whole else {at: _part(column, rows) for at, column in columns.items()}
            yield Rows(len(matrix), own, matrix, first)
            first += len(matrix)


def _part(column: Column, rows: slice) -> Column:
    if isinstance(column, Words):
        used, codes = np.unique(column.codes[rows], return_inverse=True)
        return Words([column.values[code] for code in used], codes)
    return (column.dense() if isinstance(column, SparseColumn) else column)[rows]


class FolderReader(ImageReader):
    """In sorted order. It also takes the path of a single image."""

    names = ("label", "path")
    labels = (0,)
    ids = (1,)

    def __init__(self, path: Path, request: Request) -> None:
        self._names = image_files(path, request.revision) if path.is_dir() else [path.name]
        if request.revision > 1:
            self.textual = self.labels
            self.splits = split_folders(path)
        elif split_folders(path):
            warn(f"{path}: its subfolders look like splits, but this model takes them for classes.")
        super().__init__(ImageFiles(str(path), path if path.is_dir() else path.parent, self._names), request)

    def locate(self, row: int) -> str:
        return str(self.files.folder / self._names[row])

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        labels = class_folders(self._names, bool(self.splits))
        return {0: Words.of(labels), 1: Words(self._names, np.arange(len(self._names)))}


class ListedImageReader(ImageReader):
    def __init__(self, table: FileTable, request: Request) -> None:
        self._table = table
        table.lend_header(self)
        super().__init__(ImageFiles(table.reader.name, table.folder, table.names), request)

    def listed_files(self) -> list[Path]:
        return self.files.paths()

    def locate(self, row: int) -> str:
        return self._table.reader.locate(row)

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        return self._table.columns(self, wanted, text)
