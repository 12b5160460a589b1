"""Settles a text table's separator, header and decimal mark from its first lines."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nettrain.data.columns.numbers import decimal_evidence, looks_numeric
from nettrain.data.readers.files import read_lines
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
from nettrain.data.settings import SEPARATOR_NAMES
from nettrain.errors import DataError
from nettrain.notes import note

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 1000, 1 << 16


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
    separator = best_separator(splits, request.names)
    records = splits[separator]
    if not records:
        raise DataError(
            f"{path} has no rows{f' after the {skip} skipped' if skip else ''}. Give at least one."
        )
    top, named = find_top(records, request)
    sample = records[top + named :]
    if not sample:
        raise DataError(f"{path}:{records[top].line}: there is a header but no rows. Give at least one row.")
    if top or skip:
        start = records[top].line
        note(f"{path}: the table starts on line {start}; the text above it is skipped.")
    guessed = named and reading.header is None and not request.names
    if guessed and any(map(looks_numeric, records[top].cells)):
        note(f"{path}:{records[top].line} is taken for a header. If it is a row, set `data.header: false`.")
    width = usual_width(sample)
    names = column_names(records[top], sample, width) if named else ("",) * width
    layout = Layout(separator, names, named, sample, reading.decimal)
    return layout if reading.decimal else replace(layout, decimal=_decimal_mark(path, layout, request))


def _first_lines(path: Path, encoding: str | None, skip: int) -> list[str]:
    sample: list[str] = []
    size = count = 0
    with closing(read_lines(path, encoding)) as lines:
        for number, line in enumerate(lines):
            sample.append(line if number >= skip or number < TITLE_LINES else "\n")
            if number >= skip and line.strip(" \t\r\n,;|"):
                size, count = size + len(line), count + 1
            if count >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and count >= JUDGED_ROWS):
                break
    return sample if count else sample[:skip]


def _lines_to_skip(lines: list[str], request: Request) -> int:
    """A model's `skip` suited its training file. It must not take the header off a file without titles."""
    skip = request.reading.skip or 0
    if skip and request.names and request.reading.header is not False:
        for separator in SEPARATORS:
            records = _sample(lines[: skip + TITLE_LINES], separator, 0)
            marked = [
                record for record in records if count_names(record, request.names) == len(request.names)
            ]
            if marked and marked[-1].line <= skip:
                return marked[-1].line - 1
    return skip


def _sample(lines: list[str], separator: str, skip: int) -> list[Record]:
    """A fault in the quotes passes here, and is reported when the rows are read."""
    records: list[Record] = []
    for _ in range(TITLE_LINES):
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
