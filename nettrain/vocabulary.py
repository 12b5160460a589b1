"""When two spellings are the same label or category, be they in a file or in a config."""

from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1
_IN_NUMBERS = frozenset("0123456789+-.eE")  # Decimal would also take `inf` and `1_000`.


def by_value(text: str) -> Decimal | str:
    """The same for `1`, `+1` and `1.0`, yet exact for long codes, which floats would merge."""
    try:
        return Decimal(text) if _IN_NUMBERS.issuperset(text) else text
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

    def find(self, values: Iterable[str]) -> NDArray[np.int32]:
        exact, loose = self.exact, self.loose
        found = (
            exact[value] if value in exact else loose.get(by_value(value.casefold()), UNKNOWN)
            for value in values
        )
        return np.fromiter(found, np.int32)
