"""Lines of text split into cells, with their line numbers. Slow, exact, and strict about quotes."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nettrain.data.settings import WHITESPACE

_ALIGNED_CELL = re.compile(r'"((?:[^"]|"")*+)"(?!\S)|(\S+)')


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def split_records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Cells are trimmed. A blank line gives a record with no filled cell."""
    if separator == WHITESPACE:
        return (Record(number, _split_aligned(line)) for number, line in enumerate(lines, first_line))
    return _split_separated(lines, separator, first_line)


def _split_aligned(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return [bare or quoted.replace('""', '"').strip() for quoted, bare in _ALIGNED_CELL.findall(line)]


def _split_separated(lines: Iterable[str], separator: str, number: int) -> Iterator[Record]:
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(recorded(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1:  # Either a cell with a line break, or a stray quote that is swallowing rows.
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            yield Record(number, [cell.strip() for cell in cells])
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise QuoteError(number) from None
