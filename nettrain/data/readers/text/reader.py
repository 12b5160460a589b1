"""CSV, TSV and space-aligned text.

pyarrow parses a regular UTF-8 file. At the first doubt the rest is split line by line, which is slower, but
can pass over blank rows and say on which line a fault lies.
"""

import codecs
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nettrain.data.columns.numbers import PLAIN, looks_numeric
from nettrain.data.readers.arrow import LEAST_CHUNK_ROWS, to_rows
from nettrain.data.readers.files.opening import open_bytes, read_lines
from nettrain.data.readers.files.packing import PACKED_RATIO, is_packed
from nettrain.data.readers.rows import CELL_BYTES, Request, Rows
from nettrain.data.readers.text.cells import CellReader, joined, text_tables
from nettrain.data.readers.text.layout import settle_layout
from nettrain.data.readers.text.records import QuoteError, Record, split_records
from nettrain.data.source import NO_QUOTE, WHITESPACE
from nettrain.errors import DataError
from nettrain.notes import warn

_BLOCK_ROWS = 1500
_USUAL_BLOCK, _LARGEST_BLOCK = 1 << 23, 1 << 26  # bytes
_LEAST_SLAB = 1 << 22  # bytes. Each chunk has a fixed cost for whoever takes it.
_QUOTE_ADVICE = "If quotes mean nothing in this file, set `data.quote: none`."
_SMALL_INTEGER = re.compile("-?[0-9]{1,6}")


class _Irregular(Exception):
    """pyarrow gave a result, but splitting line by line might give another."""


class TextReader(CellReader):
    separator: str

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, settle_layout(path, request), request)
        assert self.layout.separator
        self.path, self.separator = path, self.layout.separator

    def load_bytes(self) -> int:
        lengths = [len(cell) + 1 for record in self.layout.sample[:100] for cell in record.cells]
        size = self.path.stat().st_size * (PACKED_RATIO if is_packed(self.path) else 1)
        return size + CELL_BYTES * size * len(lengths) // sum(lengths)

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
        """Yields ways to parse the file, from the fastest, which trusts the sample most, to the one that
        trusts nothing."""
        in_utf8 = codecs.lookup(self.reading.encoding or "utf-8").name.startswith("utf-8")
        if self.separator != WHITESPACE and in_utf8:
            numeric = self._columns_of(PLAIN[self.decimal]) - set(text)
            floats = dict.fromkeys(numeric, pa.float64())
            if whole_numbers := numeric & self._columns_of(_SMALL_INTEGER):
                yield self._parsed_by_arrow(floats | dict.fromkeys(whole_numbers, pa.int32()), whole)
            yield self._parsed_by_arrow(floats, whole)
            yield self._parsed_by_arrow({}, whole)
        yield text_tables(self._checked_rows(), len(self.names))

    def _columns_of(self, form: re.Pattern[str]) -> set[int]:
        """The columns in which every cell of the sample has this form, or is missing."""
        missing = {"", *self.missing}
        return {
            at for at, cells in enumerate(self.sample_columns) if all(map(form.fullmatch, cells - missing))
        }

    def _parsed_by_arrow(self, typed: dict[int, Any], whole: bool) -> Iterator[Any]:
        """A slab of lines at a time: given a whole file, pyarrow holds several times its size."""
        types = {str(at): typed.get(at, pa.string()) for at in range(len(self.names))}
        # Each column of each block has a fixed cost, so a block holds many rows however long they are.
        row_bytes = sum(len(cell) + 1 for cell in self.layout.sample[0].cells)
        block = min(max(_BLOCK_ROWS * row_bytes, 1 << 20), _USUAL_BLOCK)
        block = min(max(block, LEAST_CHUNK_ROWS * row_bytes), _LARGEST_BLOCK)
        reading = pyarrow.csv.ReadOptions(
            column_names=list(types), skip_rows=self.layout.first_line - 1, block_size=block
        )
        quote = self.reading.quote or '"'
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=quote != NO_QUOTE and quote,
            ignore_empty_lines=len(self.names) > 1,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[space + cell for cell in ("", *self.missing) for space in ("", " ")],
            decimal_point=self.decimal or ".",
        )
        size = block * (min(2 * pa.cpu_count(), 16) if whole and block <= _USUAL_BLOCK else 1)
        size = max(size, _LEAST_SLAB)
        with open_bytes(self.path) as file:
            while slab := file.read(size) + self._to_line_end(file):
                has_quotes = any(mark.encode() in slab for mark in {quote, '"', "'"})
                yield _regular(
                    pyarrow.csv.read_csv(pa.BufferReader(slab), reading, parsing, converting),
                    self.names,
                    has_quotes,
                )
                reading.skip_rows = 0

    def _to_line_end(self, file: BinaryIO) -> bytes:
        if len(rest := file.readline(_USUAL_BLOCK)) == _USUAL_BLOCK:
            raise _Irregular
        return rest

    def records(self) -> Iterator[Record]:
        first = self.layout.first_line
        lines = islice(read_lines(self.path, self.reading.encoding), first - 1, None)
        try:
            yield from split_records(lines, self.separator, self.reading.quote, first)
        except QuoteError as error:
            raise DataError(
                f"{self.path}:{error.line}: a quote opens here and is not closed at the end of a cell. "
                f"Close it; a quote inside a quoted cell is written twice. {_QUOTE_ADVICE}"
            ) from None

    def _checked_rows(self) -> Iterator[list[str]]:
        width, merged = len(self.names), []
        for record in self.checked_records():
            if record.filled and len(record.cells) != width:
                raise self._ragged(record)
            if self.reading.quote is None and self._spans_rows(record):
                self._refuse_swallowed_rows(record)
                merged.append(record.line)
            yield record.cells if record.filled else [""] * width
        if merged:
            warn(
                f"{self.path}:{merged[0]}: a quoted cell takes in lines that look like rows "
                f"({len(merged):,} such cell(s)). If they are rows, remove the stray quotes. {_QUOTE_ADVICE}"
            )

    def _spans_rows(self, record: Record) -> bool:
        """Two stray quotes in one column make one well-formed cell of all that lies between them."""
        if "\n" not in "".join(record.cells):
            return False
        gaps = len(self.names) - 1
        counts = ((cell.count(self.separator), cell.count("\n")) for cell in record.cells)
        # One comma and one line break are as likely an address. A tab is seldom part of a cell.
        return any(
            marks >= gaps * breaks > 0 if self.separator == "\t" else marks == gaps * breaks > 1
            for marks, breaks in counts
        )

    def _refuse_swallowed_rows(self, record: Record) -> None:
        """Refuses a quoted cell whose lines have the table's width, and in the other columns cells like
        theirs."""
        at = next(at for at, cell in enumerate(record.cells) if "\n" in cell)
        lines = self.separator.join([""] * at + [record.cells[at]] + [""] * (len(self.names) - at - 1))
        rows = [list(map(str.strip, line.split(self.separator))) for line in lines.split("\n")]
        if any(len(row) != len(self.names) for row in rows):
            return
        for place, (cells, usual) in enumerate(
            zip(zip(*rows, strict=True), self.sample_columns, strict=False)
        ):
            new = set(cells) - usual - {""}
            if place != at and new and not (all(map(looks_numeric, new)) and any(map(looks_numeric, usual))):
                return
        raise DataError(
            f"{self.path}:{record.line}: a quoted cell takes in {len(rows):,} lines that look like rows. "
            f"{_QUOTE_ADVICE} If it is one cell, set `data.quote: '\"'`."
        )

    def _ragged(self, record: Record) -> DataError:
        start = ", ".join(map(repr, record.cells[:3]))[:60]
        return DataError(
            f"{self.path}:{record.line}: this row has {len(record.cells)} cell(s), starting {start}, but "
            f"{'the header has' if self.named else 'most rows have'} {len(self.names)}. Mend or "
            "remove the line; "
            f"a cell that holds the separator ({self.separator!r}) needs quotes. If the layout is misread, "
            "set `data.separator`, `data.quote`, `data.skip` or `data.header`."
        )


def _regular(table: Any, names: tuple[str, ...], has_quotes: bool) -> Any:
    """Doubts a line break in a cell, a quote after a space, and a row that may be blank or the header."""
    columns = table.columns
    texts = [column for column in columns if pa.types.is_string(column.type)]
    doubtful = (pc.any(pc.match_substring_regex(column, r"""[\r\n]|^ +["']""")).as_py() for column in texts)
    if has_quotes and any(doubtful):
        raise _Irregular
    if _has_row(columns, ("",) * len(names)) or (len(texts) == len(names) and _has_row(columns, names)):
        raise _Irregular
    return table


def _has_row(columns: list[Any], cells: tuple[str, ...]) -> bool:
    """Tells whether the columns have a row of these cells.

    In a column of numbers, any missing cell counts as a match.
    """
    found = pa.scalar(True)
    for column, cell in zip(columns, cells, strict=True):
        is_text = pa.types.is_string(column.type)
        found = pc.and_(
            found, pc.equal(pc.utf8_trim_whitespace(column), cell) if is_text else column.is_null()
        )
        if not pc.any(found).as_py():
            return False
    return True
