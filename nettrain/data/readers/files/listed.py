"""`data.files`: images or sounds that a column of a table names. Labels are other columns of that table."""

import os
from collections.abc import Collection
from pathlib import Path

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import column_of
from nettrain.data.keys import ColumnKey
from nettrain.data.readers import whole_rows
from nettrain.data.readers.rows import Column, Reader
from nettrain.errors import DataError


class FileTable:
    """`names` has each row's file, relative to `folder`."""

    def __init__(self, reader: Reader, key: ColumnKey, folder: Path) -> None:
        self.reader, self.folder, self._at = reader, folder, column_of(reader, "files", key)
        self.names = _names(Sheet(reader, whole_rows(reader, {self._at}, {self._at})), self._at, folder)

    def lend_header(self, of_files: Reader) -> None:
        of_files.take_header(self.reader)
        of_files.ids, of_files.lists_files = (self._at,), True

    def columns(self, of_files: Reader, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        rows = whole_rows(self.reader, {*wanted, self._at}, {*text, self._at})
        if rows.count != len(self.names):
            raise DataError(f"{self.reader.name} changed while it was read. Try again once it is complete.")
        of_files.decimal = self.reader.decimal  # Its rows may only now have shown it.
        return rows.columns


def _names(sheet: Sheet, at: int, folder: Path) -> list[str]:
    def found(cell: str) -> str | None:
        spellings = (cell, cell.replace("\\", "/"))  # The second is for a table that was made on Windows.
        return next((name for name in spellings if os.path.isfile(os.path.join(folder, name))), None)

    cells = sheet.words(at).cells()
    names = [name for cell in cells if (name := found(cell))]
    if lacking := len(cells) - len(names):
        row = next(row for row, cell in enumerate(cells) if not found(cell))
        fault = f"there is no file {folder / cells[row]}" if cells[row] else "the cell is empty"
        raise DataError(
            f"{sheet.row_place(row)}: {fault}. Column {sheet.reader.title(at)!r} must give each file's "
            f"path, with its suffix, from the table's folder. {lacking:,} of {len(cells):,} rows do not."
        )
    return names
