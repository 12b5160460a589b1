"""What the readers of requests share: rows are counted from 1, and no cell is a path."""

from typing import Any

from nettrain.data.disk.media import FileInMemory
from nettrain.data.readers.files.listed import text_of
from nettrain.data.readers.media import open_listed
from nettrain.data.readers.received import Received
from nettrain.data.readers.rows import Reader, Request
from nettrain.data.source import Files
from nettrain.errors import DataError


def place(row: int, column: str | None = None) -> str:
    """faults.py finds the row and the column in a message by these words, which the readers use too."""
    return f"{Received.path}, row {row + 1}" + ("" if column is None else f": column {column!r}")


class RequestReader(Reader):
    def locate(self, row: int) -> str:
        return place(row)

    def cells(self, at: int) -> list[Any]:
        return text_of(self, at).cells()

    def held_files(self, at: int) -> tuple[list[str], dict[int, FileInMemory]]:
        cells = self.cells(at)
        files = {row: cell for row, cell in enumerate(cells) if isinstance(cell, FileInMemory)}
        for row, cell in enumerate(cells):
            if row not in files and cell not in (None, "", *self.missing):
                raise DataError(
                    f"{place(row, self.title(at))} takes a file's content, and a path is never opened. "
                    'Send {"base64": …}, or upload the file.'
                )
        # A file that is called `NA` must not pass for a missing one.
        names = {
            row: f"./{file.name}" if file.name in self.missing else file.name for row, file in files.items()
        }
        return [names.get(row, "") for row in range(len(cells))], files

    def with_files(self, data: Received, keys: Files | None, request: Request) -> Reader:
        """The reader of the main input's files, if it has any."""
        return open_listed(data, self, keys, request) if keys else self
