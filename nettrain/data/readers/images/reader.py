"""The reader of image files."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from nettrain.data.columns.names import column_of
from nettrain.data.readers.files.listed import Listing
from nettrain.data.readers.images.decoding import ImageFiles
from nettrain.data.readers.rows import Column, Reader, Request, Rows, SparseColumn, Words
from nettrain.data.source import MaskFiles
from nettrain.errors import DataError

MASK = "mask"


class ImageReader(Reader):
    """Its matrix is the files' pixels. The columns beside it are small, and are read in one piece."""

    shape: tuple[int, ...]
    _for_masks: tuple[int, ...]

    def __init__(self, listing: Listing, request: Request) -> None:
        super().__init__(listing.files.place, request)
        listing.lend_header(self)
        self.listing, self.files = listing, ImageFiles(listing.files)
        self.frame = self.files.frame(request)
        self.shape, self.deep = self.frame.shape, self.frame.deep
        self.is_fitted, self._for_masks = request.fitted, ()
        if isinstance(masks := self.reading.masks, MaskFiles) and self.lists_files:
            self.labels = self._for_masks = self._mask_column(masks)

    def _mask_column(self, masks: MaskFiles) -> tuple[int, ...]:
        """Masks are read on their own, and one column stands for them. Pictures to predict may lack it."""
        if masks.column is None:
            self.names += () if MASK in self.names else (MASK,)
            return (self.names.index(MASK),)
        try:
            return (column_of(self, "masks", masks.column),)
        except DataError:
            if self.is_fitted:
                return ()
            raise

    def listed_files(self) -> list[Path]:
        return list(map(Path, self.listing.files.paths())) if self.lists_files else []

    def locate(self, row: int) -> str:
        return self.listing.locate(row)

    def load_bytes(self) -> int:
        return (8 if self.deep else 2) * len(self.listing.files) * math.prod(self.shape)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        columns, first = self.listing.columns(self, {*wanted} - {*self._for_masks}, text), 0
        columns |= dict.fromkeys(self._for_masks, Words([""], np.zeros(len(self.listing.files), np.int32)))
        for matrix in [self.files.matrix(self.frame)] if whole else self.files.chunks(self.frame):
            rows = slice(first, first + len(matrix))
            own = columns if whole else {at: _part(column, rows) for at, column in columns.items()}
            yield Rows(len(matrix), own, matrix, first)
            first += len(matrix)


def _part(column: Column, rows: slice) -> Column:
    if isinstance(column, Words):
        return column.part(np.arange(rows.start, rows.stop))
    return (column.dense() if isinstance(column, SparseColumn) else column)[rows]
