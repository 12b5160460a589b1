"""Opening a file, gzipped or not, with each way that can fail turned into a message."""

import gzip
import io
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from nettrain.errors import DataError

FORMATS = (
    "nettrain reads CSV, TSV and space-aligned text, Parquet, NPY, IDX, LIBSVM and ARFF, "
    "gzipped or not, and folders of PNG or JPEG images."
)
ENCODING_ADVICE = "save it as UTF-8, or set `data.encoding` (such as cp1252 or utf-16)"


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is not a regular file. Save the data to a file, and give that.")
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path}: the gzip file is cut off or damaged ({error}). Fetch it again.") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}. Check the path.") from None


def read_lines(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """Each line with its ending, and without a byte order mark."""
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, encoding or "utf-8", newline="") as text:
            if first := text.readline():
                yield first.lstrip("\ufeff")
            yield from text
    except UnicodeError:
        place = _first_undecodable(path, encoding)
        raise DataError(f"{place} is not {encoding or 'UTF-8'} text: {ENCODING_ADVICE}.") from None


def _first_undecodable(path: Path, encoding: str | None) -> str:
    with (
        suppress(UnicodeError),
        open_bytes(path) as file,
        io.TextIOWrapper(file, encoding or "utf-8", errors="replace") as text,
    ):
        for number, line in enumerate(text, 1):
            if (at := line.find("\ufffd")) >= 0:
                return f"{path}:{number}: {line[max(at - 20, 0) : at + 20].strip()!r}"
    return str(path)
