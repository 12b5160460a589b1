"""Some rows of a table, as a table of their own whose messages still name the file's lines."""

from collections.abc import Collection, Iterator

from nettrain.data.readers import whole_rows
from nettrain.data.readers.rows import Indices, Reader, Request, Rows
from nettrain.data.readers.sequences.steps import taken


class Subset(Reader):
    def __init__(self, table: Reader, rows: Indices) -> None:
        super().__init__(table.name, Request(table.reading))
        self.take_header(table)
        self._table, self._rows = table, rows

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        columns = whole_rows(self._table, wanted, text).columns
        self.decimal = self._table.decimal  # Its rows may only now have shown it.
        yield Rows(len(self._rows), {at: taken(columns[at], self._rows) for at in wanted})

    def locate(self, row: int) -> str:
        return self._table.locate(int(self._rows[row]))
