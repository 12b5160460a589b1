"""Matching labels and categories to the ones that a model knows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from unicodedata import normalize

import numpy as np

from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.readers.rows import Array
from nettrain.notes import warn

UNKNOWN = -1


def by_value(text: str) -> Decimal | str:
    """The same for `1`, `+1` and `1.0`, yet exact for long codes, which floats would merge."""
    try:
        return Decimal(text) if is_plain_number(text) else text
    except InvalidOperation:
        return text


def in_order(values: Iterable[str]) -> tuple[str, ...]:
    """By value if all are numbers, else as text."""
    ordered = sorted(values)
    if all(isinstance(by_value(value), Decimal) for value in ordered):
        ordered.sort(key=by_value)
    return tuple(ordered)


class Vocabulary:
    """Finds a value as it is spelt or, if just one known value fits, by number or in another letter case."""

    def __init__(self, known: Sequence[str]) -> None:
        self.exact = {value: at for at, value in enumerate(known)}
        self.loose: dict[Decimal | str, int] = {}
        for at, value in enumerate(known):
            key = by_value(value.casefold())
            self.loose[key] = UNKNOWN if key in self.loose else at

    def find(self, values: Iterable[str]) -> Array:
        exact, loose = self.exact, self.loose
        found = (
            exact[value] if value in exact else loose.get(by_value(value.casefold()), UNKNOWN)
            for value in values
        )
        return np.fromiter(found, np.int32)


def warn_of_case_twins(what: str, values: Iterable[str], remedy: str) -> None:
    groups = defaultdict(list)
    for value in values:
        groups[" ".join(normalize("NFKC", value).casefold().rstrip(".").split())].append(value)
    if twins := [group for group in groups.values() if len(group) > 1]:
        examples = "; ".join(" and ".join(map(repr, group[:3])) for group in twins[:3])
        warn(
            f"{what} differ only in letter case, spacing or a last dot, and are kept apart: "
            f"{examples}. {remedy}"
        )


def some_of(values: Iterable[str], most: int = 5) -> str:
    listed = list(values)
    return ", ".join(repr(value[:40]) for value in listed[:most]) + ", …" * (len(listed) > most)
