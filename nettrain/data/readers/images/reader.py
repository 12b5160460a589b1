"""The reader of image files."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from nettrain.data.readers.files.listed import Listing
from nettrain.data.readers.images.decoding import ImageFiles
from nettrain.data.readers.rows import Column, Reader, Request, Rows, SparseColumn, Words


class ImageReader(Reader):
    """Its matrix is the files' pixels. The columns beside it are small, and are read in one piece."""

    shape: tuple[int, ...]

    def __init__(self, listing: Listing, request: Request) -> None:
        super().__init__(listing.files.place, request)
        listing.lend_header(self)
        self.listing, self.files = listing, ImageFiles(listing.files)
        self._frame = self.files.frame(request)
        self.shape, self.deep = self._frame.shape, self._frame.deep

    def listed_files(self) -> list[Path]:
        return list(map(Path, self.listing.files.paths())) if self.lists_files else []

    def locate(self, row: int) -> str:
        return self.listing.locate(row)

    def load_bytes(self) -> int:
        return (8 if self.deep else 2) * len(self.listing.files) * math.prod(self.shape)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        columns, first = self.listing.columns(self, wanted, text), 0
        for matrix in [self.files.matrix(self._frame)] if whole else self.files.chunks(self._frame):
            rows = slice(first, first + len(matrix))
            own = columns if whole else {at: _part(column, rows) for at, column in columns.items()}
            yield Rows(len(matrix), own, matrix, first)
            first += len(matrix)


def _part(column: Column, rows: slice) -> Column:
    if isinstance(column, Words):
        return column.part(np.arange(rows.start, rows.stop))
    return (column.dense() if isinstance(column, SparseColumn) else column)[rows]
