"""Puts a reader's chunks together again, each column in a file or buffer of its own."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np

from nettrain.data.readers.rows import Array, Column, Matrix, Reader, Rows, Words, no_rows
from nettrain.errors import DataError

MATRIX = -1  # stands among the columns' positions for the rows' matrix


@dataclass(frozen=True)
class Pile:
    """How to read what was written for one column. It is made of plain JSON values."""

    dtype: str
    row_shape: list[int]
    words: list[str] | None  # what its numbers stand for


@dataclass(frozen=True)
class Joined:
    count: int
    piles: dict[int, Pile]

    def rows(self, array_of: Callable[[int, str, tuple[int, ...]], Array]) -> Rows:
        """`array_of` is given a position, a type and a shape."""
        arrays = {
            at: array_of(at, pile.dtype, (self.count, *pile.row_shape)) for at, pile in self.piles.items()
        }
        matrix = arrays.pop(MATRIX, None)
        columns: dict[int, Column] = {
            at: array if (words := self.piles[at].words) is None else Words(words, array)
            for at, array in arrays.items()
        }
        return Rows(self.count, columns, matrix)


def join(
    reader: Reader, wanted: Collection[int], text: Collection[int], open_pile: Callable[[int], IO[bytes]]
) -> Joined:
    """A column that has words in only some chunks is read again as text, as it would be in one piece."""
    joined, mixed = _write(reader, wanted, text, open_pile)
    if mixed:
        joined, mixed = _write(reader, wanted, {*text, *mixed}, open_pile)
    if mixed:
        what = "the inputs have" if MATRIX in mixed else f"column {reader.title(min(mixed))!r} has"
        raise DataError(
            f"{reader.name}: {what} one type in some files and another in others. Save them alike."
        )
    if not joined.count:
        raise no_rows(reader)
    return joined


def _write(
    reader: Reader, wanted: Collection[int], text: Collection[int], open_pile: Callable[[int], IO[bytes]]
) -> tuple[Joined, set[int]]:
    count, mixed, writers = 0, set(), dict[int, _Writer]()
    with ExitStack() as files:
        for rows in reader.chunks(wanted, text, whole=False):
            count += rows.count
            parts: dict[int, Column | Matrix | None] = {**rows.columns, MATRIX: rows.matrix}
            for at, part in parts.items():
                if part is None:
                    continue
                if not isinstance(part, np.ndarray | Words):
                    raise DataError(
                        f"{reader.name} has sparse rows, which are read from one file and held in memory. "
                        "Give one file, and leave `data.residency` out."
                    )
                if at not in writers:
                    writers[at] = _Writer(files.enter_context(open_pile(at)), part)
                if not writers[at].add(part):
                    mixed.add(at)
    return Joined(count, {at: writer.pile() for at, writer in writers.items()}), mixed


class _Writer:
    def __init__(self, file: IO[bytes], first: Array | Words) -> None:
        self._file, self._form = file, _form(first)
        self._codes: dict[str, int] = {}

    def add(self, part: Array | Words) -> bool:
        """Writes a part, or returns False if it is unlike the first."""
        if _form(part) != self._form:
            return False
        if isinstance(part, Words):
            codes = (self._codes.setdefault(word, len(self._codes)) for word in part.values)
            part = np.fromiter(codes, np.int32)[part.codes]
        self._file.write(np.ascontiguousarray(part).data)
        return True

    def pile(self) -> Pile:
        return Pile("<i4", [], list(self._codes)) if self._form is None else Pile(*self._form, None)


def _form(part: Array | Words) -> tuple[str, list[int]] | None:
    return None if isinstance(part, Words) else (part.dtype.str, list(part.shape[1:]))
