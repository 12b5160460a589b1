"""For `init --horizon`: which column is the time, and which tell the series apart."""

import re
from dataclasses import replace

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.inference import Kind, column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import columns_of
from nettrain.data.columns.roles import training_roles
from nettrain.data.forecasting.reading import open_table
from nettrain.data.readers import whole_rows
from nettrain.data.readers.rows import Array, Words
from nettrain.data.settings import DataSettings
from nettrain.data.training_file import training_request
from nettrain.errors import DataError
from nettrain.notes import note

STRAY_SHARE = 0.005  # of the rows, that may repeat a time without being another series'
SAMPLED_ROWS = 400_000
_TIME_NAME = re.compile(
    r"(?<![a-z])(t|ds|time|timestamp|date|step|period|year|week|day)(?![a-z])", re.IGNORECASE
)
_PART_OF_TIME = re.compile(r"year|yr|quarter|qtr|month|mnth|week|day|hour|hr|minute", re.IGNORECASE)


def with_time_and_keys(settings: DataSettings) -> DataSettings:
    """Fills in those that are not given. Without a label, every column of numbers is a series."""
    own, reader = settings.forecast, open_table(settings.train, training_request(settings))
    roles = training_roles(reader, settings)
    assert own
    given = [
        *columns_of(reader, "forecast.series", own.keys),
        *columns_of(reader, "forecast.known", own.known_columns),
    ]
    free = [at for at in (*(at for _, at in roles.inputs), *roles.ids.values()) if at not in given]
    sheet = Sheet(reader, whole_rows(reader, {*free, *([] if roles.time is None else [roles.time])}, ()))
    kinds = {at: column_kind(sheet, roles, at) for at in free if at != roles.time}
    time = _time(sheet, kinds) if roles.time is None else roles.time
    kinds.pop(time, None)
    keys = [] if own.keys else _keys(sheet, kinds, time)
    if parts := [name for name in map(reader.title, keys) if _PART_OF_TIME.fullmatch(name)]:
        raise DataError(
            f"{reader.name}: the time seems to be spread over {some_of([reader.title(time), *parts])}. Join "
            "them into one column of dates or, if they do tell series apart, set `data.forecast.series`."
        )
    numbers = tuple(reader.title(at) for at, kind in kinds.items() if kind == "number" and at not in keys)
    if not roles.labels and numbers:
        note(f"With no --label, every column of numbers is forecast: {some_of(numbers)}.")
        settings = replace(settings, label=numbers if numbers[1:] else numbers[0])
    own = replace(own, series=own.keys or tuple(map(reader.title, keys)))
    return replace(settings, time=settings.time or reader.title(time), forecast=own)


def _time(sheet: Sheet, kinds: dict[int, Kind]) -> int:
    """The dates with most values, or else numbers that rise by even steps. Among those a name decides."""
    if dates := [at for at, kind in kinds.items() if isinstance(kind, DateStyle)]:
        return max(dates, key=lambda at: len(sheet.words(at).values))
    values = {at: np.unique(np.asarray(sheet.numbers(at))) for at, kind in kinds.items() if kind == "number"}
    is_named = {at: bool(_TIME_NAME.search(sheet.reader.title(at))) for at in values}
    fitting = [at for at, own in values.items() if len(own) > 2 and (is_named[at] or _is_even(own))]
    if not fitting:
        raise DataError(
            f"{sheet.reader.name} has no column of dates, or of numbers that rise by even steps. Name the "
            "time as data.time=COLUMN, with its format under `data.dates` if it is an unusual one."
        )
    return max(fitting, key=lambda at: (is_named[at], _is_even(values[at]), len(values[at])))


def _is_even(values: Array) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool(np.isclose(steps, np.median(steps), rtol=0.02).mean() > 0.9)


def _keys(sheet: Sheet, kinds: dict[int, Kind], time: int) -> list[int]:
    """Adds the column that leaves the longest series until no time repeats, then drops any that is spare."""
    times = sheet.words(time).codes
    rows = np.flatnonzero(times <= max(2, int(times.max()) * SAMPLED_ROWS // len(times)))
    words = {at: sheet.words(at) for at, kind in kinds.items() if kind in ("category", "number")}
    columns = {at: each for at, each in words.items() if kinds[at] == "category" or _are_whole(each)}

    def count(keys: list[int], with_time: bool) -> int:
        codes = times[rows].astype(np.int64) * with_time
        for at in keys:
            codes = np.unique(codes * len(columns[at].values) + columns[at].codes[rows], return_inverse=True)[
                1
            ]
        return len(np.unique(codes))

    def suffice(keys: list[int]) -> bool:
        return len(rows) - count(keys, True) <= max(STRAY_SHARE * len(rows), 1)

    keys: list[int] = []
    while not suffice(keys):
        before = count(keys, True)
        counts = {at: count([*keys, at], True) for at in columns if at not in keys}
        lengths = {at: each / count([*keys, at], False) for at, each in counts.items() if each > before}
        if not (lengths := {at: each for at, each in lengths.items() if each >= 2}):
            break
        keys.append(max(lengths, key=lambda at: (round(lengths[at], 1), kinds[at] == "category", counts[at])))
    for at in reversed(list(keys)):
        rest = [each for each in keys if each != at]
        keys = rest if suffice(rest) else keys
    # A file of one series may still name it, and a later file may hold others.
    alone = (at for at, each in columns.items() if kinds[at] == "category" and len(each.values) == 1)
    return sorted(keys) or list(alone)[:1]


def _are_whole(column: Words) -> bool:
    return all(value.removesuffix(".0").isdigit() for value in column.values)
