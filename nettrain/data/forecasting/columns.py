"""The columns of a table of series: its time, and those that a forecast draws on besides the label."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nettrain.data.columns.dates import DateStyle, zone_of
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles
from nettrain.data.readers.rows import Array, Indices, SparseColumn
from nettrain.errors import DataError
from nettrain.notes import note, warn
from nettrain.vocabulary import is_yes_or_no

MOST_INDICATORS, MOST_CATEGORIES = 8, 50
_MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])"
_PACKED_DATES = {"%Y%m": re.compile(_MONTH), "%Y%m%d": re.compile(_MONTH + r"(0[1-9]|[12]\d|3[01])")}


@dataclass(frozen=True)
class TimeColumn:
    name: str
    style: DateStyle | None  # None for plain numbers
    zone: float | None = None  # in days ahead of UTC, of the training file's latest time, if that has one

    @classmethod
    def of(cls, sheet: Sheet, roles: Roles, at: int) -> Self:
        kind, values = column_kind(sheet, replace(roles, categorical=frozenset()), at), sheet.words(at).values
        values, name = [value for value in values if not sheet.is_gap(value)], sheet.reader.title(at)
        for format, pattern in _PACKED_DATES.items() if kind == "number" else ():
            kind = DateStyle(format) if all(map(pattern.fullmatch, values)) else kind
        if kind == "number":
            return cls(name, None)
        if not isinstance(kind, DateStyle):
            raise DataError(
                f"{sheet.reader.name}: column {name!r} is `data.time`, but holds neither dates nor numbers"
                f"{f', as in {values[0][:40]!r}' if values else ''}. Give its format under `data.dates`."
            )
        is_zoned = zone_of(values[0]) is not None
        return cls(name, kind, zone_of(max(values, key=lambda v: kind.days(v) or 0)) if is_zoned else None)

    def read(self, sheet: Sheet, at: int) -> tuple[Array, Array]:
        """Each row's time on its own wall clock, and on that of `zone`, which never changes."""
        if self.style is None:
            times = sheet.parse_numbers(at, sheet.words(at), "another column as `data.time`")
            return times, times
        times, words = sheet.days(at, self.style), sheet.words(at)
        if self.zone is None:
            return times, times
        zones = np.array([zone_of(value) for value in words.values], float)[words.codes]
        return times + np.nan_to_num(zones), times + np.where(np.isnan(zones), 0, self.zone)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        return cls(record["name"], record["style"] and DateStyle(**record["style"]), record["zone"])


@dataclass(frozen=True)
class Covariate:
    """A column of numbers, which is standardised, or of categories, whose commonest get an indicator each."""

    name: str
    known: bool  # for the future too
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()  # Of several the first, which is the commonest, needs no indicator.

    @classmethod
    def fit(cls, sheet: Sheet, roles: Roles, at: int, rows: Indices, known: bool) -> Self | None:
        """Fits a covariate to `rows`. None for a column that cannot serve, unless it is `known`."""
        kind, name = column_kind(sheet, roles, at), sheet.reader.title(at)
        tally = sheet.categories(at).tally(rows) if kind == "category" else {}
        if kind == "number" or (tally and is_yes_or_no(tally)):
            numbers = np.sort(_numbers(sheet, at)[rows])  # Sorted, their sum is the same in any file's order.
            if (numbers := numbers[~np.isnan(numbers)]).size:
                return cls(name, known, float(numbers.mean()), float(numbers.std()) or 1.0)
        elif tally and (known or len(tally) <= MOST_CATEGORIES):
            commonest = sorted(tally, key=lambda value: (-tally[value], value))
            return cls(name, known, categories=tuple(commonest[: MOST_INDICATORS + 1]))
        fault = f"{sheet.reader.name}: column {name!r} holds neither numbers nor a few categories"
        if known:
            raise DataError(f"{fault} in the rows that are trained on. Take it out of `data.forecast.known`.")
        note(f"{fault}, and is left out.")
        return None

    @property
    def indicated(self) -> tuple[str, ...]:
        return self.categories[1:] or self.categories

    @property
    def names(self) -> list[str]:
        """The names of its channels."""
        return [f"{self.name}={value}" for value in self.indicated] or [self.name]

    def read(self, sheet: Sheet, at: int) -> list[Array]:
        """Its channels, with NaN for an empty cell."""
        if not self.categories:
            return [(_numbers(sheet, at) - self.center) / self.scale]
        words = sheet.categories(at, self.categories)
        new = [value for value in words.values if value and value not in self.categories]
        if new and len(self.categories) <= MOST_INDICATORS:
            warn(
                f"{sheet.reader.name}: column {self.name!r} holds {some_of(new)}, which training has not "
                f"seen, and which counts as {self.categories[0]!r}."
            )
        values = np.array(words.values, object)
        return [np.where(values == "", np.nan, values == each)[words.codes] for each in self.indicated]


def _numbers(sheet: Sheet, at: int) -> Array:
    numbers = sheet.zeros_and_ones(at)
    return np.asarray(numbers.dense() if isinstance(numbers, SparseColumn) else numbers, np.float64)
