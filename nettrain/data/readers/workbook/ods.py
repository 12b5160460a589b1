"""Finds an .ods file's merged cells and uncalculated formulas, and squeezes its sparse sheets."""

import html
import re
import zipfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nettrain.data.readers.workbook.markup import Markup, Merge, is_sparse

_ATTRIBUTES = rb"""((?:\s++[^\s=/>]++\s*=\s*(?:"[^"]*+"|'[^']*+'))*+)\s*"""
_TABLE = re.compile(rb"<table:table" + _ATTRIBUTES + rb">.*?</table:table>", re.DOTALL)
_TAG = re.compile(
    rb"<table:(table-row|table-cell|covered-table-cell)" + _ATTRIBUTES + rb"(/>|>\s*</table:|>)"
)
_NAME = re.compile(rb"""table:name\s*=\s*(["'])(.*?)\1""", re.DOTALL)
_COUNT = re.compile(rb"""\stable:number-(\w+-\w+)\s*=\s*["'](\d+)["']""")
_REPEAT = re.compile(rb"""\stable:number-\w+-repeated\s*=\s*["']\d+["']""")
_VALUE = re.compile(rb"office:(\w+-)?value\s*=|office:value-type\s*=\s*.string")


class _Run(NamedTuple):
    """A row or a cell, with the rows and columns that it is repeated over. A row has no columns."""

    tag: re.Match[bytes]
    rows: range
    columns: range | None
    counts: dict[bytes, int]


def survey(archive: zipfile.ZipFile) -> tuple[dict[str, Markup], dict[str, bytes]]:
    """Returns the markup of each sheet by its name, and the new content of any squeezed parts."""
    markups: dict[str, Markup] = {}

    def surveyed(table: re.Match[bytes]) -> bytes:
        name = _NAME.search(table[1])
        markups[html.unescape(name[2].decode()) if name else ""] = markup = Markup()
        rows, columns = _scan(table[0], markup)
        if not is_sparse(rows, columns):
            return table[0]
        markup.rows, markup.columns = sorted(rows), sorted(columns)
        return _squeezed(table[0], markup)

    xml = archive.read("content.xml")
    new = _TABLE.sub(surveyed, xml)
    return markups, {} if new == xml else {"content.xml": new}


def _runs(table: bytes) -> Iterator[_Run]:
    rows = columns = range(0)
    for tag in _TAG.finditer(table):
        counts = {name: int(count) for name, count in _COUNT.findall(tag[2])}
        if tag[1] == b"table-row":
            rows, columns = range(rows.stop, rows.stop + counts.get(b"rows-repeated", 1)), range(0)
            yield _Run(tag, rows, None, counts)
        else:
            columns = range(columns.stop, columns.stop + counts.get(b"columns-repeated", 1))
            yield _Run(tag, rows, columns, counts)


def _scan(table: bytes, markup: Markup) -> tuple[set[int], set[int]]:
    """Notes the merged cells and formulas in `markup`, and returns the rows and columns that hold a value."""
    markup.merges, used_rows, used_columns = [], set[int](), set[int]()
    for tag, rows, columns, counts in _runs(table):
        if columns is None:
            continue
        if not _VALUE.search(tag[2]):
            if tag[3] != b">" and b"table:formula" in tag[2]:  # An empty result would have a paragraph.
                markup.uncalculated.append((rows.start, columns.start))
            continue
        used_rows.update(rows)
        used_columns.update(columns)
        height, width = (max(counts.get(name, 1), 1) for name in (b"rows-spanned", b"columns-spanned"))
        if height * width > 1:
            markup.merges += (
                Merge(row, columns.start, row + height - 1, columns.start + width - 1) for row in rows
            )
    return used_rows, used_columns


def _squeezed(table: bytes, markup: Markup) -> bytes:
    """Each row or cell is repeated only over the rows or columns that are kept, and goes if none is."""
    pieces, done = [], 0
    for tag, rows, columns, _ in _runs(table):
        if tag.start() < done:
            continue
        kind, count = (
            (b"rows", _among(markup.rows, rows))
            if columns is None
            else (b"columns", _among(markup.columns, columns))
        )
        pieces.append(table[done : tag.start()])
        if count:
            repeat = b' table:number-%s-repeated="%d"' % (kind, count)
            pieces.append(b"<table:" + tag[1] + repeat + _REPEAT.sub(b"", tag[2]))
            done = tag.end(2)
        else:
            end = b"</table:" + tag[1] + b">"
            done = tag.end() if tag[3] == b"/>" else table.index(end, tag.start()) + len(end)
    return b"".join([*pieces, table[done:]])


def _among(used: Sequence[int], stretch: range) -> int:
    return bisect_left(used, stretch.stop) - bisect_left(used, stretch.start)
