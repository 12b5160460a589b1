"""Compressed files, and zip archives of one file."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from nettrain.errors import DataError

PACKED_RATIO = 5  # a guess at how much packing shrinks a table, since few formats record it

_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "zip": re.compile(rb"PK\x03\x04|PK\x05\x06"),
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_MOST_LAYERS = 3  # as in a zip of a gzipped file. An archive can be made to hold itself.


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return _packing_of(file) is not None


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the operating system's own."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


@contextmanager
def unpacked(file: Any, path: Path) -> Iterator[BinaryIO]:
    """The content, which can only be read forwards. A workbook is a zip too, and stays one."""
    packings: list[str] = []
    try:
        with ExitStack() as stack:
            while len(packings) < _MOST_LAYERS and (packing := _packing_of(file)):
                packings.append(packing)
                if (inner := _opened(file, packing, path)) is None:
                    break
                file = stack.enter_context(io.BufferedReader(inner, 1 << 16))
            yield file
    except _DAMAGE as error:
        if not packings:
            raise
        raise DataError(
            f"{path}: the {packings[0]} file is cut off or damaged ({error}). Fetch it again."
        ) from None


def _packing_of(file: Any) -> str | None:
    start = file.peek(10)
    return next((name for name, magic in _MAGIC.items() if magic.match(start)), None)


def _opened(file: Any, packing: str, path: Path) -> Any:
    if packing == "zstd":
        import pyarrow as pa

        return pa.CompressedInputStream(file, "zstd")
    if packing == "zip":
        return _only_member(file, path) if file.seekable() else None
    return gzip.open(file) if packing == "gzip" else bz2.open(file) if packing == "bzip2" else lzma.open(file)


def _only_member(file: Any, path: Path) -> Any:
    archive = zipfile.ZipFile(file)
    # Some Windows tools write backslashes, and calamine ignores letter case.
    if _WORKBOOK_PARTS.intersection(name.replace("\\", "/").lower() for name in archive.namelist()):
        file.seek(0)
        return None
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not any(map(is_hidden, Path(name).parts))
    ]
    if len(names) != 1:
        listed = f" ({', '.join(names[:3])}{', …' if len(names) > 3 else ''})" if names else ""
        arrays = bool(names) and all(name.endswith(".npy") for name in names)
        raise DataError(
            f"{path} is {'an NPZ' if arrays else 'a zip'} archive of {len(names):,} files{listed}, and only "
            "one of a single file is read. Unzip it, and give the file or folder that holds the data."
        )
    try:
        return archive.open(names[0])
    except RuntimeError:
        raise DataError(
            f"{path} is a zip archive with a password, or with an unusual compression. Unzip it first."
        ) from None
