"""A folder of PNG or JPEG images, in sorted order. The subfolder that holds an image is its label."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from nettrain.data.readers.files import FORMATS
from nettrain.data.readers.rows import Array, Column, Reader, Request, Rows, Words, chunk_rows
from nettrain.data.settings import MAX_FEATURES
from nettrain.errors import DataError
from nettrain.notes import note

_SUFFIXES = (".png", ".jpg", ".jpeg")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)  # EXIF


class ImageReader(Reader):
    names = ("label", "path")
    labels = (0,)
    ids = (1,)
    shape: tuple[int, ...]

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.folder = path if path.is_dir() else path.parent
        self.files = _image_files(path) if path.is_dir() else [path.name]
        self.shape = request.shape if request.shape and len(request.shape) == 3 else self._common_shape()
        if self.shape[2] not in _MODES:
            raise DataError(f"{path}: images have 1 to 4 channels, not {self.shape[2]}. Change `data.shape`.")

    def load_bytes(self) -> int:
        return 2 * len(self.files) * self.shape[0] * self.shape[1] * self.shape[2]

    def locate(self, row: int) -> str:
        return str(self.folder / self.files[row])

    @contextmanager
    def _open(self, row: int) -> Iterator[Image.Image]:
        try:
            with Image.open(self.locate(row), formats=("PNG", "JPEG")) as image:
                yield image
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise DataError(
                f"{self.locate(row)} is not a whole PNG or JPEG image ({error}). Replace or remove it."
            ) from None

    def _common_shape(self) -> tuple[int, int, int]:
        sizes: dict[tuple[int, int], int] = {}
        channels = 1
        for row in range(len(self.files)):
            with self._open(row) as image:
                turned = "exif" in image.info and image.getexif().get(_ORIENTATION) in _QUARTER_TURNS
                sizes.setdefault(image.size if turned else image.size[::-1], row)
                channels = channels if image.getbands()[0] in ("1", "L", "I") else 3
            if len(sizes) > 1:
                found = " and ".join(f"{self.files[at]} is {h} × {w}" for (h, w), at in sizes.items())
                raise DataError(
                    f"{self.name}: the images differ in size: {found}. "
                    f"Set `data.shape`, such as [64, 64, {channels}], to bring them all to one."
                )
        height, width = next(iter(sizes))
        if (size := height * width * channels) > MAX_FEATURES:
            raise DataError(
                f"{self.name}: each image makes {size:,} input features; the limit is {MAX_FEATURES:,}. "
                f"Set a smaller `data.shape`, such as [64, 64, {channels}]."
            )
        return height, width, channels

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        width = self.shape[0] * self.shape[1] * self.shape[2]
        size = len(self.files) if whole else chunk_rows(width // 8)
        for first in range(0, len(self.files), size):
            files = self.files[first : first + size]
            matrix = np.empty((len(files), width), np.uint8)
            for row in range(len(files)):
                matrix[row] = self._pixels(first + row).ravel()
            labels = Words.of(name.partition("/")[0] if "/" in name else "" for name in files)
            columns: dict[int, Column] = {0: labels, 1: Words(files, np.arange(len(files)))}
            yield Rows(len(files), columns, matrix, first)

    def _pixels(self, row: int) -> Array:
        height, width, channels = self.shape
        with self._open(row) as stored:
            image = ImageOps.exif_transpose(stored) or stored
            if image.mode.startswith("I"):  # Pillow would clip 16-bit greys to 255.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data and channels in (1, 3):  # As a viewer shows it: on white.
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return np.asarray(
                image.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR)
            )


def _image_files(folder: Path) -> list[str]:
    """Paths relative to the folder. Hidden files are the operating system's, and pass without a note."""

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: cannot be read: {error.strerror}. Check its permissions.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        above = {os.path.realpath(path) for path in (here, *here.parents)}  # A link to one would never end.
        folders[:] = [
            name for name in folders if not _hidden(name) and os.path.realpath(here / name) not in above
        ]
        found += [(here / name).relative_to(folder).as_posix() for name in files if not _hidden(name)]
    images = sorted(name for name in found if name.lower().endswith(_SUFFIXES))
    if not images:
        raise DataError(f"{folder} is a folder with no PNG or JPEG images in it. {FORMATS}")
    if others := sorted(set(found) - set(images)):
        note(
            f"{folder}: {len(others):,} file(s) such as {others[0]} are not PNG or JPEG, and are passed over."
        )
    return images


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
