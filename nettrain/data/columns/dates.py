"""Dates and times as days since 1970, and the cycles that they pass through."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

YEAR, WEEK, DAY = 365.2425, 7.0, 1.0
ORDERS = ("dmy", "mdy", "ymd")
FIRST_YEAR = 1969  # of the hundred that a two-digit year may mean, as strptime has it
DOTTED_TIME = "hms"  # 18.30.00, which is only tried once it has failed as a date

_USUAL_YEAR = 1990  # Two-digit years lie as near to it as they can, unless others show their century.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)
}
_TIME = re.compile(
    r"(?:^|T|,? )(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)? ?(?:Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE | re.ASCII,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_DIGITS = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})", re.ASCII)
_YEAR_MONTH = re.compile(r"((?:19|20)\d\d)-(\d\d)", re.ASCII)
_DAY_FIRST = re.compile(r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<m>[a-z]+)\.?,?[- /]?(?P<y>\d{4}|\d\d)")
_MONTH_FIRST = re.compile(r"(?P<m>[a-z]+)\.?[- ](?:(?P<d>\d\d?)(?:st|nd|rd|th)?,?[- ])?(?P<y>\d{4})")
_JAVA_FIELD = re.compile(r"'([^']*)'|(([A-Za-z])\3*)|.")
_JAVA_CODES = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"}
_JAVA_CODES |= {"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_JAVA_CODES |= {"z": "%Z", "Z": "%z", "X": "%z"}


@dataclass(frozen=True)
class DateStyle:
    """How a column spells its dates: the user's `format`, or else the `order` that its cells proved."""

    format: str | None = None
    order: str | None = None
    first_year: int | None = None  # of the hundred that its two-digit years lie in, if it has any

    def days(self, text: str, first_year: int | None = None) -> float | None:
        """Spellings that can be read one way only, such as 2024-03-01, suit every style."""
        if len(text) > 64:
            return None
        first_year = first_year or self.first_year or FIRST_YEAR
        try:
            if self.format:
                moment = datetime.strptime(text, self.format)
                short = "%y" in self.format
                return _days(moment.replace(_full_year(moment.year, first_year)) if short else moment)
        except (ValueError, OverflowError, re.error):
            pass
        try:
            return _parse(text, self.order, first_year)
        except (ValueError, KeyError, OverflowError):
            return None


def zone_of(text: str) -> float | None:
    """The days by which a time is ahead of UTC, if it says."""
    if not (time := _TIME.search(text)) or not (time[5] or text.upper().endswith(("Z", "UTC", "GMT"))):
        return None
    return _zone_minutes(time) / 1440


def _zone_minutes(time: re.Match[str]) -> int:
    sign, hours, minutes = time.groups("0")[4:]
    return (int(hours) * 60 + int(minutes)) * (-1 if sign == "-" else 1)


def _days(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds() / 86400


def _full_year(digits: int, first_year: int) -> int:
    return first_year + (digits - first_year) % 100


def _parse(text: str, order: str | None, first_year: int) -> float:
    if order == DOTTED_TIME and _DIGITS.fullmatch(text):
        text = text.replace(".", ":")
    if time := _TIME.search(text):
        day = text[: time.start()].strip()
        return ((_day(day, order, first_year) if day else 0) * 86400 + _seconds(time)) / 86400
    return float(_day(text, order, first_year))


def _seconds(time: re.Match[str]) -> float:
    hour, minute, second, half = time.groups("0")[:4]
    hours = int(hour)
    if hours > (24 if half == "0" else 12) or int(minute) > 59 or float(second) >= 61:
        raise ValueError(time)
    if half != "0":
        hours = hours % 12 + 12 * (half.upper() == "PM")
    return (hours * 60 + int(minute) - _zone_minutes(time)) * 60 + float(second)


def _day(text: str, order: str | None, first_year: int) -> int:
    text = _WEEKDAY.sub("", text).lower()
    if digits := _DIGITS.fullmatch(text):
        order = "ymd" if len(digits[1]) == 4 else order
        parts = dict(zip(order or "", digits.group(1, 3, 4), strict=True))
    elif month := _YEAR_MONTH.fullmatch(text):
        parts = {"y": month[1], "m": month[2], "d": "1"}
    elif spelt := _DAY_FIRST.fullmatch(text) or _MONTH_FIRST.fullmatch(text):
        parts = spelt.groupdict("1") | {"m": str(_MONTHS[spelt["m"]])}
    else:
        raise ValueError(text)
    if len(parts["y"]) not in (2, 4):
        raise ValueError(text)
    year = int(parts["y"]) if len(parts["y"]) == 4 else _full_year(int(parts["y"]), first_year)
    return (date(year, int(parts["m"]), int(parts["d"])) - _EPOCH.date()).days


def likeliest_styles(values: list[str]) -> list[DateStyle]:
    """The styles that read most of these values. There are several only where their results differ."""
    doubtful = [value for value in values if DateStyle().days(value) is None]
    readings: dict[tuple[float | None, ...], DateStyle] = {(None,) * len(doubtful): DateStyle()}
    for style in (DateStyle(order=order) for order in (*ORDERS, DOTTED_TIME)):
        days = tuple(map(style.days, doubtful))
        if style.order != DOTTED_TIME or all(days.count(None) < other.count(None) for other in readings):
            readings.setdefault(days, style)
    fewest = min(days.count(None) for days in readings)
    return [style for days, style in readings.items() if days.count(None) == fewest]


def with_century(style: DateStyle, values: Iterable[str]) -> DateStyle | None:
    """Puts two-digit years in one unbroken stretch, with room on both sides. None if that is in doubt."""
    short, full = set[int](), set[int]()
    for value in values:
        # The calendar repeats every 400 years, so this moves nothing but a two-digit year.
        if (
            days := style.days(value)
        ) is not None and 0 < days + _EPOCH.toordinal() - 1 < date.max.toordinal():
            year = (_EPOCH + timedelta(days)).year
            (full if days == style.days(value, FIRST_YEAR - 400) else short).add(year)
    if not short:
        return style
    years = sorted(short)
    gaps = [(later - year, later) for year, later in zip([years[-1] - 100, *years], years, strict=False)]
    (widest, start), *others = sorted(gaps, reverse=True)
    rival = others[0][0] if others else 0
    if widest < 2 * rival and not (start == years[0] and widest > rival):
        return None
    middle = start + (100 - widest) / 2
    near = sum(full) / len(full) if full else _USUAL_YEAR
    return replace(style, first_year=max(start - widest // 2 + 100 * round((near - middle) / 100), 1))


def format_of(example: str, order: str) -> str:
    """The `dates` format that reads a cell like this one in this order."""
    digits = _DIGITS.search(example)
    if not digits:
        return "%d/%m/%Y"
    year = "%Y" if len(digits[4]) == 4 else "%y"
    day = digits[2].join({"d": "%d", "m": "%m", "y": year}[part] for part in order)
    time = _TIME.search(example)
    if not time:
        return day
    clock = ("%I" if time[4] else "%H") + ":%M" + (":%S" if time[3] else "") + (" %p" if time[4] else "")
    return day + example[digits.end() : time.start(1)] + clock


def from_java_format(pattern: str) -> str | None:
    """The `strptime` format for one of Java's, such as dd/MM/yyyy, if there is one."""
    parts = []
    for quoted, letters, other in ((m[1], m[2], m[0]) for m in _JAVA_FIELD.finditer(pattern)):
        if not letters:
            parts.append((other if quoted is None else quoted or "'").replace("%", "%%"))
        elif code := _JAVA_CODES.get(letters) or _JAVA_CODES.get(letters[0]):
            parts.append(code)
        else:
            return None
    return "".join(parts)
