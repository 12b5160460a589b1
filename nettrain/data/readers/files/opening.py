"""Opening a file, packed or not, with each way that can fail turned into a message."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from nettrain.data.readers.files.packing import unpacked
from nettrain.errors import DataError

MAX_LINE = 100_000_000  # characters
ENCODING_ADVICE = "save it as UTF-8, or set `data.encoding` (such as cp1252 or utf-16)"


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is not a regular file. Save the data to a file, and give that.")
        with path.open("rb") as stored, unpacked(stored, path) as file:
            yield file
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}. Check the path.") from None


def read_lines(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """Each line with its ending, and without a byte order mark."""
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, encoding or "utf-8", newline="") as text:
            for number, line in _numbered_lines(text):
                if len(line) > MAX_LINE:
                    raise DataError(
                        f"{path}:{number}: this line is too long; the limit is {MAX_LINE:,} characters. "
                        "Give each row a line of its own, or shorten its cells."
                    )
                yield line.lstrip("\ufeff") if number == 1 else line
    except UnicodeError:
        place = _first_undecodable(path, encoding)
        raise DataError(f"{place} is not {encoding or 'UTF-8'} text: {ENCODING_ADVICE}.") from None


def _numbered_lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    return enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1)


def _first_undecodable(path: Path, encoding: str | None) -> str:
    with (
        suppress(UnicodeError),
        open_bytes(path) as file,
        io.TextIOWrapper(file, encoding or "utf-8", errors="replace") as text,
    ):
        for number, line in _numbered_lines(text):
            if (at := line.find("\ufffd")) >= 0:
                return f"{path}:{number}: {line[max(at - 20, 0) : at + 20].strip()!r}"
    return str(path)
