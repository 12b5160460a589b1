"""Squeezes the sparse sheets of an .xlsb file, whose parts are runs of binary records."""

import struct
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from nettrain.data.readers.workbook.markup import Markup, is_sparse, linked_part, parts_of

BOOK = "xl/workbook.bin"
_ROW, _CELLS, _EXTENT, _SHEET = 0, range(2, 12), 0x94, 0x9C  # kinds of record. A cell of kind 1 is empty.
_NUMBER = struct.Struct("<I")  # A row's record starts with its number, and a cell's with its column.


def survey(archive: zipfile.ZipFile) -> tuple[dict[str, Markup], dict[str, bytes]]:
    """Returns the markup of each squeezed sheet by its name, and the new content of their parts."""
    parts, markups, changed = parts_of(archive), {}, {}
    if (rels := "xl/_rels/workbook.bin.rels") not in parts:
        return {}, {}
    links, book = ElementTree.fromstring(archive.read(parts[rels])), archive.read(parts[BOOK])
    for start in (start for kind, start in _records(book) if kind == _SHEET):
        link, end = _text(book, start + 8)
        if (part := linked_part(links, link)) in parts:
            markup = Markup()
            if squeezed := _squeezed(archive.read(parts[part]), markup):
                markups[_text(book, end)[0]], changed[parts[part]] = markup, squeezed
    return markups, changed


def _squeezed(sheet: bytes, markup: Markup) -> bytes | None:
    rows, columns, row = set[int](), set[int](), 0
    for kind, start in _records(sheet):
        if kind == _ROW:
            (row,) = _NUMBER.unpack_from(sheet, start)
        elif kind in _CELLS:
            rows.add(row)
            columns.update(_NUMBER.unpack_from(sheet, start))
    if not is_sparse(rows, columns):
        return None
    markup.rows, markup.columns = sorted(rows), sorted(columns)
    new_rows, new_columns = (
        {old: new for new, old in enumerate(each)} for each in (markup.rows, markup.columns)
    )
    content = bytearray(sheet)
    for kind, start in _records(sheet):
        if kind == _EXTENT:
            struct.pack_into("<4I", content, start, 0, len(rows) - 1, 0, len(columns) - 1)
        elif kind == _ROW or kind in _CELLS:
            places = new_rows if kind == _ROW else new_columns
            _NUMBER.pack_into(content, start, places.get(_NUMBER.unpack_from(sheet, start)[0], 0))
    return bytes(content)


def _records(part: bytes) -> Iterator[tuple[int, int]]:
    """Yields each record's kind, and where its content starts."""
    at = 0
    while at < len(part):
        kind, at = _variable_number(part, at)
        size, at = _variable_number(part, at)
        yield kind, at
        at += size


def _variable_number(part: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, the lowest first. Also returns where it ends."""
    number = 0
    for place, byte in enumerate(part[at : at + 4]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, at + place + 1
    raise ValueError("a record is cut off")


def _text(part: bytes, at: int) -> tuple[str, int]:
    """A count of UTF-16 units, and those. Also returns where they end."""
    end = at + 4 + 2 * _NUMBER.unpack_from(part, at)[0]
    return part[at + 4 : end].decode("utf-16-le", "replace"), end
