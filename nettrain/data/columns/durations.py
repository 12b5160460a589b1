"""Lengths of time as seconds: 26:03:04, 2 days 03:00:00, 1h 30min, PT1H30M."""

import re

_AMOUNT = r"\d+(?:[.,]\d+)?"
_CLOCK = re.compile(
    r"(?:([+-]?\d+)(?: ?d(?:ays?)?,? |[.:](?=\d\d:\d\d:\d\d)))?"
    r"([+-]?)(?:(\d+):(?=[0-5]\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)",
    re.ASCII,
)
_ISO = re.compile(
    rf"p(?=.)(?:({_AMOUNT})w)?(?:({_AMOUNT})d)?(?:t(?=.)(?:({_AMOUNT})h)?(?:({_AMOUNT})m)?(?:({_AMOUNT})s)?)?",
    re.ASCII,
)
_UNITS = ("weeks?|w", "days?|d", "hours?|hrs?|h", "minutes?|mins?|m", "seconds?|secs?|s", "ms")
_SPELT = re.compile(
    "".join(rf"(?:({_AMOUNT}) ?(?:{unit}),? ?)?" for unit in _UNITS),
    re.ASCII,
)
_SECONDS = (7 * 86400, 86400, 3600, 60, 1, 0.001)


def parse_duration(text: str) -> float | None:
    """Two parts, as in 75:30, are minutes and seconds."""
    if not 0 < len(text) <= 64:
        return None
    text = text.lower()
    if clock := _CLOCK.fullmatch(text):
        days, sign, *parts = clock.groups("0")
        # In -1 days +23:00:00 the sign is the days' alone, and in -1.23:00:00 it is that of all.
        negative = sign == "-" or (days[0] == "-" and "d" not in text)
        return 86400 * int(days) + (-1 if negative else 1) * _total(["0", "0", *parts])
    unsigned = text.removeprefix("-")
    if unsigned and (spelt := _ISO.fullmatch(unsigned) or _SPELT.fullmatch(unsigned)):
        return (1 if unsigned == text else -1) * _total(list(spelt.groups("0")))
    return None


def proves_duration(text: str) -> bool:
    """Whether it can be nothing else: 12:30 may be a time of day, and 5m, 2d or 3s a size or a code."""
    if parse_duration(text) is None:
        return False
    if clock := re.fullmatch(r"(\d+):\d\d(:\d\d([.,]\d+)?)?", text):
        return int(clock[1]) > 24 or (int(clock[1]) == 24 and bool(text[2:].strip(":.,0")))
    return re.fullmatch(rf"-?{_AMOUNT} ?[a-z]|p\d+[wd]", text.lower()) is None


def _total(amounts: list[str]) -> float:
    """The first amount is the weeks."""
    pairs = zip(amounts, _SECONDS, strict=False)
    return sum(float(amount.replace(",", ".")) * unit for amount, unit in pairs)
