"""The masks of a reader's pictures: files in a column or a folder, or an array."""

import os
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import PIL

from nettrain.data.disk.cache import digest
from nettrain.data.disk.media import MediaFiles
from nettrain.data.readers.arrays import ArrayReader, StoredArray
from nettrain.data.readers.files.listed import FileTable
from nettrain.data.readers.files.pairing import folder_for, from_common_folder, masks_named
from nettrain.data.readers.images.mask_pixels import ABSENT, coded, decoded_mask, text_of_value, whole_numbers
from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.readers.images.workers import map_over_cores
from nettrain.data.readers.media import filled_listing
from nettrain.data.readers.rows import Array, Reader
from nettrain.data.source import Files, MaskFiles
from nettrain.errors import DataError
from nettrain.examples import IGNORED_PIXEL
from nettrain.notes import note


@dataclass(frozen=True)
class MaskSet:
    """The masks of a file's rows. Each mask has its own codes, since only all together show the classes."""

    size: tuple[int, ...]  # height and width
    names: list[str]  # "" for a picture without a mask
    codes: Array  # rows × pixels. Around a picture that was padded they are IGNORED_PIXEL.
    tables: Array  # rows × codes × 2: a code's value, and its place in the file's palette
    folder: str = ""  # in which the names lie
    pictures: str | None = None  # the pictures' folder from that of the masks, if those were found by name
    label_map: dict[str, str] = field(default_factory=dict)

    def followed_by(self, other: "MaskSet") -> "MaskSet":
        codes, tables = np.concatenate([self.codes, other.codes]), np.concatenate([self.tables, other.tables])
        return replace(self, names=self.names + other.names, codes=codes, tables=tables)

    def values(self, row: int | slice = slice(None)) -> list[tuple[str, str | None]]:
        """Each value that those masks hold, with its place in a palette. One mask's go by its codes."""
        pairs = dict.fromkeys(map(tuple, self.tables[row][self.tables[row][..., 0] != ABSENT].tolist()))
        return [(text_of_value(value), None if place == ABSENT else str(place)) for value, place in pairs]

    def palette(self) -> dict[str, str]:
        """Each place's colour, if the masks share a palette of colours. Its places are then the values."""
        values = self.values()
        pairs = {(place, colour) for colour, place in values if place is not None}
        palette, colours = dict(sorted(pairs)), {colour for colour, _ in values if not colour.isdigit()}
        is_shared = len(pairs) == len(palette) == len(set(palette.values()))
        return palette if is_shared and colours and colours <= set(palette.values()) else {}

    def locate(self, row: int) -> str:
        return os.path.join(self.folder, self.names[row])


def read_masks(reader: Reader, trained_on: str | None) -> MaskSet:
    """`trained_on` is what `pictures` was for a model's training rows."""
    if isinstance(reader, ArrayReader) and reader.masks and len(shape := reader.shape or ()) == 3:
        return _of_array(reader.masks, shape[:2])
    keys = reader.reading.masks
    if isinstance(reader, ImageReader) and isinstance(keys, MaskFiles):
        if reader.frame.resize.fit == "crop":
            raise DataError(
                f"{reader.name}: `data.resize: crop` would leave the pictures' edges without an answer. With "
                "masks, give it stretch or pad."
            )
        if keys.column is not None and isinstance(reader.listing, FileTable):
            return _in_column(reader, reader.listing, keys)
        if keys.folder:
            return _in_folder(reader, keys.folder, trained_on)
    raise DataError(
        f"{reader.name}: its masks cannot be found. For image files, set `data.masks.folder`, or in a table "
        "`data.files` and `data.masks` to their columns. For an array of images, give an array of masks as "
        "its labels, and `data.masks: true`."
    )


def _of_array(masks: StoredArray, size: tuple[int, ...]) -> MaskSet:
    if tuple(side for side in masks.shape[1:] if side > 1) != tuple(side for side in size if side > 1):
        raise DataError(
            f"{masks.name} has masks of {' × '.join(map(str, masks.shape[1:] or [1]))}, but the pictures "
            f"have {size[0]:,} × {size[1]:,} pixels. Give one class for each pixel."
        )
    names = [f"{masks.name}, row {row + 1}" for row in range(masks.shape[0])]
    pairs = zip(masks.pieces(1), names, strict=True)
    codes, tables = zip(
        *(coded(whole_numbers(each.ravel(), name), name) for each, name in pairs), strict=True
    )
    return MaskSet(size, names, np.stack(codes), np.stack(tables))


def _in_column(reader: ImageReader, pictures: FileTable, keys: MaskFiles) -> MaskSet:
    assert keys.column is not None
    own = Files(keys.column, str(keys.folder) if keys.folder else None)
    listing, filled = filled_listing(pictures.data, pictures.reader, own, reader.is_fitted)
    if listing is None:
        raise DataError(f"{reader.name}: the column {keys.column!r} names no mask. Fill it in.")
    return _decoded(reader, listing.files, filled)


def _in_folder(reader: ImageReader, folder: Path, trained_on: str | None) -> MaskSet:
    files = reader.listing.files
    if files.in_memory:
        raise DataError(f"{reader.name}: pictures that are not files have no names to find their masks by.")
    home, names = Path(os.path.realpath(files.folder)), list(files.names)
    if reader.lists_files:
        home, names = from_common_folder([home / name for name in names])
    if trained_on is not None:
        folder = folder_for(home, names, folder, Path(os.path.normpath(folder / trained_on)))
    if not any(found := masks_named(names, folder)):
        raise DataError(
            f"{folder} has no mask for any picture of {reader.name}, such as {names[0]}. Give each mask its "
            "picture's name, or set `data.masks.folder` to another folder."
        )
    masks = MediaFiles(f"{folder} for {reader.name}", folder, list(filter(None, found)))
    own = _decoded(reader, masks, np.array(list(map(bool, found))))
    return replace(own, pictures=os.path.relpath(home, folder))


def _decoded(reader: ImageReader, masks: MediaFiles, filled: Array) -> MaskSet:
    """`masks` are those of the rows that are `filled`."""
    pictures, frame, rows = reader.listing.files, reader.frame, np.flatnonzero(filled).tolist()
    if both := set(map(os.path.realpath, masks.paths())) & set(map(os.path.realpath, pictures.paths())):
        raise DataError(
            f"{min(both)} is both a mask and one of the pictures of {reader.name}. Keep the two in folders "
            "of their own, or list them in two columns of a table."
        )
    sizes = reader.files.headers.sizes[rows]

    def decode() -> list[Array]:
        pairs = [(masks[at], pictures[row], tuple(sizes[at].tolist())) for at, row in enumerate(rows)]
        return list(map(np.stack, zip(*map_over_cores(partial(decoded_mask, frame), pairs), strict=True)))

    own_codes, own_tables, rounded = masks.cached(
        f"masks-{digest(frame, sizes.tobytes(), PIL.__version__)}", decode
    )
    if rounded.any():
        note(
            f"{rounded.sum():,} mask(s) such as {masks[int(rounded.argmax())]} are black and white with "
            "greys at the edges. Each pixel is taken as the nearer of 0 and 255."
        )
    codes = np.full((len(filled), own_codes.shape[1]), IGNORED_PIXEL, np.uint8)
    tables, names = (
        np.full((len(filled), *own_tables.shape[1:]), ABSENT, np.int32),
        np.full(len(filled), "", object),
    )
    codes[rows], tables[rows] = own_codes, own_tables
    names[rows] = [name or str(masks[at]) for at, name in enumerate(masks.names)]
    return MaskSet(frame.shape[:2], names.tolist(), codes, tables, str(masks.folder))
