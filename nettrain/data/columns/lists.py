"""Cells that hold a list, as JSON, Python, NumPy, R, Spark and Postgres print one."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from nettrain.data.columns.numbers import is_plain_number
from nettrain.vocabulary import truth_of

_EMPTY = ("set()", "character(0)", "integer(0)", "list()")
_ENCLOSED = re.compile(r"\[(.*)\]|\{(.*)\}|c\((.*)\)|\((\s*|['\"].*|.*,\s*[0-9]*)\)", re.DOTALL)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(
    rf"\s*+(?:np\.\w+\(({_QUOTED}|[^()]*+)\)|({_QUOTED})|([^\"',\[\]{{}}][^,\[\]{{}}]*+))\s*+,?", re.DOTALL
)
_NULLS = ("null", "NULL", "None", "NA", "nan", "NaN")
_LISTED_SHARE = 0.9


@dataclass(frozen=True)
class Lists:
    """A column of lists."""

    items: dict[str, list[str]]  # of each cell
    stray: str | None  # a cell that is no list

    @cached_property
    def _lengths(self) -> set[int]:
        return set(map(len, self.items.values()))

    @property
    def of_numbers(self) -> bool:
        return all(map(is_plain_number, chain.from_iterable(self.items.values())))

    @property
    def several(self) -> str | None:
        """A cell with more than one item."""
        return next((cell for cell, items in self.items.items() if len(items) > 1), None)

    @property
    def flag_count(self) -> int:
        """The lists' length, if each is a 0 or 1 for every tag. Otherwise 0."""
        flags = (truth_of(item) is not None for item in chain.from_iterable(self.items.values()))
        return max(self._lengths) if len(self._lengths) == 1 and self._lengths != {1} and all(flags) else 0

    @property
    def are_tags(self) -> bool:
        """`[0, 5]` on every row may be a range, and `[cat]` a class."""
        if len(self._lengths) > 1 or self.flag_count:
            return True
        return not self.of_numbers and (self._lengths != {1} or all(cell[1] in "\"'" for cell in self.items))


def lists_in(counts: Mapping[str, int]) -> Lists | None:
    """Parses cells as lists, or returns None unless nearly all are. `counts` says how often each occurs."""
    items = {cell: found for cell in counts if (found := parse_list(cell)) is not None}
    if any(cell.startswith('c("') for cell in items):  # R prints a list of one as its item.
        items = {cell: [cell] for cell in counts} | items
    if not items or sum(counts[cell] for cell in items) < _LISTED_SHARE * sum(counts.values()):
        return None
    return Lists(items, next((cell for cell in counts if cell not in items), None))


def parse_list(text: str) -> list[str] | None:
    if text in _EMPTY:
        return []
    if not (enclosed := _ENCLOSED.fullmatch(text)):
        return None
    inside = enclosed[enclosed.lastindex or 0].strip()
    if all(map(is_plain_number, inside.split())):  # NumPy puts only spaces between numbers.
        return inside.split()
    items, at = [], 0
    while at < len(inside):
        if not (found := _ITEM.match(inside, at)):
            return None
        item, at = found[found.lastindex or 0].strip(), found.end()
        items += [] if item in _NULLS else [_unquoted(item)]
    return items


def _unquoted(item: str) -> str:
    if not item.startswith(("'", '"')):
        return item
    if "\\" in item:
        with suppress(ValueError):
            return str(json.loads(item))
        with suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(item))
    return item[1:-1]
