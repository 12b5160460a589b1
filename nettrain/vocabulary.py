"""When two spellings are the same label or category, be they in a file or in a config."""

from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal, InvalidOperation

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1
_IN_NUMBERS = frozenset("0123456789+-.eE")  # Decimal would also take `inf` and `1_000`.
_TRUTHS: dict[Decimal | str, bool] = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", Decimal(1)), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", Decimal(0)), False),
}
_LETTER_PAIRS = ({"t", "f"}, {"y", "n"})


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


def truth_of(text: str) -> bool | None:
    return _TRUTHS.get(by_value(text.casefold()))


def is_yes_or_no(values: Collection[str]) -> bool:
    """Letters count only as a pair or beside their word, since `f` and `n` may stand for anything."""
    if not all(truth_of(value) is not None for value in values):
        return False
    spellings = {value.casefold() for value in values}
    initials = {spelling[0] for spelling in spellings if len(spelling) > 1}
    letters = {spelling for spelling in spellings if len(spelling) == 1 and spelling.isalpha()} - initials
    return not letters or letters in _LETTER_PAIRS


def one_yes_and_one_no(values: Collection[str]) -> list[str]:
    """If these are all ways to say yes and no, the longest of each. Otherwise all of them."""
    if not is_yes_or_no(values):
        return list(values)
    ranked = sorted(values, key=lambda value: (value.isalpha(), len(value), value))
    return list({truth_of(value): value for value in ranked}.values())


class Vocabulary:
    """Finds a value as it is spelt or, if just one known value fits, by number or in another letter case.

    Where the known values are a yes and a no, `True`, `1` and `yes` are also the same.
    """

    def __init__(self, known: Sequence[str], yes_and_no: bool = True) -> None:
        self.exact = {value: at for at, value in enumerate(known)}
        self.loose: dict[Decimal | str, int] = {}
        for at, value in enumerate(known):
            key = by_value(value.casefold())
            self.loose[key] = UNKNOWN if key in self.loose else at
        if yes_and_no and len(known) <= 2 and is_yes_or_no(known):
            self._add_truths(known)

    def _add_truths(self, known: Sequence[str]) -> None:
        places = {truth_of(value): at for at, value in enumerate(known)}
        has_letters = any(pair <= self.loose.keys() for pair in _LETTER_PAIRS)
        if len(places) == len(known) and (len(known) == 2 or "".join(known).isalpha()):
            for key, truth in _TRUTHS.items():
                if truth in places and not (has_letters and any(key in pair for pair in _LETTER_PAIRS)):
                    self.loose.setdefault(key, places[truth])

    def find(self, values: Iterable[str]) -> NDArray[np.int32]:
        exact, loose = self.exact, self.loose
        found = (
            exact[value] if value in exact else loose.get(by_value(value.casefold()), UNKNOWN)
            for value in values
        )
        return np.fromiter(found, np.int32)
