"""The cells of a sheet that hold something, so that an empty stretch costs nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice, pairwise
from typing import Any

from nettrain.data.readers.text.records import Record
from nettrain.data.readers.workbook.markup import Markup, Merge

_FAR = 100  # More empty rows or columns than this are no gap in a table.


@dataclass
class Grid:
    name: str
    rows: dict[int, dict[int, Any]]  # by the sheet's row and column, from 0 and in order
    merges: list[Merge]
    uncalculated: list[tuple[int, int]]
    overflow: int | None  # the first row with a duration that Python cannot hold
    strays: list[int] = field(default_factory=list)  # the rows of the lone cells that were left out
    columns: list[int] = field(default_factory=list)  # the sheet's own, for each cell of a record

    @classmethod
    def of(cls, book: Any, name: str, markup: Markup) -> "Grid":
        sheet = book.get_sheet_by_name(name, load_merged_cells=markup.merges is None)
        merges = markup.merges
        if merges is None:
            merges = [Merge(*first, *last) for first, last in sheet.merged_cell_ranges]
        grid = cls(name, {}, merges, markup.uncalculated, None)
        if sheet.height:
            grid._fill(sheet, markup)
            grid._drop_strays()
        used = sorted({column for row in grid.rows.values() for column in row})
        gaps = (range(left + 1, right) for left, right in pairwise(used) if right - left <= _FAR)
        grid.columns = sorted([*used, *(column for gap in gaps for column in gap)])
        return grid

    def _fill(self, sheet: Any, markup: Markup) -> None:
        """Calamine's rows start at the sheet's top, and its columns at the first that holds something."""
        rows, columns = sheet.iter_rows(), markup.columns[sheet.start[1] : sheet.end[1] + 1]
        for number in markup.rows[: sheet.end[0] + 1]:
            try:
                values = next(rows)
            except OverflowError:
                self.overflow = number if self.overflow is None else self.overflow
                continue
            if values.count("") < len(values):
                cells = zip(columns, values, strict=True)
                if row := {at: value for at, value in cells if type(value) is not str or value.strip()}:
                    self.rows[number] = row

    def _drop_strays(self) -> None:
        """Such a cell would be a column that every other file must have, or a row that breaks its column."""
        counts = Counter(column for row in self.rows.values() for column in row)
        while len(counts) > 1 and len(self.rows) > 2:
            last, before = islice(reversed(self.rows), 2)
            row = self.rows[last]
            edge, inner = sorted(counts, reverse=True)[:2]
            if len(row) == 1 and (last - before > _FAR or (edge in row and counts[edge] == 1)):
                number, column = last, next(iter(row))
            elif counts[edge] == 1 and edge - inner > _FAR:
                number, column = next(number for number, row in self.rows.items() if edge in row), edge
            else:
                break
            del self.rows[number][column]
            if not self.rows[number]:
                del self.rows[number]
            counts -= Counter([column])
            self.strays.append(number)

    def records(self, decimal: str = ".", text_only: bool = False) -> Iterator[Record]:
        """A record's line is the number of its row in the sheet. A long run of empty rows gives none."""
        places = {column: place for place, column in enumerate(self.columns)}
        expected = next(iter(self.rows), 0)
        for number, row in self.rows.items():
            for empty in range(expected, number) if number - expected <= _FAR else ():
                yield Record(empty + 1, [""] * len(places))
            cells, expected = [""] * len(places), number + 1
            for column, value in row.items():
                if type(value) is str or not text_only:
                    cells[places[column]] = as_text(value, decimal)
            yield Record(number + 1, cells)


def as_text(value: Any, decimal: str = ".") -> str:
    """A workbook holds whole numbers as floats, but shows them without a fraction."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, timedelta):
        return f"{'-' if value.days < 0 else ''}PT{abs(value).total_seconds():f}S"
    return str(value).strip()
