"""A folder of images, in sorted order. The subfolder that holds an image is its label."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nettrain.data.readers.images.listing import image_files, split_folders, top_folder
from nettrain.data.readers.images.pixels import (
    MODES,
    byte_pixels,
    deep_pixels,
    is_deep,
    open_image,
    upright_size,
)
from nettrain.data.readers.rows import Array, Column, Reader, Request, Rows, Words, chunk_rows
from nettrain.data.settings import MAX_FEATURES
from nettrain.errors import DataError
from nettrain.notes import warn


@dataclass
class _Headers:
    """What the files say of themselves before any is decoded."""

    sizes: dict[tuple[int, int], str]  # each with the first file that has it
    channels: int = 1
    deep: bool = False


class ImageReader(Reader):
    names = ("label", "path")
    labels = (0,)
    ids = (1,)
    shape: tuple[int, ...]

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.folder = path if path.is_dir() else path.parent
        self.files = image_files(path, request.revision) if path.is_dir() else [path.name]
        if request.revision > 1:
            self.textual = self.labels
            self.splits = split_folders(path)
        elif split_folders(path):
            warn(f"{path}: its subfolders look like splits, but this model takes them for classes.")
        self.shape = request.shape if request.shape and len(request.shape) == 3 else self._common_shape()
        if self.shape[2] not in MODES:
            raise DataError(f"{path}: images have 1 to 4 channels, not {self.shape[2]}. Change `data.shape`.")
        self.deep = request.deep if request.fitted else self._headers.deep
        self._doubts: dict[str, list[str]] = {}

    def load_bytes(self) -> int:
        return (8 if self.deep else 2) * len(self.files) * math.prod(self.shape)

    def locate(self, row: int) -> str:
        return str(self.folder / self.files[row])

    @cached_property
    def _headers(self) -> _Headers:
        found = _Headers({})
        for name in self.files:
            with open_image(self.folder / name) as image:
                found.sizes.setdefault(upright_size(image), name)
                found.channels = found.channels if image.getbands()[0] in ("1", "L", "I", "F") else 3
                found.deep |= is_deep(image)
        return found

    def _common_shape(self) -> tuple[int, int, int]:
        sizes, channels = list(self._headers.sizes.items()), self._headers.channels
        if len(sizes) > 1:
            found = " and ".join(f"{name} is {height} × {width}" for (height, width), name in sizes[:2])
            raise DataError(
                f"{self.name}: the images differ in size: {found}. "
                f"Set `data.shape`, such as [64, 64, {channels}], to bring them all to one."
            )
        height, width = sizes[0][0]
        if (size := height * width * channels) > MAX_FEATURES:
            raise DataError(
                f"{self.name}: each image makes {size:,} input features; the limit is {MAX_FEATURES:,}. "
                f"Set a smaller `data.shape`, such as [64, 64, {channels}]."
            )
        return height, width, channels

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        width = math.prod(self.shape)
        size = len(self.files) if whole else chunk_rows(width // 8)
        self._doubts.clear()
        for first in range(0, len(self.files), size):
            files = self.files[first : first + size]
            matrix = np.empty((len(files), width), np.float32 if self.deep else np.uint8)
            for row, name in enumerate(files):
                matrix[row] = self._pixels(name).ravel()
            labels = Words.of(top_folder(name.partition("/")[2] if self.splits else name) for name in files)
            columns: dict[int, Column] = {0: labels, 1: Words(files, np.arange(len(files)))}
            yield Rows(len(files), columns, matrix, first)
        for doubt, names in self._doubts.items():
            warn(f"{self.name}: {len(names):,} image(s) such as {names[0]} {doubt}.")

    def _pixels(self, name: str) -> Array:
        with open_image(self.folder / name) as image:
            if image.format in ("GIF", "TIFF", "WEBP") and getattr(image, "is_animated", False):
                self._doubts.setdefault("have several frames, of which the first is read", []).append(name)
            if self.deep:
                return deep_pixels(image, self.folder / name, self.shape)
            if is_deep(image):
                self._doubts.setdefault("are cut to the 8 bits that the model learnt from", []).append(name)
            return byte_pixels(image, self.shape)
