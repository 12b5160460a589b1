"""Finds an .xlsx file's formulas that were never calculated, and squeezes its sparse sheets."""

import re
import zipfile
from collections.abc import Iterator
from functools import cache
from xml.etree import ElementTree

from nettrain.data.readers.workbook.markup import Markup, is_sparse, linked_part, parts_of

_CELL = rb"""<(?:\w+:)?c\s(?:[^>]*?\s)??r=["']([A-Z]+)(\d+)["']"""
_FILLED = re.compile(_CELL + rb"[^>]*+(?<!/)>")
_EMPTY = re.compile(rb"<(?:\w+:)?c\s[^>]*+(?<=/)>")
_UNPLACED = re.compile(rb"""<(?:\w+:)?c(?:>|\s(?![^>]*?\br=["']))""")
_ANY_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")
_FORMULA = re.compile(
    _FILLED.pattern
    + rb"\s*<(?:\w+:)?f\b[^>]*+(?:(?<=/)>|>[^<]*+</[^>]++>)\s*(?:<(?:\w+:)?(?:v|is)\b[^>]*+>([^<]*+))?"
)
_OF_TEXT = re.compile(rb"""[^>]*?\st=["'](?:str|inlineStr)["']""")


def survey(archive: zipfile.ZipFile) -> tuple[dict[str, Markup], dict[str, bytes]]:
    """Returns the markup of each sheet by its name, and the new content of any squeezed parts."""
    parts = parts_of(archive)
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= parts.keys():
        return {}, {}
    book = ElementTree.fromstring(archive.read(parts["xl/workbook.xml"]))
    links = ElementTree.fromstring(archive.read(parts["xl/_rels/workbook.xml.rels"]))
    stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    markups, changed = {}, {}
    for name, part in _sheet_parts(book, links):
        if part in parts:
            xml = archive.read(parts[part])
            markups[name] = markup = Markup(uncalculated=_uncalculated(xml, stale))
            if squeezed := _squeezed(xml, markup):
                changed[parts[part]] = squeezed
    return markups, changed


def _sheet_parts(book: ElementTree.Element, links: ElementTree.Element) -> Iterator[tuple[str, str]]:
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        yield sheet.get("name", ""), linked_part(links, link)


def _uncalculated(xml: bytes, stale: bool) -> list[tuple[int, int]]:
    """openpyxl stores no result. XlsxWriter stores 0 for all, and marks the workbook as `stale`.

    Spreadsheet programs take that mark off when they save, so their zeros are real.
    """
    if not _ANY_FORMULA.search(xml):
        return []
    blank, zero, calculated = [], [], not stale
    for found in _FORMULA.finditer(xml):
        place, result = (int(found[2]) - 1, _column(found[1])), (found[3] or b"").strip()
        if result == b"0":
            zero.append(place)
        elif result or _OF_TEXT.match(found[0]):
            calculated |= bool(result)
        else:
            blank.append(place)
    return blank if calculated else sorted(blank + zero)


def _squeezed(xml: bytes, markup: Markup) -> bytes | None:
    letters, numbers = set(), set()
    for found in _FILLED.finditer(xml):
        letters.add(found[1])
        numbers.add(found[2])
    rows, columns = {int(number) - 1 for number in numbers}, set(map(_column, letters))
    # A cell that gives no place follows the one before it, which must then stay where it is.
    if not is_sparse(rows, columns) or _UNPLACED.search(xml):
        return None
    markup.rows, markup.columns = sorted(rows), sorted(columns)
    new_rows = {row + 1: b"%d" % place for place, row in enumerate(markup.rows, 1)}
    new_columns = {column: _letters(place) for place, column in enumerate(markup.columns)}

    def moved(found: re.Match[bytes]) -> bytes:
        place = new_columns[_column(found[1])] + new_rows[int(found[2])]
        return found.string[found.start() : found.start(1)] + place + found.string[found.end(2) : found.end()]

    return _FILLED.sub(moved, _EMPTY.sub(b"", xml))


@cache
def _column(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _letters(column: int) -> bytes:
    return (_letters(column // 26 - 1) if column >= 26 else b"") + bytes([ord("A") + column % 26])
