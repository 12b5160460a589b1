"""Weka's ARFF: declared attributes, then dense rows or sparse ones in braces."""

import re
from array import array
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nettrain.data.columns.dates import from_java_format
from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import Array, Column, Reader, Request, Rows, SparseColumn, Words
from nettrain.data.readers.sequences.steps import stem
from nettrain.data.readers.text.cells import cell_chunks
from nettrain.errors import DataError
from nettrain.notes import warn
from nettrain.vocabulary import by_value

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+((?:\d++\s++)?(?:{_QUOTED})|(?!['"])[^,%]*+)\s*+(,|%.*|$)""")
_SPACED_CELL = re.compile(rf"""\s*+({_QUOTED}|[^\s,%'"][^\s,%]*+)\s*+,?""")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)\s*({_QUOTED}|[^\s%]*)", re.IGNORECASE
)
_WEIGHT = re.compile(r"[\s,]\{\s*([0-9.eE+-]+)\s*\}\s*(%.*)?$")
_SPARSE_ROW = re.compile(r"\{(.*)\}\s*(%.*)?")
_SPARSE_CELL = re.compile(r"([0-9]{1,9})\s+(.+)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMBERS = ("numeric", "real", "integer")
_SPARSE_CHUNK_ROWS = 4096


class ArffReader(Reader):
    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.path = path
        self.data_line = 0
        self.defaults: list[str] = []  # what a sparse row means by leaving an attribute out
        self.declared: dict[int, list[str]] = {}
        self.texts: set[int] = set()
        self._dates: dict[int, str] = {}
        self._inner: dict[int, list[str]] = {}  # the names within each relational attribute
        self._read_header()
        self.date_formats, self.lists = self._dates, set(self._inner)
        first = next(self._lines(), None)
        if first is None:
            raise DataError(f"{path}:{self.data_line}: there is a header but no rows. Give at least one row.")
        self._width = len(self.names)
        if any(_without_weight(line)[1] not in ("1", "1.0") for _, line in self._lines()):
            self.names, self.defaults = (*self.names, "{weight}"), [*self.defaults, "1"]
            self.weights, self.appended = (self._width,), 1
        self.numeric = set(range(len(self.names))) - self.texts - set(self.declared) - set(self._inner)
        self.sparse = first[1].startswith("{")
        # Sparse files declare word counts as {0, 1}, and as categories those would not stay sparse.
        self.nominal = {at for at, values in self.declared.items() if not self.sparse or values != ["0", "1"]}
        if request.rules.declared_text:
            words = (at for at, values in self.declared.items() if not _are_distinct_numbers(values))
            self.textual = {*words, *self.texts} - set(self.date_formats)

    def _lines(self) -> Iterator[tuple[int, str]]:
        with closing(read_lines(self.path, self.reading.encoding)) as lines:
            for number, line in islice(enumerate(lines, 1), self.data_line or self.reading.skip or 0, None):
                if (line := line.strip()) and not line.startswith("%"):
                    yield number, line

    def _read_header(self) -> None:
        names: list[str] = []
        lines = self._lines()
        for number, line in lines:
            if line.lower().startswith("@data") and names:
                self.names, self.data_line = tuple(names), number
                return
            if line.lower().startswith("@relation"):
                continue
            attribute = _ATTRIBUTE.match(line)
            kind = attribute[2] if attribute else ""
            if kind.startswith("{"):
                values = self._split(number, kind[1:-1])
                values = _spaced(kind[1:-1]) or values if len(values) == 1 else values
                self.declared[len(names)] = list(map(_unquoted, values))
            elif kind.lower() in ("string", "date"):
                self.texts.add(len(names))
            elif kind.lower() == "relational":
                self._inner[len(names)] = self._inner_names(lines)
            elif kind.lower() not in _NUMBERS:
                raise DataError(
                    f"{self.path}:{number}: found {line[:60]!r} where ARFF has @data, or "
                    "@attribute with a name "
                    "and one of numeric, string, date, relational or {values}. Mend the line."
                )
            assert attribute
            if kind.lower() == "date":
                self._declare_date(number, len(names), _unquoted(attribute[3]))
            self.defaults.append(self.declared.get(len(names), ["" if len(names) in self.texts else "0"])[0])
            names.append(_unquoted(attribute[1]))
        raise DataError(f"{self.path} has no @data line, so it is cut off or not ARFF. Check the file.")

    def _inner_names(self, lines: Iterator[tuple[int, str]]) -> list[str]:
        names = list[str]()
        for number, line in lines:
            if line.lower().startswith("@end"):
                break
            if not (attribute := _ATTRIBUTE.match(line)) or attribute[2].lower() not in _NUMBERS:
                raise DataError(
                    f"{self.path}:{number}: found {line[:60]!r}, but a relational attribute is read only "
                    "if it holds numeric ones, up to its @end. Save it as a table with a line for each step."
                )
            names.append(attribute[1])
        return names

    def list_column(self, at: int) -> Any:
        """A relational attribute as steps × channels.

        Each of its lines is a channel in the UEA archive, whose inner attributes are numbered. It is a step
        where they have names of their own, and in Weka's multi-instance files: an id, a bag and a class.
        """
        is_bag = at == 1 and self._width == 3 and 0 in self.declared
        by_channel = not is_bag and len(set(map(stem, self._inner[at]))) == 1 and len(self._inner[at]) > 1
        matrices = (self._matrix(row.get(at, ""), at, number) for number, row in enumerate(self._rows()))
        return pa.array(
            [(each.T if by_channel else each).tolist() for each in matrices], pa.list_(pa.list_(pa.float64()))
        )

    def _matrix(self, cell: str, at: int, row: int) -> Array:
        lines, width = [line.split(",") for line in cell.splitlines()], len(self._inner[at])
        if odd := next((line for line in lines if len(line) != width), None):
            raise DataError(
                f"{self.locate(row)}: a line within {self.title(at)!r} has {len(odd):,} value(s), but "
                f"{width:,} attributes are declared. Mend it, with ? for a missing value."
            )
        cells = (cell.strip() for line in lines for cell in line)
        return np.reshape(
            [np.nan if cell == "?" else self._number(cell, at, row) for cell in cells], (-1, width)
        )

    def _declare_date(self, number: int, at: int, pattern: str) -> None:
        if format := from_java_format(pattern or "yyyy-MM-dd'T'HH:mm:ss"):
            self._dates[at] = format
        else:
            warn(f"{self.path}:{number}: the date format {pattern!r} is not known. Give it in `data.dates`.")

    def _split(self, number: int, line: str, width: int | None = None) -> list[str]:
        """Weka also takes tabs and spaces between cells, though other writers leave spaces inside them."""
        spaced = "\t" in line or line.count(",") < (width or 0) - 1
        if width and spaced and len(cells := _spaced(line)) == width:
            return cells
        cells, at = [], 0
        while cell := _CELL.match(line, at):
            cells.append(cell[1].strip())
            if cell[2] != ",":
                return cells
            at = cell.end()
        raise DataError(f"{self.path}:{number}: a quote is not closed at the end of its cell. Close it.")

    def _cells(self, number: int, line: str) -> dict[int, str]:
        """The cells that a row spells out, by position."""
        width = self._width
        if sparse := _SPARSE_ROW.fullmatch(line):
            listed = self._split(number, sparse[1]) if sparse[1].strip() else []
            pairs = [pair for cell in listed if (pair := _SPARSE_CELL.fullmatch(cell))]
            cells = {int(pair[1]): pair[2] for pair in pairs}
            if len(cells) != len(listed) or max(cells, default=0) >= width:
                raise DataError(
                    f"{self.path}:{number}: a sparse row lists `INDEX VALUE`, each index once and "
                    f"under {width}. "
                    "Mend the line."
                )
        else:
            cells = dict(enumerate(self._split(number, line, width)))
            if len(cells) != width or line.startswith("{"):
                raise DataError(
                    f"{self.path}:{number}: this row has {len(cells)} cell(s), but {width} attributes are "
                    "declared. Mend or remove the line."
                )
        return {at: "" if cell == "?" else _unquoted(cell) for at, cell in cells.items()}

    def locate(self, row: int) -> str:
        return f"{self.path}:{next(islice(self._lines(), row, None))[0]}"

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        rows, first = self._rows(), 0
        if self.sparse:
            size = None if whole else _SPARSE_CHUNK_ROWS
            while (chunk := self._sparse_chunk(islice(rows, size), wanted, text, first)).count:
                yield chunk
                first += chunk.count
            return
        dense = ([row.get(at, default) for at, default in enumerate(self.defaults)] for row in rows)
        yield from cell_chunks(self, dense, wanted, text, whole)

    def _rows(self) -> Iterator[dict[int, str]]:
        for number, line in self._lines():
            cells, weight = _without_weight(line)
            yield self._cells(number, cells) | dict.fromkeys(self.weights, weight)

    def _sparse_chunk(
        self, rows: Iterator[dict[int, str]], wanted: Collection[int], text: Collection[int], first: int
    ) -> Rows:
        spelt = {*text, *self.nominal, *self.texts}
        words: dict[int, list[str]] = {at: [] for at in wanted if at in spelt}
        numbers = {at: (array("q"), array("d")) for at in wanted if at not in spelt}
        count = 0
        for count, row in enumerate(rows, 1):
            for at, cells in words.items():
                cells.append(row.get(at, self.defaults[at]))
            for at in row.keys() & numbers.keys():
                numbers[at][0].append(count - 1)
                numbers[at][1].append(self._number(row[at], at, first + count - 1))
        columns: dict[int, Column] = {at: Words.of(cells) for at, cells in words.items()}
        columns |= {
            at: SparseColumn(np.array(at_rows), np.array(values), count)
            for at, (at_rows, values) in numbers.items()
        }
        return Rows(count, columns, first=first)

    def _number(self, cell: str, at: int, row: int) -> float:
        if not cell or cell in self.missing:
            return np.nan
        if not is_plain_number(cell):
            raise DataError(
                f"{self.locate(row)}: column {self.title(at)!r} is declared numeric, but holds "
                f"{cell[:40]!r}. "
                "Mend it, list it under `data.missing`, or the column under `data.categorical`."
            )
        return float(cell)


def _without_weight(line: str) -> tuple[str, str]:
    """A row's cells, and the {weight} at its end."""
    if "{" in line[1:] and (weight := _WEIGHT.search(line)):
        return line[: weight.start()].rstrip().removesuffix(","), weight[1]
    return line, "1"


def _are_distinct_numbers(values: list[str]) -> bool:
    """A row may then spell one otherwise, as 1.0 for 1."""
    return all(map(is_plain_number, values)) and len(set(map(by_value, values))) == len(values)


def _spaced(line: str) -> list[str]:
    """The cells between commas, tabs or spaces, or none if that does not explain the whole line."""
    cells, at = [], 0
    while cell := _SPACED_CELL.match(line, at):
        cells.append(cell[1])
        at = cell.end()
    return cells if line[at:].lstrip()[:1] in ("", "%") else []


def _unquoted(cell: str) -> str:
    if len(cell) > 1 and cell[0] in "'\"" and cell[-1] == cell[0]:
        cell = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
    return cell.strip()
