"""The raw form that every reader gives: a header first, then rows whose cells have no meaning yet."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.data.features.mel import Audio
from nettrain.data.settings import SplitName
from nettrain.data.source import Reading
from nettrain.errors import DataError
from nettrain.rows import SparseRows

Array = NDArray[Any]
Indices = NDArray[np.intp]

CHUNK_CELLS = 1 << 20
CELL_BYTES = 16  # of memory while a table is loaded: as it was read, as it is encoded, and on the way
MISSING = ("NA", "N/A", "NaN", "null", "?")


@dataclass(frozen=True)
class Words:
    """A column of text as its distinct, trimmed values and an index into them for each row."""

    values: list[str]
    codes: Array

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Words":
        found: dict[str, int] = {}
        codes = np.fromiter((found.setdefault(cell.strip(), len(found)) for cell in cells), np.int32)
        return cls(list(found), codes)

    def renamed(self, rename: Callable[[str], str]) -> "Words":
        """Values that get the same name are merged."""
        merged = Words.of(map(rename, self.values))
        return Words(merged.values, merged.codes[self.codes])

    def part(self, rows: Indices) -> "Words":
        """Returns these rows, with only the values that they hold."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Words([self.values[code] for code in used], codes)

    def counts(self, rows: Indices | slice = slice(None)) -> Array:
        return np.bincount(self.codes[rows], minlength=len(self.values))

    def tally(self, rows: Indices | slice = slice(None)) -> dict[str, int]:
        """How often each non-empty value occurs in these rows, if at all."""
        counted = zip(self.values, self.counts(rows).tolist(), strict=True)
        return {value: count for value, count in counted if count and value}

    def present(self, rows: Indices) -> list[str]:
        """The non-empty values that occur in these rows."""
        return list(self.tally(rows))

    def cells(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True)
class SparseColumn:
    """A column of numbers that are zero but for those listed."""

    rows: Array
    values: Array
    length: int

    def dense(self) -> Array:
        column = np.zeros(self.length)
        column[self.rows] = self.values
        return column


Column = Array | Words | SparseColumn  # in an array, NaN is missing
Matrix = Array | SparseRows


@dataclass(frozen=True)
class Rows:
    count: int
    columns: dict[int, Column]  # by position from 0
    matrix: Matrix | None = None  # the inputs, in formats that do not give them as columns
    first: int = 0  # the number of rows before these in the file


@dataclass(frozen=True)
class Rules:
    """The ways of reading that decide a model's numbers. A model keeps those that it was trained under."""

    declared_text: bool = True  # Where a format says that a column is text, `NA` is a value.
    all_image_formats: bool = True  # Otherwise a folder that has PNG or JPEG files gives those alone.
    split_folders: bool = True  # Subfolders such as train and test are splits, and not classes.
    moves_channels: bool = True  # An array's images that have their channels first are rearranged.
    drafts: bool = True  # A large JPEG is decoded at a fraction of its size.


@dataclass(frozen=True)
class Request:
    """What is known of a file before it is opened."""

    reading: Reading
    names: tuple[str, ...] = ()  # names that mark the header
    shape: tuple[int, ...] | None = None  # what images are brought to
    as_table: bool = False  # read a matrix as columns, since some of them have roles
    decimals: tuple[str, str] | None = None  # the training file's separator and decimal mark
    headerless: bool = False  # the training file had no header
    fitted: bool = False  # a model is given, and has settled `shape` and `deep`
    deep: bool = False  # its images had more than 8 bits a channel
    rules: Rules = Rules()
    audio: Audio | None = None  # how sounds become steps
    sentences: bool = False  # the model learnt from tagged words
    every_row: bool = False  # each row gets a result, so an empty one is kept


class Reader(ABC):
    """An opened file. Its header is known; its rows are read on demand."""

    names: tuple[str, ...] = ()  # "" for a column without a name
    named = True
    padding = 0  # unnamed, empty columns at the end, as a trailing separator leaves
    nominal: Collection[int] = ()  # columns that the file itself declares to be categories
    numeric: Collection[int] = ()  # and to be numbers
    textual: Collection[int] = ()  # and to be text, in which `NA` is a value and `1.10` is not `1.1`
    durations: Collection[int] = ()  # and to be lengths of time, which are given in seconds
    lists: Collection[int] = ()  # and to be lists: of steps, of a vector's numbers or of tags
    free_text: tuple[int, ...] = ()  # and to be free text
    date_formats: Mapping[int, str] = MappingProxyType({})  # and to be dates, with their `strptime` formats
    appended: int = 0  # columns at the end that come from the names of the file's folders
    parents: tuple[str, ...] = ()  # if objects are nested, the file's own column that each comes from
    model_format: str | None = None  # by which a model reads files that have no labels to show it
    separator: str | None = None
    is_joined: bool = False  # Its rows are several clients', so nothing may be inferred from them together.
    decimal: str | None = None  # None until the file has shown its mark

    # For formats whose inputs are one matrix, `names` are only the labels and ids beside it.
    shape: tuple[int, ...] | None = None  # of a row of the matrix; () until the rows show it
    labels: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()  # the column of row weights, in a format that has one
    file_table: "Reader | None" = None  # which names the files that the matrix comes from
    file_columns: Collection[int] = ()  # those of it that say where each file is
    deep: bool = False  # its pixels have more than 8 bits a channel
    splits: Mapping[SplitName, Path] = MappingProxyType({})  # of a folder that holds train, test and so on
    labels_name: str | None = None  # of the file that holds the labels, if they have their own

    rows_title = "rows"  # in messages

    def __init__(self, name: object, request: Request) -> None:
        self.name = str(name)
        self.reading, self.rules = request.reading, request.rules
        self.missing = MISSING if self.reading.missing is None else self.reading.missing

    def take_header(self, other: "Reader") -> None:
        """Copies the header of `other`, for a reader that stands in front of it."""
        for name in Reader.__annotations__:
            setattr(self, name, getattr(other, name))

    @abstractmethod
    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        """The `wanted` columns, in one piece if `whole`. Those in `text` must keep their spelling."""

    def list_column(self, at: int) -> Any:
        """All rows of a column in `lists`, as an Arrow array of lists."""
        raise NotImplementedError

    def held_files(self, at: int) -> tuple[list[str], dict[int, Any]] | None:
        """Each row's name, and by row the files' contents. None if the column's cells may be paths."""
        return None

    def load_bytes(self) -> int:
        """Estimates the memory that loading all rows at once takes: 0 for rows that always stay in memory."""
        return 0

    @property
    def lists_files(self) -> bool:
        return self.file_table is not None

    @property
    def is_table(self) -> bool:
        """Whether the settings may give its columns roles."""
        return self.shape is None or self.lists_files

    def listed_files(self) -> list[Path]:
        """Returns the files that it reads besides its own."""
        return []

    def locate(self, row: int) -> str:
        """The place of a row (from 0), for a message."""
        return f"{self.name}, row {row + 1}"

    def lines_of(self, rows: list[int]) -> list[int] | None:
        """The line of each of those rows, in a format whose rows may lie after a header or span lines."""
        return None

    def title(self, position: int) -> str:
        return self.names[position] or f"column_{position + 1}"


def nested_name(parent: str, name: str) -> str:
    return f"{parent.strip()}.{name.strip()}"


def no_rows(reader: Reader) -> DataError:
    return DataError(f"{reader.name} has no rows. Give at least one.")


def chunk_rows(width: int) -> int:
    """How many rows of this width make a chunk."""
    return min(max(CHUNK_CELLS // max(width, 1), 1), 1 << 16)


def row_blocks(count: int, width: int, at_least: int = 1) -> Iterator[slice]:
    size = max(chunk_rows(width), at_least)
    return (slice(start, start + size) for start in range(0, count, size))


@lru_cache(maxsize=1 << 12)  # Each call of `predict` asks for the same names several times.
def fold(name: str) -> str:
    """The form in which column names are compared."""
    return composed(name.strip()).casefold()


def composed(text: str) -> str:
    """Unicode has two ways to write é, and macOS prefers the one that the rest do not."""
    return unicodedata.normalize("NFC", text)
