"""NPY and IDX files, and NumPy arrays in memory: inputs in one array, labels in another."""

import copy
import io
import math
import re
import struct
import tokenize
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from nettrain.data.inputs.settings import MAX_FEATURES
from nettrain.data.readers import axes
from nettrain.data.readers.files.opening import open_bytes
from nettrain.data.readers.files.packing import is_packed
from nettrain.data.readers.rows import Array, Column, Reader, Request, Rows, Words, chunk_rows
from nettrain.errors import DataError
from nettrain.notes import warn

NPY_MAGIC = re.compile(rb"\x93NUMPY")
IDX_MAGIC = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_DEFLATE_RATIO = 1032  # the most that gzip can shrink anything
_MAX_HEADER = 1_000_000  # bytes, which hold some 40,000 fields
_PIECE = 1 << 18  # Larger ones would each be unzipped into fresh memory, which is slower.


@dataclass(frozen=True)
class StoredArray:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Callable[[int], Iterator[Array]]  # so many rows at a time
    mapped: Callable[[], Array] | None = None  # where the file holds its rows one after another, as they are

    @property
    def width(self) -> int:
        return len(self.dtype.names) if self.dtype.names else math.prod(self.shape[1:])


def open_array(data: Path | Array) -> StoredArray:
    array = _open_file(data) if isinstance(data, Path) else _in_memory("the array", np.asarray(data))
    if not array.shape or min(array.shape) <= 0:
        raise DataError(f"{array.name} has no rows: its shape is {array.shape}. Give at least one row.")
    fields = [array.dtype[name] for name in array.dtype.names or ()] if len(array.shape) == 1 else []
    if any(dtype.kind not in "biufUSO" or not dtype.itemsize for dtype in fields or [array.dtype]):
        raise DataError(f"{array.name} holds values of type {array.dtype}. Give numbers or text.")
    if array.width > MAX_FEATURES:
        raise DataError(f"{array.name} has {array.width:,} values a row; the limit is {MAX_FEATURES:,}.")
    return array


def _in_memory(name: str, array: Array) -> StoredArray:
    def pieces(size: int) -> Iterator[Array]:
        return (array[start : start + size] for start in range(0, len(array), size))

    return StoredArray(name, array.shape, array.dtype, pieces)


def _open_file(path: Path) -> StoredArray:
    with open_bytes(path) as file:
        header = io.BytesIO(file.read(_MAX_HEADER + 12))
    shape, by_column, dtype = _read_header(path, header)
    offset, packed = header.tell(), is_packed(path)
    promised, size = math.prod(shape) * dtype.itemsize, path.stat().st_size
    held = _most_unpacked(path, size) if packed else size - offset
    extent = " × ".join(f"{length:,}" for length in shape)
    fault = f"{path}: the header promises {extent} values, or {promised:,} bytes, but"
    advice = "It is cut off or damaged: fetch or save it again."
    if promised > held:
        raise DataError(f"{fault} the file can hold only {held:,}. {advice}")

    def pieces(size: int) -> Iterator[Array]:
        with open_bytes(path) as file:
            file.read(offset)
            step = shape[0] if by_column else size
            for start in range(0, shape[0], step):
                part = (min(step, shape[0] - start), *shape[1:])
                payload = _read_up_to(file, wanted := math.prod(part) * dtype.itemsize)
                if len(payload) < wanted:
                    found = start * promised // shape[0] + len(payload)
                    raise DataError(f"{fault} the file holds only {found:,}. {advice}")
                array = np.frombuffer(payload, dtype).reshape(part, order="F" if by_column else "C")
                yield from _in_memory("", array).pieces(size)
            if file.read(1):  # which also makes a packed file check its checksum
                raise DataError(f"{fault} the file holds more. Save one array to a file.")

    plain = promised == held and not by_column and not packed
    mapped = partial(np.memmap, path, dtype, "r", offset, shape) if plain else None
    return StoredArray(str(path), shape, dtype, pieces, mapped)


def _most_unpacked(path: Path, size: int) -> float:
    """Only gzip has a bound that is of any use."""
    with path.open("rb") as file:
        return size * _DEFLATE_RATIO if file.read(2) == b"\x1f\x8b" else math.inf


def _read_up_to(file: BinaryIO, size: int) -> bytearray:
    """Grows with what is really there, so that a header that lies costs no memory."""
    payload = bytearray()
    while piece := file.read(min(size - len(payload), _PIECE)):
        payload += piece
    return payload


def _read_header(path: Path, file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    start = file.read(4)
    try:
        if IDX_MAGIC.match(start):
            return (
                struct.unpack(f">{start[3]}I", file.read(4 * start[3])),
                False,
                np.dtype(_IDX_TYPES[start[2]]),
            )
        file.seek(0)
        shape, by_column, dtype = _read_npy_header(path, file)
    except (ValueError, TypeError, SyntaxError, struct.error, tokenize.TokenError):
        raise DataError(f"{path} has no valid IDX or NPY header. Check the path, or save it again.") from None
    if dtype.hasobject:
        raise DataError(
            f"{path} holds pickled Python objects, which are never loaded. "
            "Save it with a plain type, as in array.astype(float) or array.astype(str)."
        )
    return shape, by_column, dtype


def _read_npy_header(path: Path, file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """NumPy has no public reader of version 3, which is version 2 in UTF-8."""
    version = npy.read_magic(file)
    if (length := int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")) > _MAX_HEADER:
        raise DataError(
            f"{path} has a header of {length:,} bytes; the limit is {_MAX_HEADER:,}. "
            "Save it as a plain matrix, or as Parquet."
        )
    if len(text := file.read(length)) < length:
        raise ValueError("cut off")
    if version == (3, 0):
        text = text.decode().encode("latin-1", "backslashreplace")
    return npy.read_array_header_2_0(io.BytesIO(struct.pack("<I", len(text)) + text), len(text))


class ArrayReader(Reader):
    def __init__(self, inputs: StoredArray, labels: StoredArray | None, request: Request) -> None:
        super().__init__(inputs.name, request)
        if labels and labels.shape[0] != inputs.shape[0]:
            raise DataError(
                f"{inputs.name} has {inputs.shape[0]:,} rows, but {labels.name} has "
                f"{labels.shape[0]:,} labels. "
                "Give the labels that belong to these inputs."
            )
        self.masks = labels if self.reading.masks else None
        if self.masks:  # They are read on their own, and one column stands for them.
            labels = _in_memory(self.masks.name, np.arange(inputs.shape[0]))
        self.inputs, self.label_array, self._channels_first = inputs, labels, False
        if inputs.dtype.kind not in "biuf" or (request.as_table and len(inputs.shape) <= 2):
            self.named = inputs.dtype.names is not None
            self.names = inputs.dtype.names or ("",) * inputs.width
        else:
            self.shape, self._channels_first = _row_shape(inputs, request)
            self.deep = inputs.dtype.kind == "u" and inputs.dtype.itemsize == 2
        if labels:
            self.labels_name = labels.name
            self.labels = tuple(range(len(self.names), len(self.names) + labels.width))
            numbered = tuple(f"label_{number + 1}" for number in range(labels.width))
            self.names += ("label",) if labels.width == 1 else numbered

    def load_bytes(self) -> int:
        dtype = self.inputs.dtype  # Bytes stay bytes. All else is also held as float32, and perhaps rounded.
        return math.prod(self.inputs.shape) * (
            dtype.itemsize + (1 if self.shape and dtype == np.uint8 else 6)
        )

    def in_place(self, wanted: Collection[int]) -> Rows | None:
        """All the rows, with their matrix mapped from its file, if that is possible."""
        if self.shape is None or self.inputs.mapped is None or self._channels_first:
            return None
        reader = copy.copy(self)
        reader.inputs = _in_memory(self.name, self.inputs.mapped())
        (rows,) = reader.chunks(wanted, (), whole=True)
        return rows

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        size = self.inputs.shape[0] if whole else chunk_rows(self.inputs.width)
        arrays = [self.inputs, *filter(None, [self.label_array])]
        for number, parts in enumerate(zip(*(array.pieces(size) for array in arrays), strict=True)):
            count = len(parts[0])
            matrix = self._matrix(parts[0]) if self.shape else None
            cells = [column for part in parts[bool(self.shape) :] for column in _columns(part)]
            yield Rows(count, {at: column_of(cells[at]) for at in wanted}, matrix, number * size)

    def _matrix(self, part: Array) -> Array:
        if self.shape and self._channels_first:
            part = part.reshape(len(part), self.shape[2], -1).transpose(0, 2, 1)
        return part.reshape(len(part), -1)


def _row_shape(inputs: StoredArray, request: Request) -> tuple[tuple[int, ...], bool]:
    """Returns a row's shape, and whether its channels come first.

    A row of the wrong size is for the caller to report.
    """
    row, image = inputs.shape[1:], request.shape
    if not image:
        return (axes.plain_shape(row), False) if request.fitted else axes.own_shape(inputs.name, row)
    if inputs.width != math.prod(image) or len(row) < 2:
        return axes.plain_shape(row), False
    channels_first = axes.arrangement(row, image)
    if channels_first and not request.rules.moves_channels:
        warn(
            f"{inputs.name} has its channels first. This model's release did not move them last, so they "
            "stay where they are. That suits it only if its training array lay the same way."
        )
        return image, False
    if channels_first is None and not request.fitted:
        raise axes.misfit(inputs.name, row, image)
    return (axes.plain_shape(row), False) if channels_first is None else (image, channels_first)


def _columns(array: Array) -> list[Array]:
    if array.dtype.names:
        return [array[name] for name in array.dtype.names]
    return list(array.reshape(len(array), -1).T)


def column_of(cells: Array) -> Column:
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind == "S":
        return Words.of(cell.decode(errors="replace") for cell in cells.tolist())
    return Words.of("" if cell is None or cell != cell else str(cell) for cell in cells.tolist())
