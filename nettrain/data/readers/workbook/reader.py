"""One sheet of an Excel or OpenDocument workbook, read as the same table in CSV would be."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from nettrain.data.columns.matching import some_of
from nettrain.data.readers.files.opening import open_bytes
from nettrain.data.readers.rows import Request, Rows, fold
from nettrain.data.readers.text.cells import CellReader, cell_chunks
from nettrain.data.readers.text.header import TITLE_LINES, count_names
from nettrain.data.readers.text.layout import SAMPLE_LINES, decimal_mark, sheet_layout, sheet_top
from nettrain.data.readers.text.records import Record
from nettrain.data.readers.workbook import ods, xlsb, xlsx
from nettrain.data.readers.workbook.grid import Grid
from nettrain.data.readers.workbook.markup import Markup, parts_of, with_parts
from nettrain.data.readers.workbook.merges import unmerge
from nettrain.errors import DataError, suggestion
from nettrain.notes import note

_DAMAGE = (
    CalamineError,
    OSError,
    ParseError,
    RuntimeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


class WorkbookReader(CellReader):
    def __init__(self, path: Path, request: Request) -> None:
        self._sheet = sheet = _read_sheet(path, request)
        name, count = f"{path}[{sheet.name}]", (request.reading.skip or 0) + SAMPLE_LINES
        if sheet.overflow is not None:
            raise DataError(
                f"{name}:{sheet.overflow + 1}: a cell is formatted as a duration, but is millions of years "
                "long. Mend it, or format it as a number."
            )
        if sheet.strays:
            first, strays = min(sheet.strays) + 1, len(sheet.strays)
            note(f"{name}:{first}: {strays:,} cell(s) that lie apart from the table are skipped.")
        if sheet.merges and (top := sheet_top(list(islice(sheet.records(), count)), request)):
            unmerge(sheet, top[0].line - 1, top[1])
        layout = sheet_layout(name, list(islice(sheet.records(), count)), request)
        # Only what was typed as text can tell the decimal mark. Numbers are then spelt to match.
        typed = list(islice(sheet.records(text_only=True), count))
        typed = [record for record in typed if record.line >= layout.first_line]
        mark = request.reading.decimal or decimal_mark(name, typed, None, request)
        super().__init__(name, replace(layout, decimal=mark), request)

    def records(self) -> Iterator[Record]:
        first = self.layout.first_line
        return (record for record in self._sheet.records(self.decimal or ".") if record.line >= first)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        self._refuse_uncalculated(wanted)
        return cell_chunks(self, (record.cells for record in self.checked_records()), wanted, text, whole)

    def _refuse_uncalculated(self, wanted: Collection[int]) -> None:
        sheet = self._sheet
        places = {sheet.columns[at]: at for at in wanted}
        for row, column in sheet.uncalculated:
            if column in places and row in sheet.rows and row + 1 >= self.layout.first_line:
                raise DataError(
                    f"{self.name}:{row + 1}: column {self.title(places[column])!r} holds formulas with no "
                    "results yet. Open the workbook in a spreadsheet program, recalculate it and save it, or "
                    "leave the column out with `data.ignore`."
                )


def _read_sheet(path: Path, request: Request) -> Grid:
    with open_bytes(path) as file:
        content = file.read()
    try:
        content, markups = _surveyed(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheet = _chosen_sheet(
                path, book, lambda name: Grid.of(book, name, markups.get(name, Markup())), request
            )
            if request.fitted and len(book.sheet_names) > 1:
                note(f"{path}: reading the sheet {sheet.name!r}. `data.sheet` chooses another.")
            return sheet
    except PasswordError:
        raise DataError(f"{path} has a password. Save the workbook without one.") from None
    except _DAMAGE as error:
        raise DataError(
            f"{path} cannot be read as a workbook ({error}). Save it again, as .xlsx or as CSV."
        ) from None


def _surveyed(content: bytes) -> tuple[bytes, dict[str, Markup]]:
    """The workbook with its sparse sheets squeezed, and the markup of those that were looked into."""
    if not content.startswith(b"PK"):
        return content, {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = parts_of(archive)
        markups, changed = (ods if "content.xml" in parts else xlsb if xlsb.BOOK in parts else xlsx).survey(
            archive
        )
        return with_parts(archive, changed) if changed else content, markups


def _chosen_sheet(path: Path, book: Any, read: Callable[[str], Grid], request: Request) -> Grid:
    """A model's `sheet` suited its training file, and need not be in a workbook that has only one."""
    names, key = book.sheet_names, request.reading.sheet
    if isinstance(key, int) and str(key) not in names and 0 < key <= len(names):
        return read(names[key - 1])
    if key is not None and (found := [name for name in names if fold(name) == fold(str(key))]):
        return read(found[0])
    if key is not None and not (request.fitted and len(names) == 1):
        raise DataError(
            f"{path} has no sheet {key!r}, which `data.sheet` names. {suggestion(str(key), names)}"
        )
    of_cells = (each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)  # and no charts
    shown = (each.name for each in of_cells if each.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in map(read, shown) if sheet.rows or sheet.overflow is not None]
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


def _is_table(sheet: Grid, names: tuple[str, ...]) -> bool:
    """A sheet that explains the columns names the label too, but below its own header."""
    width = len(sheet.columns)
    headers = [record for record in islice(sheet.records(), TITLE_LINES) if record.filled >= min(width, 2)]
    full = next((at for at, record in enumerate(headers) if record.filled == width), len(headers))
    return width > 1 and any(count_names(record, names) == len(names) for record in headers[: full + 1])
