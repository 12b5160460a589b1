"""Merged cells, formulas and stray cells, as the usual libraries write them."""

import io
import re
import struct
import zipfile
from datetime import timedelta

import pytest

from nettrain.data.readers import open_reader
from nettrain.data.readers.rows import Request
from nettrain.data.source import Reading, Source
from nettrain.errors import DataError
from tests.data.helpers import load, raw, streamed

pytest.importorskip("python_calamine")
openpyxl, pd, xlsxwriter, xlwt, _ = map(
    pytest.importorskip, ("openpyxl", "pandas", "xlsxwriter", "xlwt", "odf")
)


def cells_of(rows):
    return {
        (row, at): cell for row, cells in enumerate(rows) for at, cell in enumerate(cells) if cell is not None
    }


def xlsx(cells, merges=()):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for (row, column), value in cells.items():
        book.active.cell(row + 1, column + 1, value)
    for top, left, bottom, right in merges:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(buffer)
    return buffer.getvalue()


def xls(cells, merges=()):
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Sheet")
    for (row, column), value in cells.items():
        sheet.write(row, column, value)
    for top, left, bottom, right in merges:
        sheet.merge(top, bottom, left, right)
    book.save(buffer)
    return buffer.getvalue()


def ods(cells, merges=()):
    """As LibreOffice does, it writes an empty stretch as one repeated row or cell."""
    from odf.opendocument import OpenDocumentSpreadsheet
    from odf.table import Table, TableCell, TableRow

    book, table, buffer = OpenDocumentSpreadsheet(), Table(name="Sheet"), io.BytesIO()
    spans = {
        (top, left): {"numberrowsspanned": bottom - top + 1, "numbercolumnsspanned": right - left + 1}
        for top, left, bottom, right in merges
    }
    last_row = -1
    for (row, column), value in sorted(cells.items()):
        if row > last_row + 1:
            table.addElement(empty := TableRow(numberrowsrepeated=row - last_row - 1))
            empty.addElement(TableCell(numbercolumnsrepeated=16384))
        if row > last_row:
            table.addElement(line := TableRow())
            last_row, last_column = row, -1
        if column > last_column + 1:
            line.addElement(TableCell(numbercolumnsrepeated=column - last_column - 1))
        keys = {"valuetype": "float", "value": value}
        if isinstance(value, str):
            keys = {"formula": value} if value[0] == "=" else {"valuetype": "string", "stringvalue": value}
        line.addElement(TableCell(**keys, **spans.get((row, column), {})))
        last_column = column
    book.spreadsheet.addElement(table)
    book.save(buffer)
    return buffer.getvalue()


def repacked(content, name=lambda part: part, change=lambda xml: xml):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        for part in old.namelist():
            new.writestr(name(part), change(old.read(part)))
    return buffer.getvalue()


def as_read(path, label="y"):
    reader = open_reader(Source(path), Request(Reading(), names=(label,) if label else ()))
    return [",".join(reader.names), *(",".join(each.cells) for each in reader.records() if each.filled)]


_ = None
MERGED = {
    "down a column": (
        [["site", "a", "y"], ["p", 1, "u"], [_, 2], [_, 3, "v"], ["q", 4, "v"], [_, 5, "u"]],
        [(1, 0, 3, 0), (1, 2, 2, 2)],
        ["site,a,y", "p,1,u", "p,2,u", "p,3,v", "q,4,v", ",5,u"],
    ),
    "a block": (
        [["a", "b", "y"], [7, _, "u"], [_, _, "v"], [1, 2, "u"]],
        [(1, 0, 2, 1)],
        ["a,b,y", "7,7,u", "7,7,v", "1,2,u"],
    ),
    "a title and a footnote": (
        [["Pets"], ["a", "b", "y"], [1, 2, "u"], [3, 4, "v"], ["Counted in May"]],
        [(0, 0, 0, 2), (4, 0, 4, 2)],
        ["a,b,y", "1,2,u", "3,4,v", "Counted in May,,"],
    ),
    "rows that are only taller": (
        [["a", "y"], [1, "u"], [], [2, "v"]],
        [(1, 0, 2, 0), (1, 1, 2, 1), (3, 0, 4, 0), (3, 1, 4, 1)],
        ["a,y", "1,u", "2,v"],
    ),
    "columns that are only wider": (
        [["a", _, "y"], [1, _, "u"], [2, _, "v"]],
        [(row, 0, row, 1) for row in range(3)],
        ["a,,y", "1,,u", "2,,v"],
    ),
    "a header of two rows": (
        [["Pets"], ["size", _, "y"], ["w", "h"], [1, 2, "u"], [3, 4, "v"]],
        [(0, 0, 0, 2), (1, 0, 1, 1), (1, 2, 2, 2)],
        ["w,h,y", "1,2,u", "3,4,v"],
    ),
    "groups above the header": (
        [[2023, _, 2024], ["in", "out", "in", "out", "y"], [1, 2, 3, 4, "u"], [5, 6, 7, 8, "v"]],
        [(0, 0, 0, 1), (0, 2, 0, 3)],
        ["2023.in,2023.out,2024.in,2024.out,y", "1,2,3,4,u", "5,6,7,8,v"],
    ),
    "years below a group": (
        [["y", "sales"], [_, 2023, 2024], ["u", 1, 2], ["v", 3, 4]],
        [(0, 1, 0, 2)],
        ["y,2023,2024", "u,1,2", "v,3,4"],
    ),
}


@pytest.mark.parametrize("save", [xlsx, xls, ods])
@pytest.mark.parametrize("case", MERGED)
def test_merged_cells(file, case, save):
    rows, merges, expected = MERGED[case]
    path = file(save(cells_of(rows), merges))
    assert as_read(path) == as_read(path, label=None) == expected


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods"])
def test_the_merged_cells_that_pandas_writes(tmp_path, name):
    index = pd.MultiIndex.from_product([["p", "q"], [1, 2]], names=["site", "plot"])
    columns = pd.MultiIndex.from_tuples([("size", "w"), ("size", "h"), ("y", "")])
    pd.DataFrame([[5, 6, "u"]] * 4, index, columns).to_excel(tmp_path / name)
    assert as_read(tmp_path / name) == ["site,plot,w,h,y", *(f"{s},{n},5,6,u" for s, n in index)]


def with_formulas(*results):
    book = xlsxwriter.Workbook(buffer := io.BytesIO())
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, ["a", "double", "y"])
    for row, result in enumerate(results, 1):
        sheet.write_row(row, 0, [row, None, "uv"[row % 2]])
        sheet.write_formula(row, 1, f"=IF(A{row + 1}>0,A{row + 1}*2)", None, result)
    book.close()
    return buffer.getvalue()


FORMULAS = cells_of([["a", "double", "y"], [1, "=A2*2", "u"], [2, "=A3*2", "v"]])


@pytest.mark.parametrize(
    "content", [with_formulas(0, 0), with_formulas("", 4), xlsx(FORMULAS), ods(FORMULAS)], ids=range(4)
)
def test_formulas_without_results_are_refused_unless_they_are_ignored(file, content):
    with pytest.raises(DataError, match=r"\]:2: column 'double' holds formulas with no results yet"):
        load(file(content), label="y")
    assert raw(file(content), label="y", ignore=("double",)) == [[1], [2]]


def test_the_results_of_formulas_may_be_zero_or_empty(file):
    assert raw(file(with_formulas(0, 4)), label="y") == [[1, 0], [2, 4]]
    saved = repacked(with_formulas(0, 0), change=lambda xml: xml.replace(b'fullCalcOnLoad="1"', b""))
    assert raw(file(saved), label="y") == [[1, 0], [2, 0]]
    empty = repacked(with_formulas("", 4), change=lambda xml: xml.replace(b'"B2"', b'"B2" t="str"'))
    assert as_read(file(empty))[1:] == ["1,,v", "2,4,u"]


TABLE = cells_of([["a", _, "b", "y"], [1, _, 2, "u"], [3, _, 4, "v"], [5, _, 6]])


@pytest.mark.parametrize("save", [xlsx, ods])
@pytest.mark.parametrize(
    "stray",
    [{(1048575, 16383): "x"}, {(1048575, 25): " "}, {(1048575, 0): "x"}, {(2, 16383): 1}, {(9, 9): "x"}],
)
def test_a_stray_cell_changes_nothing(file, save, stray):
    path = file(save(TABLE | stray, [(2, 3, 3, 3)]))
    assert as_read(path) == ["a,,b,y", "1,,2,u", "3,,4,v", "5,,6,v"]
    assert len(streamed(path, load(path, label=4).encoding)) == 3


@pytest.mark.parametrize("save", [xlsx, ods])
def test_rows_after_an_empty_stretch_keep_their_numbers(file, save):
    far = {(900_000, 0): 7, (900_000, 2): 8, (900_000, 3): "u", (1, 16383): "x"}
    assert raw(file(save(TABLE | far)), label="y") == [[1, 2], [3, 4], [7, 8]]
    with pytest.raises(DataError, match=r"\]:900001: column 'b' holds formulas"):
        load(file(save(TABLE | far | {(900_000, 2): "=1+1"})), label="y")


def test_a_stray_cell_on_another_sheet(file):
    book = openpyxl.load_workbook(io.BytesIO(xlsx(TABLE)))
    notes = book.create_sheet("notes")
    notes["A1"] = notes["XFD1048576"] = "x"
    book.save(buffer := io.BytesIO())
    assert raw(file(buffer.getvalue()), label="y") == [[1, 2], [3, 4]]


def test_parts_named_with_backslashes(file):
    content = repacked(xlsx(TABLE | {(1048575, 16383): "x"}), name=lambda part: part.replace("/", "\\"))
    assert raw(file(content), label="y") == [[1, 2], [3, 4]]


def test_a_duration_too_long_to_hold(file):
    content = xlsx(TABLE | {(2, 0): timedelta(days=12345)})
    with pytest.raises(DataError, match=r"\]:3: a cell is formatted as a duration"):
        load(file(repacked(content, change=lambda xml: re.sub(rb">12345\b", b">1e12", xml))), label="y")


def binary_workbook(cells):
    """An .xlsb file of one sheet and a chart, of numbers and text. No Python library writes one."""

    def record(kind, content=b""):
        return bytes([*([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]), len(content)]) + content

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    last = [max(place[axis] for place in cells) for axis in (0, 1)]
    sheet = record(0x81) + record(0x94, struct.pack("<4I", 0, last[0], 0, last[1])) + record(0x91)
    for (row, column), value in sorted(cells.items()):
        kind, content = (6, text(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
        sheet += record(0, struct.pack("<I13x", row)) + record(kind, struct.pack("<I4x", column) + content)
    sheets = {"Sales": "worksheets/1.bin", "Chart": "chartsheets/1.bin"}
    listed = b"".join(record(0x9C, bytes(8) + text(name) * 2) for name in sheets)
    links = "".join(f'<Relationship Id="{name}" Target="{part}"/>' for name, part in sheets.items())
    parts = {
        "xl/chartsheets/1.bin": record(0x81) + record(0x82),
        "xl/workbook.bin": listed + record(0x90) + record(0x9D),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{links}</Relationships>",
        "xl/worksheets/1.bin": sheet + record(0x92) + record(0x82),
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_far_cells_of_a_binary_workbook_cost_nothing_and_keep_their_places(tmp_path):
    path, far = tmp_path / "t.xlsb", {(900_000, 0): 7, (900_000, 2): 8, (900_000, 3): "u", (1, 16383): "x"}
    path.write_bytes(binary_workbook(TABLE | far))
    assert raw(path, label="y") == [[1, 2], [3, 4], [7, 8]]
    path.write_bytes(binary_workbook(TABLE | far | {(900_000, 3): "w"}))
    with pytest.raises(DataError, match=r"t.xlsb\[Sales\]:900001: the label 'w'"):
        load(path, label="y", classes=("u", "v"))
