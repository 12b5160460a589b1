"""Settles a text table's separator, header and decimal mark from its first lines."""

import re
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nettrain.data.numbers import decimal_evidence, looks_numeric
from nettrain.data.readers.files import read_lines
from nettrain.data.readers.records import QuoteError, Record, split_records
from nettrain.data.rows import MISSING, Request, fold
from nettrain.data.settings import SEPARATOR_NAMES, WHITESPACE
from nettrain.errors import DataError
from nettrain.notes import note

SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # Where two suit a file equally, the earlier wins.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 1000, 1 << 16
_JUDGED_ROWS, _JUDGED_CELLS = 50, 40
_TITLE_LINES = 100


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]  # "" for a column without a name
    named: bool
    sample: list[Record]  # the first rows of data
    decimal: str | None


def settle_layout(path: Path, request: Request) -> Layout:
    reading = request.reading
    lines = _first_lines(path, reading.encoding, reading.skip or 0)
    skip = _lines_to_skip(lines, request)
    given = SEPARATOR_NAMES.get(reading.separator or "", reading.separator)
    splits = {mark: _sample(lines, mark, skip) for mark in ([given] if given else SEPARATORS)}
    separator = _best_separator(splits, request.names)
    records = splits[separator]
    if not records:
        raise DataError(
            f"{path} has no rows{f' after the {skip} skipped' if skip else ''}. Give at least one."
        )
    top, named = _find_top(records, request)
    sample = records[top + named :]
    if not sample:
        raise DataError(f"{path}:{records[top].line}: there is a header but no rows. Give at least one row.")
    if top or skip:
        start = records[top].line
        note(f"{path}: the table starts on line {start}; the text above it is skipped.")
    width = _usual_width(sample)
    names = _names(path, records[top], sample, width) if named else ("",) * width
    layout = Layout(separator, names, named, sample, reading.decimal)
    return layout if reading.decimal else replace(layout, decimal=_decimal_mark(path, layout, request))


def _first_lines(path: Path, encoding: str | None, skip: int) -> list[str]:
    sample: list[str] = []
    size = count = 0
    with closing(read_lines(path, encoding)) as lines:
        for number, line in enumerate(lines):
            sample.append(line if number >= skip or number < _TITLE_LINES else "\n")
            if number >= skip and line.strip(" \t\r\n,;|"):
                size, count = size + len(line), count + 1
            if count >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and count >= _JUDGED_ROWS):
                break
    return sample if count else sample[:skip]


def _lines_to_skip(lines: list[str], request: Request) -> int:
    """A model's `skip` suited its training file. It must not take the header off a file without titles."""
    skip = request.reading.skip or 0
    if skip and len(request.names) > 1 and request.reading.header is not False:
        for separator in SEPARATORS:
            records = _sample(lines[: skip + _TITLE_LINES], separator, 0)
            marked = [record for record in records if _matches(record, request.names) == len(request.names)]
            if marked and marked[-1].line <= skip:
                return marked[-1].line - 1
    return skip


def _sample(lines: list[str], separator: str, skip: int) -> list[Record]:
    """A fault in the quotes passes here, and is reported when the rows are read."""
    records: list[Record] = []
    for _ in range(_TITLE_LINES):
        try:
            records += (
                record for record in split_records(lines[skip:], separator, skip + 1) if record.filled
            )
            break
        except QuoteError as error:
            with suppress(QuoteError):
                records += split_records(lines[error.line - 1 : error.line], separator, error.line)
            skip = error.line
    return [record for record in records if record.filled]


def _usual_width(records: list[Record]) -> int:
    """A title is narrower than the table, so a line of one cell counts for little."""
    votes: Counter[int] = Counter()
    for record in records:
        votes[len(record.cells)] += 1 if record.filled == 1 else 10
    return max(votes, key=lambda width: (votes[width], width), default=0)


def _matches(record: Record, names: tuple[str, ...]) -> int:
    cells = {fold(cell) for cell in _uncommented(record.cells)}
    return sum(fold(name) in cells for name in names)


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    return [re.sub(r"^# +", "", cells[0]), *cells[1:]]


def _best_separator(splits: dict[str, list[Record]], names: tuple[str, ...]) -> str:
    def regularity(separator: str) -> float:
        widths = [len(record.cells) for record in splits[separator]]
        return widths.count(_usual_width(splits[separator])) / max(len(widths), 1)

    def merit(separator: str) -> tuple[float, ...]:
        records = splits[separator]
        width = _usual_width(records)
        body = [record for record in records[-_JUDGED_ROWS:] if len(record.cells) == width]
        cells = [cell for record in body for cell in record.cells[:_JUDGED_CELLS] if cell]
        numeric = sum(map(looks_numeric, cells)) / max(len(cells), 1)
        found = max(
            (_matches(record, names) for record in records[:_TITLE_LINES] if record.filled > 1), default=0
        )
        # Spaces also lie inside cells, so they must explain the file much better than a separator does.
        handicap = 0.4 * (separator == WHITESPACE)
        return (
            found,
            width > 1 and regularity(separator) > 0.5,
            width > 1,
            regularity(separator) + numeric - handicap,
        )

    best = max(splits, key=merit)
    if best == "\t" and WHITESPACE in splits and _doubled_for_alignment(splits["\t"]):
        return WHITESPACE
    if best == "," and WHITESPACE in splits and _commas_are_decimal(splits[WHITESPACE]):
        return WHITESPACE
    if len(splits) > 1 and _is_one_column(splits["\t"], names):
        return "\t"
    return best


def _doubled_for_alignment(records: list[Record]) -> bool:
    """Rows of different lengths that agree once their empty cells are dropped."""
    widths = {len(record.cells) for record in records}
    words = {sum(len(cell.split()) for cell in record.cells) for record in records}
    return len(widths) > 1 and len(words) == 1 and len({record.filled for record in records}) == 1


def _commas_are_decimal(aligned: list[Record]) -> bool:
    cells = (cell for record in aligned for cell in record.cells if "," in cell)
    regular = len({len(record.cells) for record in aligned}) == 1 and len(aligned[0].cells) > 1
    return regular and all(re.fullmatch(r"[+-]?\d+,\d+", cell) for cell in cells)


def _is_one_column(records: list[Record], names: tuple[str, ...]) -> bool:
    """The one name wanted is the whole first line, and no row below shows a separator between two names."""
    if len(names) != 1 or not records or [fold(cell) for cell in records[0].cells] != [fold(names[0])]:
        return False
    return all(fold(names[0]) not in fold(" ".join(record.cells)) for record in records[1:_TITLE_LINES])


def _find_top(records: list[Record], request: Request) -> tuple[int, bool]:
    """Which record the table starts with, and whether that one is a header."""
    header, names = request.reading.header, request.names
    if header is not False and (marked := _marked_header(records, names)) is not None:
        return marked, True
    top = 0 if request.reading.skip is not None else _count_titles(records)
    if header is None:
        header = _looks_like_header(records[top], records[top + 1 :], request.headerless)
    return top, header


def _marked_header(records: list[Record], names: tuple[str, ...]) -> int | None:
    """A title may be the label's name, and a row of data may hold a cell that is also a column's name."""
    merits = [(_matches(record, names), record.filled > 1) for record in records[:_TITLE_LINES]]
    best = merits.index(max(merits))
    found = merits[best][0]
    needed = len(names) if all(map(looks_numeric, names)) else (len(names) + 1) // 2
    return best if found and found >= needed else None


def _count_titles(records: list[Record]) -> int:
    width = _usual_width(records)
    fullest = max(record.filled for record in records if len(record.cells) == width)

    def is_title(record: Record) -> bool:
        if record.filled == 1 and not looks_numeric("".join(record.cells)):
            return fullest > 2 or len(record.cells) != width
        return abs(len(record.cells) - width) > 1 and not any(map(looks_numeric, record.cells))

    top = next((at for at, record in enumerate(records) if not is_title(record)), 0)
    # Lines such as "Exported,2024" are titles too, if a full header follows them.
    for at, record in enumerate(records[top:_TITLE_LINES], top):
        if 2 * record.filled > fullest:
            return at if at > top and _looks_like_header(record, records[at + 1 :]) else top
    return top


def _looks_like_header(first: Record, body: list[Record], unlikely: bool = False) -> bool:
    """Words above numbers prove a header. Words above other words do not, where one is `unlikely`."""
    cells = first.cells
    if len(cells) > 2 and cells == [str(number) for number in range(len(cells))]:  # pandas' default names
        return bool(body)
    width = _usual_width(body)
    rows = [record.cells for record in body if len(record.cells) == width]
    if not rows:
        return not unlikely and not any(map(looks_numeric, cells))
    if len(cells) == width - 1 and rows[0][-1]:  # R names no column of row names
        cells = ["", *cells]
    absent = {"", *MISSING}
    columns = [
        (cell, column)
        for cell, column in zip(cells, zip(*rows, strict=True), strict=False)
        if cell not in absent
    ]
    over_numbers = [cell for cell, column in columns[:_JUDGED_CELLS] if _is_numeric(column, absent)]
    if over_numbers:
        return 2 * sum(not looks_numeric(cell) for cell in over_numbers) >= len(over_numbers)
    return not unlikely and not any(cell in column or looks_numeric(cell) for cell, column in columns)


def _is_numeric(column: tuple[str, ...], absent: set[str]) -> bool:
    cells = [cell for cell in column[:_JUDGED_ROWS] if cell not in absent]
    return 2 * sum(map(looks_numeric, cells)) > len(cells)


def _names(path: Path, header: Record, sample: list[Record], width: int) -> tuple[str, ...]:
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


def _could_be_row_names(rows: list[list[str]]) -> bool:
    """R writes names or row numbers. A column of measurements means that the header lacks a name."""
    return all(row[0].isdigit() or not looks_numeric(row[0]) for row in rows)


def _decimal_mark(path: Path, layout: Layout, request: Request) -> str | None:
    proofs, doubtful = decimal_evidence({cell: None for record in layout.sample for cell in record.cells})
    if request.decimals and request.decimals[0] == layout.separator and not proofs:
        return request.decimals[1]
    if not doubtful or len(proofs) == 1:
        return "," if proofs[","] > proofs["."] else "." if proofs else None
    # A point is taken at its word, except in the semicolon files of countries that group digits with it.
    open_to_doubt = [
        cell for cell in doubtful if "," in cell or layout.separator == ";" or proofs[","] > proofs["."]
    ]
    if not open_to_doubt:
        return "." if proofs else None
    cell = open_to_doubt[0]
    line = next(record.line for record in layout.sample if cell in record.cells)
    raise DataError(
        f"{path}:{line}: {cell!r} could be a fraction or thousands. "
        "Say which mark starts the decimals: `data.decimal: '.'` or `data.decimal: ','`."
    )
