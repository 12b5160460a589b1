"""One sheet of an Excel or OpenDocument workbook, read as the same table in CSV would be."""

import io
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

from nettrain.data.columns.matching import some_of
from nettrain.data.readers.files.opening import open_bytes
from nettrain.data.readers.rows import Request, Rows, fold
from nettrain.data.readers.text.cells import CellReader, cell_chunks
from nettrain.data.readers.text.header import TITLE_LINES, count_names
from nettrain.data.readers.text.layout import SAMPLE_LINES, decimal_mark, sheet_layout
from nettrain.data.readers.text.records import Record
from nettrain.errors import DataError, suggestion
from nettrain.notes import note


class WorkbookReader(CellReader):
    def __init__(self, path: Path, request: Request) -> None:
        with open_bytes(path) as file:
            content = io.BytesIO(file.read())
        try:
            with CalamineWorkbook.from_filelike(content) as book:
                self._sheet, sheets = _chosen_sheet(path, book, request), len(book.sheet_names)
        except PasswordError:
            raise DataError(f"{path} has a password. Save the workbook without one.") from None
        except CalamineError as error:
            raise DataError(
                f"{path} cannot be read as a workbook ({error}). Save it again, as .xlsx or as CSV."
            ) from None
        if request.fitted and sheets > 1:
            note(f"{path}: reading the sheet {self._sheet.name!r}. `data.sheet` chooses another.")
        name, skip = f"{path}[{self._sheet.name}]", request.reading.skip or 0
        layout = sheet_layout(name, _first_records(self._sheet, skip + SAMPLE_LINES), request)
        # Only what was typed as text can tell the decimal mark. Numbers are then spelt to match.
        typed = _first_records(self._sheet, skip + SAMPLE_LINES, text_only=True)
        typed = [record for record in typed if record.line >= layout.first_line]
        mark = request.reading.decimal or decimal_mark(name, typed, None, request)
        super().__init__(name, replace(layout, decimal=mark), request)

    def records(self) -> Iterator[Record]:
        first = self.layout.first_line
        return (record for record in _records(self._sheet, self.decimal or ".") if record.line >= first)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        return cell_chunks(self, (record.cells for record in self.checked_records()), wanted, text, whole)


def _chosen_sheet(path: Path, book: Any, request: Request) -> Any:
    """A model's `sheet` suited its training file, and need not be in a workbook that has only one."""
    names, key = book.sheet_names, request.reading.sheet
    if isinstance(key, int) and str(key) not in names and 0 < key <= len(names):
        return book.get_sheet_by_index(key - 1)
    if key is not None and (found := [name for name in names if fold(name) == fold(str(key))]):
        return book.get_sheet_by_name(found[0])
    if key is not None and not (request.fitted and len(names) == 1):
        raise DataError(
            f"{path} has no sheet {key!r}, which `data.sheet` names. {suggestion(str(key), names)}"
        )
    shown = (each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    if not filled:
        raise DataError(f"{path} has no sheet with any rows. Give at least one.")
    sheets = [sheet for sheet in filled if _is_table(sheet, request.names)] or filled
    if len(sheets) > 1:
        raise DataError(
            f"{path} has {len(sheets):,} sheets that could hold the data: "
            f"{some_of(sheet.name for sheet in sheets)}. Name one with `data.sheet`."
        )
    if len(filled) > 1 and not request.fitted:
        note(f"{path}: the table is on the sheet {sheets[0].name!r}. `data.sheet` chooses another.")
    return sheets[0]


def _is_table(sheet: Any, names: tuple[str, ...]) -> bool:
    """A sheet that explains the columns names the label too, but below its own header."""
    headers = [
        record for record in _first_records(sheet, TITLE_LINES) if record.filled >= min(sheet.width, 2)
    ]
    full = next((at for at, record in enumerate(headers) if record.filled == sheet.width), len(headers))
    return sheet.width > 1 and any(count_names(record, names) == len(names) for record in headers[: full + 1])


def _first_records(sheet: Any, count: int, text_only: bool = False) -> list[Record]:
    rows = sheet.to_python(nrows=count)
    return [
        Record(line, [_cell(value, ".") if type(value) is str or not text_only else "" for value in row])
        for line, row in enumerate(rows, sheet.start[0] + 1 if rows else 0)
    ]


def _records(sheet: Any, decimal: str) -> Iterator[Record]:
    """A record's line is the number of its row in the sheet."""
    for line, row in enumerate(sheet.to_python(), sheet.start[0] + 1):
        yield Record(line, [_cell(value, decimal) for value in row])


def _cell(value: Any, decimal: str) -> str:
    """A workbook holds whole numbers as floats, but shows them without a fraction."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, timedelta):
        return f"{'-' * (value.days < 0)}PT{abs(value).total_seconds():f}S"
    return str(value).strip()
