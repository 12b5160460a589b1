"""Merged cells: a value holds for every row that it spans, and a header of several rows becomes one."""

from bisect import bisect_left, bisect_right
from collections import Counter
from functools import reduce
from itertools import takewhile

from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.readers.rows import nested_name
from nettrain.data.readers.workbook.grid import Grid, as_text
from nettrain.data.readers.workbook.markup import Merge


def unmerge(grid: Grid, top: int, named: bool) -> None:
    """The table starts in the sheet's row `top`. If it is `named`, that row is part of the header."""
    numbers = list(grid.rows)
    merges = [
        _clipped(grid, numbers, each) for each in grid.merges if each.left in grid.rows.get(each.top, ())
    ]
    header = _join_header(grid, merges, top) if named else top - 1
    names = grid.rows[header] if named else grid.columns
    for merge in (merge for merge in merges if merge.top > header):
        first = grid.rows[merge.top]
        if len(first) == 1 and merge.right > merge.left:
            continue  # A heading or a footnote across the table is no cell of its columns.
        # A column without a name only makes its neighbour wider.
        columns = [merge.left, *(at for at in range(merge.left + 1, merge.right + 1) if at in names)]
        for number in _rows_of(numbers, merge):
            grid.rows[number] = dict.fromkeys(columns, first[merge.left]) | grid.rows[number]


def _rows_of(numbers: list[int], merge: Merge) -> list[int]:
    """Returns the merged rows that hold something of their own.

    The others only make their neighbours taller.
    """
    return numbers[bisect_left(numbers, merge.top) : bisect_right(numbers, merge.bottom)]


def _clipped(grid: Grid, numbers: list[int], merge: Merge) -> Merge:
    """Ends a merge before the next cell with a value.

    In .ods files, pandas gives its last row as its height.
    """
    below = (numbers[at] for at in range(bisect_right(numbers, merge.top), len(numbers)))
    inside = takewhile(lambda number: number <= merge.bottom, below)
    bottom = next((number - 1 for number in inside if merge.left in grid.rows[number]), merge.bottom)
    beside = (column - 1 for column in grid.rows[merge.top] if column > merge.left)
    return merge._replace(bottom=bottom, right=min(merge.right, grid.columns[-1], *beside))


def _join_header(grid: Grid, merges: list[Merge], start: int) -> int:
    """Each column takes its lowest name, with those above it where that is shared. Returns the names' row."""
    top, bottom = _header_rows(grid, merges, start)
    if top == bottom:
        return start
    levels = {number: dict(grid.rows[number]) for number in range(top, bottom + 1) if number in grid.rows}
    for merge in (merge for merge in merges if top <= merge.top <= bottom):
        lower = {column for number in levels if number > merge.bottom for column in grid.rows[number]}
        columns = (column for column in range(merge.left, merge.right + 1) if column in lower)
        levels[merge.top] |= dict.fromkeys(columns, levels[merge.top][merge.left])
    paths = {
        column: [as_text(row[column]) for row in levels.values() if column in row] for column in grid.columns
    }
    uses = Counter(path[-1] for path in paths.values() if path)
    names = {
        column: path[-1] if uses[path[-1]] == 1 else reduce(nested_name, path)
        for column, path in paths.items()
        if path
    }
    *upper, last = levels
    for number in upper:
        del grid.rows[number]
    grid.rows[last] = names
    return last


def _header_rows(grid: Grid, merges: list[Merge], start: int) -> tuple[int, int]:
    """The first and the last, which merged cells tie to the row `start`."""
    top = bottom = start
    while above := [
        each.top for each in merges if each.top < top <= each.bottom + 1 and _is_group(grid, each, top)
    ]:
        top = min(above)
    while True:
        own = [merge for merge in merges if top <= merge.top <= bottom]
        if (lowest := max((merge.bottom for merge in own), default=bottom)) > bottom:
            bottom = lowest
        elif _continues_header(grid, own, range(top, bottom + 1)):
            bottom += 1
        else:
            return top, bottom


def _is_group(grid: Grid, merge: Merge, below: int) -> bool:
    """Whether it reaches into the header, or stands over some of its names. A title starts over the first."""
    names = grid.rows.get(below, {})
    is_title = len(grid.rows[merge.top]) == 1 and merge.left == grid.columns[0]
    return not is_title and (merge.bottom >= below or (merge.left in names and merge.right > merge.left))


def _continues_header(grid: Grid, merges: list[Merge], rows: range) -> bool:
    """Whether the next row names the parts of merged cells or, as pandas writes it, the index."""
    row = grid.rows.get(rows.stop, {})
    named = {column for number in rows for column in grid.rows.get(number, ())}
    words = bool(row) and all(type(value) is str and not looks_numeric(value) for value in row.values())
    wide = (merge for merge in merges if merge.bottom == rows[-1] and merge.right > merge.left)
    if not (parts := {column for merge in wide for column in range(merge.left, merge.right + 1)}):
        return len(rows) > 1 and words and not named & row.keys()
    others = named - parts
    return parts <= row.keys() and (words or bool(others and not others & row.keys()))
