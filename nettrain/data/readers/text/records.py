"""Lines of text split into cells, with their line numbers. Slow, exact, and strict about quotes."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from nettrain.data.readers.files.opening import MAX_LINE
from nettrain.data.source import NO_QUOTE, WHITESPACE

_ALIGNED_CELL = {q: re.compile(rf"{q}((?:[^{q}]|{q}{q})*+){q}(?!\S)|(\S+)") for q in "\"'"}


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def split_records(
    lines: Iterable[str], separator: str, quote: str | None, first_line: int = 1
) -> Iterator[Record]:
    """Cells are trimmed. A blank line gives a record with no filled cell."""
    quote = quote or '"'
    if separator == WHITESPACE:
        return (Record(number, _split_aligned(line, quote)) for number, line in enumerate(lines, first_line))
    return _split_separated(lines, separator, quote, first_line)


def _split_aligned(line: str, quote: str) -> list[str]:
    if quote == NO_QUOTE or quote not in line:
        return line.split()
    return [
        bare or quoted.replace(2 * quote, quote).strip()
        for quoted, bare in _ALIGNED_CELL[quote].findall(line)
    ]


def _split_separated(lines: Iterable[str], separator: str, quote: str, number: int) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    dialect |= {"quoting": csv.QUOTE_NONE} if quote == NO_QUOTE else {"quotechar": quote}
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(recorded(), **dialect):
            if len(taken) > 1:  # Either a cell with a line break, or a stray quote that is swallowing rows.
                list(csv.reader(taken, **dialect, strict=True))
            yield Record(number, [cell.strip() for cell in cells])
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise QuoteError(number) from None
