"""CSV, TSV and space-aligned text.

pyarrow parses a regular UTF-8 file. At the first doubt the rest is split line by line, which is slower, but
can pass over blank rows and say on which line a fault lies.
"""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.readers.arrow import to_rows
from nettrain.data.readers.files import is_gzipped, open_bytes, read_lines
from nettrain.data.readers.rows import CELL_BYTES, Reader, Request, Rows, chunk_rows
from nettrain.data.readers.text.layout import settle_layout
from nettrain.data.readers.text.records import QuoteError, Record, split_records
from nettrain.data.settings import WHITESPACE
from nettrain.errors import DataError
from nettrain.notes import note, warn

_BLOCK_ROWS = 1500
_GZIP_RATIO = 5  # a guess: the file does not tell its own size past 4 GB
_SMALL_INTEGER = re.compile("-?[0-9]{1,6}")


class _Irregular(Exception):
    """pyarrow gave a result, but splitting line by line might give another."""


def text_tables(rows: Iterable[list[str]], width: int) -> Iterator[Any]:
    """Arrow tables of strings from rows of cells."""
    rows, names = iter(rows), [str(at) for at in range(width)]
    while batch := list(islice(rows, chunk_rows(4 * width))):
        yield pa.table([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)], names)


def joined(tables: Iterator[Any]) -> Iterator[Any]:
    """One table, if there are any, to which no reference is kept here."""
    if parts := list(tables):
        parts[:] = [pa.concat_tables(parts)]
        yield parts.pop()


class TextReader(Reader):
    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.path = path
        self.layout = layout = settle_layout(path, request)
        self.names, self.named = layout.names, layout.named
        self.separator, self.decimal = layout.separator, layout.decimal
        self.first_line = layout.sample[0].line
        regular = [record.cells for record in layout.sample if len(record.cells) == len(self.names)]
        self.sample_columns = [set(cells) for cells in zip(*regular, strict=True)]
        for name, cells in zip(reversed(self.names), reversed(self.sample_columns), strict=False):
            if name or any(cells):
                break
            self.padding += 1

    def load_bytes(self) -> int:
        lengths = [len(cell) + 1 for record in self.layout.sample[:100] for cell in record.cells]
        size = self.path.stat().st_size * (_GZIP_RATIO if is_gzipped(self.path) else 1)
        return size + CELL_BYTES * size * len(lengths) // sum(lengths)

    def locate(self, row: int) -> str:
        filled = (record for record in self._records() if record.filled)
        return f"{self.path}:{next(islice(filled, row, None)).line}"

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        done = 0
        for attempt in self._attempts(text, whole):
            seen = 0
            try:
                for table in joined(attempt) if whole else attempt:
                    seen += len(table)
                    if seen > done:  # An attempt starts at the top, and passes what an earlier one gave.
                        count = seen - done
                        table = table.slice(len(table) - count) if count < len(table) else table
                        columns = {at: table.column(at) for at in wanted}
                        del table
                        rows = to_rows(self, columns, text, count, done, compact=whole)
                        done = seen
                        yield rows
                return
            except (pa.ArrowInvalid, UnicodeError, _Irregular):
                continue
        raise DataError(f"{self.path} holds text that cannot be read. Check `data.encoding`.")

    def _attempts(self, text: Collection[int], whole: bool) -> Iterator[Iterator[Any]]:
        """From the fastest, which trusts the sample most, to the one that trusts nothing."""
        in_utf8 = codecs.lookup(self.reading.encoding or "utf-8").name.startswith("utf-8")
        if self.separator != WHITESPACE and in_utf8:
            numeric = self._columns_of(lambda cell: is_plain_number(cell, self.decimal)) - set(text)
            floats = dict.fromkeys(numeric, pa.float64())
            if whole_numbers := numeric & self._columns_of(_SMALL_INTEGER.fullmatch):
                yield self._parsed_by_arrow(floats | dict.fromkeys(whole_numbers, pa.int32()), whole)
            yield self._parsed_by_arrow(floats, whole)
            yield self._parsed_by_arrow({}, whole)
        yield text_tables(self._checked_rows(), len(self.names))

    def _columns_of(self, suits: Callable[[str], object]) -> set[int]:
        """The columns in which every cell of the sample suits, or is missing."""
        missing = {"", *self.missing}
        return {at for at, cells in enumerate(self.sample_columns) if all(map(suits, cells - missing))}

    def _parsed_by_arrow(self, typed: dict[int, Any], whole: bool) -> Iterator[Any]:
        """A slab of lines at a time: given a whole file, pyarrow holds several times its size."""
        types = {str(at): typed.get(at, pa.string()) for at in range(len(self.names))}
        # Each column of each block has a fixed cost, so a block holds many rows however long they are.
        row_bytes = sum(len(cell) + 1 for cell in self.layout.sample[0].cells)
        block = min(max(_BLOCK_ROWS * row_bytes, 1 << 20), 1 << 23)
        reading = pyarrow.csv.ReadOptions(
            column_names=list(types), skip_rows=self.first_line - 1, block_size=block
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self.separator)
        converting = pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[space + cell for cell in ("", *self.missing) for space in ("", " ")],
            decimal_point=self.decimal or ".",
        )
        size = block * (min(2 * pa.cpu_count(), 16) if whole else 1)
        with open_bytes(self.path) as file:
            while slab := file.read(size) + file.readline():
                yield _regular(
                    pyarrow.csv.read_csv(pa.BufferReader(slab), reading, parsing, converting), self.names
                )
                reading.skip_rows = 0

    def _records(self) -> Iterator[Record]:
        lines = islice(read_lines(self.path, self.reading.encoding), self.first_line - 1, None)
        try:
            yield from split_records(lines, self.layout.separator, self.first_line)
        except QuoteError as error:
            raise DataError(
                f"{self.path}:{error.line}: a quote opens here and is not closed at the end of a cell. "
                'Close it; a quote inside a quoted cell is written twice ("").'
            ) from None

    def _checked_rows(self) -> Iterator[list[str]]:
        blank, merged = 0, []
        for record in self._records():
            if not record.filled:
                blank += len(record.cells) > 1
            elif tuple(record.cells) == self.names and len(self.names) > 1:
                raise DataError(
                    f"{self.path}:{record.line}: the header is repeated here, as where files were "
                    "joined. Remove the line."
                )
            elif len(record.cells) == len(self.names):
                if self._spans_rows(record):
                    merged.append(record.line)
                yield record.cells
            else:
                raise self._ragged(record)
        if blank:
            note(f"{self.path}: {blank:,} row(s) with nothing but separators are skipped.")
        if merged:
            warn(
                f"{self.path}:{merged[0]}: a quoted cell takes in lines that look like rows "
                f"({len(merged):,} such cell(s)). If they are rows, remove the stray quotes."
            )

    def _spans_rows(self, record: Record) -> bool:
        """Two stray quotes in one column make one well-formed cell of all that lies between them."""
        gaps, separator = len(self.names) - 1, self.layout.separator
        if gaps < 2 or "\n" not in "".join(record.cells):
            return False
        return any(0 < cell.count(separator) == gaps * cell.count("\n") for cell in record.cells)

    def _ragged(self, record: Record) -> DataError:
        start = ", ".join(map(repr, record.cells[:3]))[:60]
        return DataError(
            f"{self.path}:{record.line}: this row has {len(record.cells)} cell(s), starting {start}, but "
            f"{'the header has' if self.named else 'most rows have'} {len(self.names)}. Mend or "
            "remove the line; "
            f"a cell that holds the separator ({self.separator!r}) needs quotes. If the layout is misread, "
            "set `data.separator`, `data.skip` or `data.header`."
        )


def _regular(table: Any, names: tuple[str, ...]) -> Any:
    """Doubts a line break in a cell, a quote after a space, and a row that may be blank or the header."""
    columns = table.columns
    texts = [column for column in columns if pa.types.is_string(column.type)]
    if any(pc.any(pc.match_substring_regex(column, r'[\r\n]|^ +"')).as_py() for column in texts):
        raise _Irregular
    if _has_row(columns, ("",) * len(names)) or (len(texts) == len(names) and _has_row(columns, names)):
        raise _Irregular
    return table


def _has_row(columns: list[Any], cells: tuple[str, ...]) -> bool:
    """In a column of numbers, any missing cell counts as a match."""
    found = pa.scalar(True)
    for column, cell in zip(columns, cells, strict=True):
        is_text = pa.types.is_string(column.type)
        found = pc.and_(
            found, pc.equal(pc.utf8_trim_whitespace(column), cell) if is_text else column.is_null()
        )
        if not pc.any(found).as_py():
            return False
    return True
