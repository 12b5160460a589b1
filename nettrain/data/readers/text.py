"""CSV, TSV and space-aligned text.

pyarrow parses a regular UTF-8 file. At the first doubt the rest is split line by line, which is slower, but
can pass over blank rows and say on which line a fault lies.
"""

import codecs
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nettrain.data.numbers import is_plain_number
from nettrain.data.readers.arrow import to_rows
from nettrain.data.readers.files import is_gzipped, read_lines
from nettrain.data.readers.layout import settle_layout
from nettrain.data.readers.records import QuoteError, Record, split_records
from nettrain.data.rows import Reader, Request, Rows, chunk_rows
from nettrain.data.settings import WHITESPACE
from nettrain.errors import DataError
from nettrain.notes import note


class _Irregular(Exception):
    """pyarrow gave a result, but splitting line by line might give another."""


def text_tables(rows: Iterable[list[str]], width: int, whole: bool) -> Iterator[Any]:
    """Arrow tables of strings from rows of cells."""
    rows, names = iter(rows), [str(at) for at in range(width)]

    def pieces() -> Iterator[Any]:
        while batch := list(islice(rows, chunk_rows(4 * width))):
            yield pa.table([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)], names)

    if not whole:
        yield from pieces()
    elif tables := list(pieces()):
        tables[:] = [pa.concat_tables(tables)]
        yield tables.pop()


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

    def locate(self, row: int) -> str:
        filled = (record for record in self._records() if record.filled)
        return f"{self.path}:{next(islice(filled, row, None)).line}"

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        done = 0
        for attempt in self._attempts(text, whole):
            seen = 0
            try:
                for table in attempt:
                    seen += len(table)
                    if seen > done:  # An attempt starts at the top, and passes what an earlier one gave.
                        count = seen - done
                        columns = {at: table.column(at).slice(len(table) - count) for at in wanted}
                        del table
                        rows = to_rows(self, columns, text, count, done)
                        done = seen
                        yield rows
                return
            except (pa.ArrowException, OSError, UnicodeError, _Irregular):
                continue
        raise DataError(f"{self.path} holds text that cannot be read. Check `data.encoding`.")

    def _attempts(self, text: Collection[int], whole: bool) -> Iterator[Iterator[Any]]:
        in_utf8 = codecs.lookup(self.reading.encoding or "utf-8").name.startswith("utf-8")
        if self.separator != WHITESPACE and in_utf8:
            missing = {"", *self.missing}
            plain = {
                cell
                for cell in set().union(*self.sample_columns)
                if cell in missing or is_plain_number(cell, self.decimal)
            }
            numeric = {
                at for at, cells in enumerate(self.sample_columns) if at not in text and cells <= plain
            }
            yield self._parsed_by_arrow(numeric, whole)
            yield self._parsed_by_arrow(set(), whole)
        yield text_tables(self._checked_rows(), len(self.names), whole)

    def _parsed_by_arrow(self, numeric: set[int], whole: bool) -> Iterator[Any]:
        types = {str(at): pa.float64() if at in numeric else pa.string() for at in range(len(self.names))}
        options = (
            pyarrow.csv.ReadOptions(
                column_names=list(types),
                skip_rows=self.first_line - 1,
                block_size=1 << (22 if whole else 20),
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=[space + cell for cell in ("", *self.missing) for space in ("", " ")],
                decimal_point=self.decimal or ".",
            ),
        )
        with pa.input_stream(self.path, compression="gzip" if is_gzipped(self.path) else None) as file:
            if whole:
                yield _regular(pyarrow.csv.read_csv(file, *options))
            else:
                for batch in pyarrow.csv.open_csv(file, *options):
                    yield _regular(pa.table(batch))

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
        blank = 0
        for record in self._records():
            if not record.filled:
                blank += len(record.cells) > 1
            elif len(record.cells) == len(self.names):
                yield record.cells
            else:
                raise self._ragged(record)
        if blank:
            note(f"{self.path}: {blank:,} row(s) with nothing but separators are skipped.")

    def _ragged(self, record: Record) -> DataError:
        start = ", ".join(map(repr, record.cells[:3]))[:60]
        return DataError(
            f"{self.path}:{record.line}: this row has {len(record.cells)} cell(s), starting {start}, but "
            f"{'the header has' if self.named else 'most rows have'} {len(self.names)}. Mend or "
            "remove the line; "
            f"a cell that holds the separator ({self.separator!r}) needs quotes. If the layout is misread, "
            "set `data.separator`, `data.skip` or `data.header`."
        )


def _regular(table: Any) -> Any:
    """Doubts a line break in a cell, a quote after a space, and a row that may be blank."""
    columns = table.columns
    texts = [column for column in columns if pa.types.is_string(column.type)]
    if any(pc.any(pc.match_substring_regex(column, r'[\r\n]|^ +"')).as_py() for column in texts):
        raise _Irregular
    blank = pa.scalar(True)
    for column in columns:
        is_text = pa.types.is_string(column.type)
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null())
        if not pc.any(blank).as_py():
            return table
    raise _Irregular
