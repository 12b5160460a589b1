"""Numbers as people and spreadsheets spell them: 1.5, 1,5, 1.234,50 €, (3), 12%."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

# Minus signs, and the full-width signs and digits of East Asian keyboards
_TO_ASCII = str.maketrans("\u2212\u2013", "--") | {code: code - 0xFEE0 for code in range(0xFF04, 0xFF1A)}
_DRESSED = re.compile(r"([+-]?)[$€£¥₹]?\s?([+-]?)([0-9.,].*?)\s?([$€£¥₹%]?)")
_SPACERS = " '\u2019\u00a0\u202f"
_EITHER_WAY = re.compile(r"[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*")
_WITH_UNIT = re.compile(r"[+-]?[0-9][0-9.,]*+\s?((?![-_])[^\s0-9]{1,10})")
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_NO_VALUE = re.compile(
    r"#?n\W?[ad]\.?|unknown|unk|none|nil|missing|not (available|applicable|known)|no data|[-\u2013\u2014.?]+",
    re.IGNORECASE,
)


def _plain_pattern(mark: str) -> re.Pattern[str]:
    return re.compile(rf"[+-]?([0-9]+([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?")


def _grouped_pattern(mark: str, spacers: str) -> re.Pattern[str]:
    return re.compile(rf"[1-9][0-9]{{0,2}}([{spacers}])([0-9]{{2,3}}\1)*[0-9]{{3}}([{mark}][0-9]+)?")


PLAIN = {None: _plain_pattern("."), ".": _plain_pattern("."), ",": _plain_pattern(",")}
_GROUPED = {
    None: _grouped_pattern(".", _SPACERS),
    ".": _grouped_pattern(".", _SPACERS + ","),
    ",": _grouped_pattern(",", _SPACERS + "."),
}


def is_plain_number(text: str, decimal: str | None = ".") -> bool:
    return PLAIN[decimal].fullmatch(text) is not None


def parse_number(text: str, decimal: str | None) -> float | None:
    """The value of a trimmed cell. While the `decimal` mark is unknown, no cell with a comma has one."""
    if is_plain_number(text, decimal):
        return float(text.replace(",", "."))
    if _INFINITE.fullmatch(text):
        return float(text)
    if len(text) > 64:
        return None
    bracketed = text.startswith("(") and text.endswith(")")  # an accountant's negative
    if text.endswith("-"):  # and a ledger's
        text = "-" + text[:-1]
    dressed = _DRESSED.fullmatch((text[1:-1] if bracketed else text).translate(_TO_ASCII))
    if not dressed:
        return None
    sign, digits, unit = dressed[1] + dressed[2] + ("-" if bracketed else ""), dressed[3], dressed[4]
    if grouped := _GROUPED[decimal].fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    if len(sign) > 1 or not is_plain_number(digits, decimal):
        return None
    value = float(sign + digits.replace(",", "."))
    return value / 100 if unit == "%" else value


def looks_numeric(text: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    if text[:1].isalpha():  # A column may have a million different words.
        return _INFINITE.fullmatch(text) is not None
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def says_no_value(text: str) -> bool:
    """Words such as `unknown` and `-`. They are a category among others, but a gap among numbers or dates."""
    return _NO_VALUE.fullmatch(text) is not None


@lru_cache(maxsize=16)  # Each call of `predict` asks again.
def missing_numbers(words: tuple[str, ...], decimal: str | None) -> tuple[float, ...]:
    """Returns the numbers, such as -200, among the words that mean "no value"."""
    numbers = {parse_number(word, mark) for word in words for mark in (".", decimal)}
    return tuple(sorted(number for number in numbers if number is not None))


def unit_of(text: str) -> str | None:
    """The `kg` of a cell like `12.5 kg`, in lower case and without the `s` of a plural."""
    if not (found := _WITH_UNIT.fullmatch(text)) or looks_numeric(text):
        return None
    return re.sub(r"(?<=[a-z]{2})s$", "", found[1].casefold())


def without_unit(text: str, unit: str) -> str:
    """Any other unit stays, so that the cell is no number."""
    found = _WITH_UNIT.fullmatch(text)
    return text[: found.start(1)].rstrip() if found and unit_of(text) == unit else text


def decimal_evidence(cells: Iterable[str]) -> tuple[Counter[str], list[str]]:
    """Counts the cells that prove each decimal mark, and lists those like 1,234 that suit both."""
    proofs: Counter[str] = Counter()
    doubtful = []
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                proofs[marks[0]] += 1
            elif marks and _EITHER_WAY.fullmatch(cell):
                doubtful.append(cell)
    return proofs, doubtful
