"""Settles a text table's separator, header and decimal mark from its first lines."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nettrain.data.columns.numbers import decimal_evidence, looks_numeric
from nettrain.data.inputs.settings import MAX_FEATURES
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import Request
from nettrain.data.readers.text.header import (
    JUDGED_ROWS,
    TITLE_LINES,
    column_names,
    count_names,
    find_top,
    usual_width,
)
from nettrain.data.readers.text.records import QuoteError, Record, split_records
from nettrain.data.readers.text.separator import SEPARATORS, best_separator
from nettrain.data.source import SEPARATOR_NAMES, WHITESPACE
from nettrain.errors import DataError
from nettrain.notes import note

SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS, _MOST_SAMPLED = 1 << 16, 1 << 21


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None in a workbook
    names: tuple[str, ...]  # "" for a column without a name
    named: bool
    first_line: int  # where the rows start, empty ones included
    sample: list[Record]  # the first rows that are not empty
    decimal: str | None


def settle_layout(path: Path, request: Request) -> Layout:
    reading = request.reading
    lines = _first_lines(path, reading.encoding, reading.skip or 0)
    given = SEPARATOR_NAMES.get(reading.separator or "", reading.separator)
    marks = [given] if given else SEPARATORS
    _refuse_too_wide(path, lines, marks)
    skip = _lines_to_skip(lambda count: (_sample(lines[:count], mark, request, 0) for mark in marks), request)
    splits = {mark: _sample(lines, mark, request, skip) for mark in marks}
    separator = best_separator({mark: _filled(records) for mark, records in splits.items()}, request.names)
    layout = _layout(str(path), splits[separator], separator, request, skip)
    return replace(
        layout, decimal=reading.decimal or decimal_mark(str(path), layout.sample, separator, request)
    )


def sheet_layout(name: str, records: list[Record], request: Request) -> Layout:
    """Finds the layout of cells that need no splitting. The decimal mark is left to the caller."""
    skip = _lines_to_skip(lambda count: [records[:count]], request)
    return _layout(name, [record for record in records if record.line > skip], None, request, skip)


def sheet_top(records: list[Record], request: Request) -> tuple[Record, bool] | None:
    """The record that a sheet's table starts with, if any, and whether that one is a header."""
    skip = _lines_to_skip(lambda count: [records[:count]], request)
    if not (records := [record for record in _filled(records) if record.line > skip]):
        return None
    top, named = find_top(records, request)
    return records[top], named


def _layout(
    name: str, everything: list[Record], separator: str | None, request: Request, skip: int
) -> Layout:
    if not (records := _filled(everything)):
        raise DataError(
            f"{name} has no rows{f' after the {skip} skipped' if skip else ''}. Give at least one."
        )
    top, named = find_top(records, request)
    start, sample = records[top], records[top + named :]
    below = [record for record in everything if record.line > start.line]
    if not sample and request.every_row:
        sample = [record for record in below if len(record.cells) == len(start.cells)]
    if not sample:
        raise DataError(f"{name}:{start.line}: there is a header but no rows. Give at least one row.")
    if top or skip:
        note(f"{name}: the table starts on line {start.line}; the text above it is skipped.")
    guessed = named and request.reading.header is None and not request.names
    if guessed and any(map(looks_numeric, start.cells)):
        note(f"{name}:{start.line} is taken for a header. If it is a row, set `data.header: false`.")
    width = usual_width(sample)
    names = column_names(start, sample, width) if named else ("",) * width
    first = sample[0] if not request.every_row else below[0] if named else start if top else everything[0]
    return Layout(separator, names, named, first.line, sample, None)


def _filled(records: list[Record]) -> list[Record]:
    return [record for record in records if record.filled]


def _refuse_too_wide(path: Path, lines: list[str], marks: Sequence[str]) -> None:
    """Refuses a line of too many cells.

    It counts separators, since splitting such a line five ways takes a minute.
    """
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_FEATURES:
            counts = [line.count(mark) for mark in marks if mark != WHITESPACE]
            if (cells := 1 + (max(counts, default=0) or _gaps(line))) > MAX_FEATURES:
                raise DataError(
                    f"{path}:{number}: this line has {cells:,} cells; the limit is {MAX_FEATURES:,} columns. "
                    "Give each row a line of its own."
                )


def _gaps(line: str) -> int:
    """The runs of spaces between cells."""
    blank = np.frombuffer(line.strip().encode(), np.uint8) <= ord(" ")
    return int(np.count_nonzero(blank[1:] > blank[:-1]))


def _first_lines(path: Path, encoding: str | None, skip: int) -> list[str]:
    sample: list[str] = []
    size = count = 0
    with closing(read_lines(path, encoding)) as lines:
        for number, line in enumerate(lines):
            sample.append(line if number >= skip or number < TITLE_LINES else "\n")
            if number >= skip and line.strip(" \t\r\n,;|"):
                size, count = size + len(line), count + 1
            if count >= SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and count >= JUDGED_ROWS):
                break
            if size > _MOST_SAMPLED and count >= 6:
                break
    return sample if count else sample[:skip]


def _lines_to_skip(readings: Callable[[int], Iterable[list[Record]]], request: Request) -> int:
    """A model's `skip` suited its training file. It must not take the header off a file without titles.

    `readings` gives each way in which so many first lines could be split.
    """
    skip = request.reading.skip or 0
    if skip and request.names and request.reading.header is not False:
        for records in readings(skip + TITLE_LINES):
            marked = [
                record
                for record in _filled(records)
                if count_names(record, request.names) == len(request.names)
            ]
            if marked and marked[-1].line <= skip:
                return marked[-1].line - 1
    return skip


def _sample(lines: list[str], separator: str, request: Request, skip: int) -> list[Record]:
    """A fault in the quotes passes here, and is reported when the rows are read."""
    records: list[Record] = []
    quote = request.reading.quote
    for _ in range(TITLE_LINES):
        try:
            records += split_records(lines[skip:], separator, quote, skip + 1)
            break
        except QuoteError as error:
            with suppress(QuoteError):
                records += split_records(lines[error.line - 1 : error.line], separator, quote, error.line)
            skip = error.line
    return records


def decimal_mark(name: str, sample: list[Record], separator: str | None, request: Request) -> str | None:
    proofs, doubtful = decimal_evidence({cell: None for record in sample for cell in record.cells})
    if request.decimals and request.decimals[0] == separator and not proofs:
        return request.decimals[1]
    if not doubtful or len(proofs) == 1:
        return "," if proofs[","] > proofs["."] else "." if proofs else None
    # A point is taken at its word, except in the semicolon files of countries that group digits with it.
    open_to_doubt = [
        cell for cell in doubtful if "," in cell or separator == ";" or proofs[","] > proofs["."]
    ]
    if not open_to_doubt:
        return "." if proofs else None
    cell = open_to_doubt[0]
    line = next(record.line for record in sample if cell in record.cells)
    raise DataError(
        f"{name}:{line}: {cell!r} could be a fraction or thousands. "
        "Say which mark starts the decimals: `data.decimal: '.'` or `data.decimal: ','`."
    )
