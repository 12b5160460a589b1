"""Finds where a text table starts, and the names of its columns."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise

import numpy as np

from nettrain.data.columns.numbers import is_plain_number, looks_numeric, parse_number
from nettrain.data.readers.rows import MISSING, Array, Request, fold
from nettrain.data.readers.text.records import Record

TITLE_LINES = 100  # how far down a header is looked for
JUDGED_ROWS, JUDGED_CELLS = 25, 40


def find_top(records: list[Record], request: Request) -> tuple[int, bool]:
    """Returns the number of the record that the table starts with, and whether that one is a header."""
    header, names = request.reading.header, request.names
    if header is not False and (marked := _marked_header(records, names)) is not None:
        return marked, True
    top = 0 if request.reading.skip is not None else _count_titles(records)
    if header is None:
        first, body = records[top], records[top + 1 :]
        header = _looks_like_header(first, body, request.headerless) or (
            not request.headerless and _is_scale_of_numbers(first, body)
        )
    return top, header


def column_names(header: Record, sample: list[Record], width: int) -> tuple[str, ...]:
    names = _uncommented(header.cells)
    rows = [record.cells for record in sample if len(record.cells) == width]
    if names[0] == "#" and len(names) == width + 1:
        return tuple(names[1:])
    if len(names) > width and not any(names[width:]):
        return tuple(names[:width])
    if len(names) < width and not any(any(row[len(names) :]) for row in rows):
        return (*names, *[""] * (width - len(names)))
    has_row_names = len(rows) == len(sample) == len({row[0] for row in rows}) and all(row[0] for row in rows)
    if len(names) == width - 1 > 1 and has_row_names and _could_be_row_names(rows):
        return ("", *names)
    return tuple(names)  # If the rows are of another width, reading them says so.


def usual_width(records: list[Record]) -> int:
    """A title is narrower than the table, so a line of one cell counts for little."""
    votes: Counter[int] = Counter()
    for record in records:
        votes[len(record.cells)] += 1 if record.filled == 1 else 10
    return max(votes, key=lambda width: (votes[width], width), default=0)


def count_names(record: Record, names: tuple[str, ...]) -> int:
    cells = set(fold("\0".join(_uncommented(record.cells))).split("\0"))  # One call, for files that are wide.
    return sum(map(cells.__contains__, _folded(names)))


@lru_cache(maxsize=1)
def _folded(names: tuple[str, ...]) -> list[str]:
    return list(map(fold, names))


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    return [re.sub(r"^# +", "", cells[0]), *cells[1:]]


def _marked_header(records: list[Record], names: tuple[str, ...]) -> int | None:
    """A title may be the label's name, and a row of data may hold a cell that is also a column's name."""
    merits = [(count_names(record, names), record.filled > 1) for record in records[:TITLE_LINES]]
    best = merits.index(max(merits))
    found = merits[best][0]
    needed = len(names) if all(map(looks_numeric, names)) else (len(names) + 1) // 2
    return best if found and found >= needed else None


def _count_titles(records: list[Record]) -> int:
    width = usual_width(records)
    fullest = max(record.filled for record in records if len(record.cells) == width)

    def is_title(record: Record) -> bool:
        if record.filled == 1 and record.cells[0] and not looks_numeric(record.cells[0]):
            return fullest > 2 or len(record.cells) != width
        return abs(len(record.cells) - width) > 1 and not any(map(looks_numeric, record.cells))

    top = next((at for at, record in enumerate(records) if not is_title(record)), 0)
    # Lines such as "Exported,2024" are titles too, if a full header follows them.
    for at, record in enumerate(records[top:TITLE_LINES], top):
        if 2 * record.filled > fullest:
            return at if at > top and _looks_like_header(record, records[at + 1 :]) else top
    return top


def _looks_like_header(first: Record, body: list[Record], unlikely: bool = False) -> bool:
    """Words above numbers prove a header. Words above other words do not, where one is `unlikely`."""
    cells = first.cells
    if len(cells) > 2 and cells == [str(number) for number in range(len(cells))]:  # pandas' default names
        return bool(body) and not unlikely
    width = usual_width(body)
    rows = [record.cells for record in body if len(record.cells) == width]
    if not rows:
        return not unlikely and not any(map(looks_numeric, cells))
    if len(cells) == width - 1 and rows[0][-1]:  # R names no column of row names
        cells = ["", *cells]
    absent = {"", *MISSING}
    pairs = list(zip(cells, zip(*rows, strict=True), strict=False))
    columns = [(cell, column) for cell, column in pairs if cell not in absent]
    over_numbers = [cell for cell, column in columns[:JUDGED_CELLS] if _is_numeric(column, absent)]
    if over_numbers:
        words = sum(not looks_numeric(cell) for cell in over_numbers)
        return 2 * words >= len(over_numbers) or (not unlikely and _is_numbered_header(columns))
    # Only an index may go without a name, so a gap above other numbers is a missing cell.
    gaps = (column for cell, column in pairs[1:] if cell in absent)
    if any(_is_numeric(column, absent) for column in gaps):
        return False
    return not unlikely and not any(cell in column or looks_numeric(cell) for cell, column in columns)


def _is_numbered_header(columns: list[tuple[str, tuple[str, ...]]]) -> bool:
    """Years or wavelengths that rise, beside a name that is none of its column's few values."""
    numbers = [number for cell, _ in columns if (number := parse_number(cell, ".")) is not None]
    words = [(cell, column) for cell, column in columns if not looks_numeric(cell)]
    rising = len(numbers) > 2 and all(low < high for low, high in pairwise(numbers))
    strangers = all(cell not in column for cell, column in words)
    return rising and strangers and any(2 * len(set(column)) <= len(column) for _, column in words)


def _is_scale_of_numbers(first: Record, body: list[Record]) -> bool:
    """Years or wavelengths in order, above rows that are nothing like them."""
    rows = [record.cells for record in body if len(record.cells) == len(first.cells)]
    places = [at for at, cell in enumerate(first.cells) if is_plain_number(cell)][:JUDGED_CELLS]
    if len(rows) < 2 or len(places) < 2:
        return False
    cells = [[parse_number(row[at], ".") for at in places] for row in (first.cells, *rows)]
    names, *numbers = np.array(cells, float)
    steps, row_steps = np.diff(names), np.diff(numbers)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    whole = not (names % 1).any()
    counting = whole and (abs(steps) == 1).all() and not (row_steps == steps).all(axis=1).any()
    if whole and ((names >= 1800) & (names <= 2100)).all():
        if ((low >= 1700) & (high <= 2200)).any():  # The rows may hold years too.
            return bool(counting and len(places) > 2)
        return bool(counting or len(places) > 2 or _outside(names, low, high))
    if len(places) < 3 or len(rows) < 10:
        return False
    even = np.allclose(steps, steps[0]) and not np.isclose(row_steps, row_steps[:, :1]).all(axis=1).any()
    over_fractions = (np.mean(np.mod(numbers, 1) > 0, axis=0) > 0.5).all()
    far = _outside(names, 2 * low - high, 2 * high - low)
    return bool(far or (counting and over_fractions) or (even and len(places) > 4))


def _outside(values: Array, low: Array, high: Array) -> bool:
    return bool(((values < low) | (values > high)).all())


def _is_numeric(column: tuple[str, ...], absent: set[str]) -> bool:
    cells = [cell for cell in column[:JUDGED_ROWS] if cell not in absent]
    return 2 * sum(map(looks_numeric, cells)) > len(cells)


def _could_be_row_names(rows: list[list[str]]) -> bool:
    """R writes names or row numbers. A column of measurements means that the header lacks a name."""
    return all(row[0].isdigit() or not looks_numeric(row[0]) for row in rows)
