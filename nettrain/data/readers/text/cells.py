"""What text tables and workbooks share: a layout, and rows that are checked one by one."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, repeat
from typing import Any

import pyarrow as pa

from nettrain.data.readers.arrow import LEAST_CHUNK_ROWS, to_rows
from nettrain.data.readers.rows import Reader, Request, Rows, chunk_rows
from nettrain.data.readers.text.layout import Layout
from nettrain.data.readers.text.records import Record
from nettrain.errors import DataError
from nettrain.notes import note


def text_tables(rows: Iterable[list[str]], width: int) -> Iterator[Any]:
    """Arrow tables of strings from rows of cells."""
    rows, names = iter(rows), [str(at) for at in range(width)]
    while batch := list(islice(rows, max(chunk_rows(4 * width), LEAST_CHUNK_ROWS))):
        yield pa.table([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)], names)


def joined(tables: Iterator[Any]) -> Iterator[Any]:
    """One table, if there are any, to which no reference is kept here."""
    if parts := list(tables):
        parts[:] = [pa.concat_tables(parts)]
        yield parts.pop()


def cell_chunks(
    reader: Reader, rows: Iterable[list[str]], wanted: Collection[int], text: Collection[int], whole: bool
) -> Iterator[Rows]:
    """`Reader.chunks`, from rows that have a cell for each of the reader's columns."""
    tables, first = text_tables(rows, len(reader.names)), 0
    for table in joined(tables) if whole else tables:
        yield to_rows(reader, {at: table.column(at) for at in wanted}, text, len(table), first)
        first += len(table)


class CellReader(Reader):
    def __init__(self, name: object, layout: Layout, request: Request) -> None:
        super().__init__(name, request)
        self.layout, self.every_row = layout, request.every_row
        self.names, self.named, self.decimal = layout.names, layout.named, layout.decimal
        regular = [record.cells for record in layout.sample if len(record.cells) == len(self.names)]
        self.sample_columns = [set(cells) for cells in zip(*regular, strict=True)]
        for name, cells in zip(reversed(self.names), reversed(self.sample_columns), strict=False):
            if name or any(cells):
                break
            self.padding += 1

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yields the records from the layout's first line on."""

    def locate(self, row: int) -> str:
        return f"{self.name}:{next(islice(self._kept_records(), row, None)).line}"

    def lines_of(self, rows: list[int]) -> list[int]:
        lines = [record.line for record in islice(self._kept_records(), max(rows) + 1)]
        return [lines[row] for row in rows]

    def checked_records(self) -> Iterator[Record]:
        empty: list[int] = []
        skipped: list[int] = []
        for record in self._kept_records(skipped):
            if len(self.names) > 1 and record.filled and tuple(record.cells) == self.names:
                raise DataError(
                    f"{self.name}:{record.line}: the header is repeated here, as where files were "
                    "joined. Remove the line."
                )
            empty += repeat(record.line, not record.filled)
            yield record
        if skipped:
            note(f"{self.name}: {len(skipped):,} row(s) with nothing but separators are skipped.")
        if empty:
            note(f"{self.name}:{empty[0]}: {len(empty):,} row(s) are empty, so all their cells are missing.")

    def _kept_records(self, skipped: list[int] | None = None) -> Iterator[Record]:
        """Several empty rows at the very end are a spreadsheet's slack, and no other row moves for them."""
        width, waiting = len(self.names), list[Record]()
        skipped = [] if skipped is None else skipped
        for record in self.records():
            if record.filled:
                yield from waiting
                waiting.clear()
                yield record
            elif self.every_row and (len(record.cells) > 1 or width == 1):
                waiting.append(record)
            elif len(record.cells) > 1:
                skipped.append(record.line)
        if len(waiting) == 1 and waiting[0].cells:
            yield waiting.pop()
        skipped += (record.line for record in waiting if record.cells)
