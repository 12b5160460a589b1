"""Images and sounds that are given one by one: as paths, bytes, open files or PIL images."""

import io
import os
import sys
from typing import Any

from nettrain.data.source import FileList
from nettrain.errors import DataError
from nettrain.tasks.in_memory.arrays import is_path

PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
TIFF_MODES = ("I", "I;16B", "F", "CMYK")


def as_files(data: Any) -> FileList | None:
    """Returns `data` as a list of files, or None unless it is a file, a path or a list, array or Series of
    those."""
    if _is_content(data):
        return FileList([_content(data, 1)])
    if not (isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1) or not len(data):
        return None
    if not (is_path(first := next(iter(data))) or _is_content(first)):
        return None
    return FileList([_content(item, number) for number, item in enumerate(data, 1)])


def _is_content(item: Any) -> bool:
    return isinstance(item, bytes | bytearray | memoryview | io.IOBase) or _is_image(item)


def _is_image(item: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return bool(pillow and isinstance(item, pillow.Image))


def _content(item: Any, number: int) -> str | bytes:
    if is_path(item):
        return str(os.fspath(item))
    if not _is_content(item):
        raise DataError(f"Item {number} is a {type(item).__name__}. Give a path, bytes or a PIL image.")
    try:
        if _is_image(item):
            return _saved(item)
        return bytes(item.read() if isinstance(item, io.IOBase) else item)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(f"Cannot read item {number}: {error}") from None


def _saved(image: Any) -> bytes:
    """Encodes an image without loss, so that it is then read just as a file is."""
    from PIL import ImageOps

    upright, file = ImageOps.exif_transpose(image), io.BytesIO()
    if upright.mode in TIFF_MODES:
        upright.save(file, "TIFF", compression="raw")
    else:
        (upright if upright.mode in PNG_MODES else upright.convert("RGBA")).save(
            file, "PNG", compress_level=0
        )
    return file.getvalue()
