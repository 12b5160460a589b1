"""Many image files as one matrix of pixels. What was slow to come by is kept for the next command."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import PIL
from PIL import Image

from nettrain.data.disk.cache import digest
from nettrain.data.disk.media import File, MediaFiles
from nettrain.data.inputs.settings import MAX_FEATURES
from nettrain.data.readers.images.pixels import (
    byte_pixels,
    deep_pixels,
    is_deep,
    open_image,
    upright_size,
)
from nettrain.data.readers.images.resizing import MODES, Frame
from nettrain.data.readers.images.workers import map_over_cores
from nettrain.data.readers.rows import Array, Request, chunk_rows
from nettrain.data.source import Resize
from nettrain.errors import DataError
from nettrain.notes import warn

BLOCK_BYTES = 128 << 20  # of pixels that are decoded at once
SMALL_PIXELS, MOST_GUESSED_BYTES = 64 * 64, 256 << 20
DOUBTS = (
    "have several frames, of which the first is read",
    "are cut to the 8 bits that the model learnt from",
)

Header = tuple[int, int, bool, bool]  # one file's items of Headers
Decoded = tuple[Array, tuple[bool, bool], Header]  # flat pixels, and whether each of DOUBTS holds


@dataclass(frozen=True)
class Headers:
    """What the files say of themselves before any is decoded, with an item for each."""

    sizes: Array  # height and width
    coloured: Array
    deep: Array


class ImageFiles:
    def __init__(self, files: MediaFiles) -> None:
        self.files, self.place, self.names = files, files.place, files.names

    @cached_property
    def headers(self) -> Headers:
        def read() -> list[Array]:
            if frame := self._likely_frame():
                return self._whole(frame)[2:]
            return [np.array(map_over_cores(_header, self._part(0, len(self.names))), np.int64)]

        (table,) = self.files.cached(f"headers-{PIL.__version__}", read)
        return Headers(table[:, :2], table[:, 2] > 0, table[:, 3] > 0)

    def frame(self, request: Request) -> Frame:
        shape = request.shape if request.shape and len(request.shape) == 3 else self._common_shape()
        if shape[2] not in MODES:
            raise DataError(
                f"{self.place}: images have 1 to 4 channels, not {shape[2]}. Change `data.shape`."
            )
        deep = request.deep if request.fitted else bool(self.headers.deep.any())
        return Frame(shape, request.reading.resize or Resize(), deep, drafts=request.rules.drafts)

    def matrix(self, frame: Frame) -> Array:
        matrix, doubts, _ = self._whole(frame)
        self._warn(doubts)
        return matrix

    def chunks(self, frame: Frame) -> Iterator[Array]:
        """The matrix a few rows at a time, in memory that does not grow with the number of files."""
        size, rows, doubts = chunk_rows(math.prod(frame.shape) // 8), [], []
        for pixels, own, _ in self._decoded(frame):
            rows.append(pixels)
            doubts.append(own)
            if len(rows) == size or len(doubts) == len(self.names):
                yield np.stack(rows, dtype=frame.dtype)
                rows = []
        self._warn(np.array(doubts))

    def _likely_frame(self) -> Frame | None:
        """Guesses the frame from the first image, if that is small.

        Opening such a file takes longer than decoding it, so the pixels are made with the headers, in case
        they are the ones that will be wanted.
        """
        height, width, coloured, deep = _header(self.files[0])
        shape = height, width, 3 if coloured else 1
        is_cheap = height * width <= SMALL_PIXELS and len(self.names) * math.prod(shape) <= MOST_GUESSED_BYTES
        return Frame(shape, Resize(), deep=False, drafts=True) if is_cheap and not deep else None

    def _whole(self, frame: Frame) -> list[Array]:
        """Each part of Decoded, with a row for each file."""

        def decode() -> list[Array]:
            count = len(self.names)
            matrix = np.empty((count, math.prod(frame.shape)), frame.dtype)
            doubts, headers = np.zeros((count, len(DOUBTS)), bool), np.zeros((count, 4), np.int64)
            for row, decoded in enumerate(self._decoded(frame)):
                matrix[row], doubts[row], headers[row] = decoded
            return [matrix, doubts, headers]

        return self.files.cached(f"images-{digest(frame, PIL.__version__)}", decode)

    def _decoded(self, frame: Frame) -> Iterator[Decoded]:
        size = max(BLOCK_BYTES // (math.prod(frame.shape) * frame.dtype.itemsize), 1)
        for first in range(0, len(self.names), size):
            yield from map_over_cores(partial(_pixels, frame), self._part(first, size))

    def _part(self, first: int, size: int) -> list[File]:
        return [self.files[row] for row in range(first, min(first + size, len(self.names)))]

    def _warn(self, doubts: Array) -> None:
        for doubt, rows in zip(DOUBTS, doubts.T, strict=True):
            if rows.any():
                warn(f"{self.place}: {rows.sum():,} image(s) such as {self.names[rows.argmax()]} {doubt}.")

    def _common_shape(self) -> tuple[int, int, int]:
        sizes, channels = self.headers.sizes, 3 if self.headers.coloured.any() else 1
        if (odd := (sizes != sizes[0]).any(axis=1)).any():
            rows = (0, int(odd.argmax()))
            found = " and ".join(f"{self.names[row]} is {sizes[row, 0]} × {sizes[row, 1]}" for row in rows)
            raise DataError(
                f"{self.place}: the images differ in size: {found}. "
                f"Set `data.shape`, such as [64, 64, {channels}], to bring them all to one."
            )
        height, width = sizes[0].tolist()
        if (size := height * width * channels) > MAX_FEATURES:
            raise DataError(
                f"{self.place}: each image makes {size:,} input features; the limit is {MAX_FEATURES:,}. "
                f"Set a smaller `data.shape`, such as [64, 64, {channels}]."
            )
        return height, width, channels


def _header(file: File) -> Header:
    with open_image(file) as image:
        return _header_of(image)


def _header_of(image: Image.Image) -> Header:
    return *upright_size(image), image.getbands()[0] not in ("1", "L", "I", "F"), is_deep(image)


def _pixels(frame: Frame, file: File) -> Decoded:
    with open_image(file) as image:
        animated = image.format in ("GIF", "TIFF", "WEBP") and getattr(image, "is_animated", False)
        doubts, header = (bool(animated), not frame.deep and is_deep(image)), _header_of(image)
        pixels = deep_pixels(image, file, frame) if frame.deep else byte_pixels(image, frame)
        return pixels.ravel(), doubts, header
