"""When two spellings are the same label or category, be they in a file or in a config."""

import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1
_IN_NUMBERS = frozenset("0123456789+-.eE")  # Decimal would also take `inf` and `1_000`.
_TRUTHS: dict[Decimal | str, bool] = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", Decimal(1)), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", Decimal(0)), False),
}
_LETTER_PAIRS = ({"t", "f"}, {"y", "n"})
_INITIALS = {"y": "yes", "n": "no", "t": "true", "f": "false"}
_STATES = {"on", "off"}
# Curly quotes and dashes as a keyboard types them, and no characters of zero width
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\u200b\ufeff\u00ad")
_WORD = re.compile(r"[^\W\d_]{3}")


def by_value(text: str) -> Decimal | str:
    """Returns a key that is the same for `1`, `+1` and `1.0`, yet exact for long codes, which floats would
    merge."""
    try:
        return Decimal(text) if _IN_NUMBERS.issuperset(text) else text
    except InvalidOperation:
        return text


def as_typed(text: str) -> str:
    """Returns a key that is the same whatever the letter case, the spacing or the style of quotes."""
    return " ".join(normalize("NFKC", text).translate(_TYPED).casefold().split())


def has_word(text: str) -> bool:
    """Tells whether a text holds a word.

    In a code of a letter or two, such as `m` or `Aa`, case may carry meaning.
    """
    return _WORD.search(text) is not None


def in_order(values: Iterable[str]) -> tuple[str, ...]:
    """Sorts values as numbers if all are numbers, and otherwise as text."""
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
    """Returns the longest yes and the longest no, if the values are all ways to give those two answers.

    Otherwise it returns all of them.

    Joined files bring several ways. But a lone third word is a third answer, and `off` is not `no`.
    """
    words = {by_value(_INITIALS.get(value.casefold(), value.casefold())) for value in values}
    if len(words) == 3 or (words & _STATES and words - _STATES) or not is_yes_or_no(values):
        return list(values)
    ranked = sorted(values, key=lambda value: (value.isalpha(), len(value), value))
    return list({truth_of(value): value for value in ranked}.values())


class Vocabulary:
    """Finds a value as it is spelt or, if just one known value fits, by number or in another letter case.

    Where the known values are a yes and a no, `True`, `1` and `yes` are also the same. With `typed`, so are
    words that differ in spacing or the style of quotes.
    """

    def __init__(self, known: Sequence[str], yes_and_no: bool = True, typed: bool = False) -> None:
        self.exact = {value: at for at, value in enumerate(known)}
        self.loose: dict[Decimal | str, int] = {}
        for at, value in enumerate(known):
            key = by_value(value.casefold())
            self.loose[key] = UNKNOWN if key in self.loose else at
        self.typed: dict[str, int] = {}
        for at, value in enumerate(known if typed else ()):
            if has_word(value):
                self.typed[as_typed(value)] = UNKNOWN if as_typed(value) in self.typed else at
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
        exact = self.exact
        return np.fromiter((exact[each] if each in exact else self._like(each) for each in values), np.int32)

    def _like(self, value: str) -> int:
        at = self.loose.get(by_value(value.casefold()), UNKNOWN)
        return self.typed.get(as_typed(value), UNKNOWN) if at == UNKNOWN and self.typed else at
