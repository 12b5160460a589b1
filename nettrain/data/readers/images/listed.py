"""`data.files`: images that a column of a table names. The labels are other columns of that table."""

import os
from collections.abc import Collection
from pathlib import Path

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import column_of
from nettrain.data.readers import whole_rows
from nettrain.data.readers.images.decoding import ImageFiles
from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.readers.rows import Column, Reader, Request
from nettrain.data.settings import ColumnKey
from nettrain.errors import DataError


class ListedImageReader(ImageReader):
    def __init__(self, table: Reader, key: ColumnKey, folder: Path, request: Request) -> None:
        self._table, at = table, column_of(table, "files", key)
        self.take_header(table)
        self.ids, self.lists_files = (at,), True
        names = _names(Sheet(table, whole_rows(table, {at}, {at})), at, folder)
        super().__init__(ImageFiles(table.name, folder, names), request)

    def listed_files(self) -> list[Path]:
        return self.files.paths()

    def locate(self, row: int) -> str:
        return self._table.locate(row)

    def columns(self, wanted: Collection[int], text: Collection[int]) -> dict[int, Column]:
        rows = whole_rows(self._table, {*wanted, *self.ids}, {*text, *self.ids})
        if rows.count != len(self.files.names):
            raise DataError(f"{self.name} changed while it was read. Try again once it is complete.")
        self.decimal = self._table.decimal  # Its rows may only now have shown it.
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
            f"{sheet.row_place(row)}: {fault}. Column {sheet.reader.title(at)!r} must give each image's "
            f"path, with its suffix, from the table's folder. {lacking:,} of {len(cells):,} rows do not."
        )
    return names
