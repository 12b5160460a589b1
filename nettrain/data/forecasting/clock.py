"""The step between a series' times: how it is told, and how times and steps turn into each other.

A time is a plain number, or days since 1970 on the wall clock.
"""

from dataclasses import dataclass

import numpy as np

from nettrain.data.columns.dates import DAY, WEEK, YEAR
from nettrain.data.forecasting.settings import STEPS, Unit
from nettrain.data.readers.rows import Array

HOUR, SECONDS = 3600, 86_400
TOLERANCE = 0.1  # of a step, by which a time may miss its own
LEAST_SHARE = 0.2  # of the distances between neighbouring times, that must be one step
SHORTEST_MONTH = 25  # days, between two months' last business days
LONGEST_SEASON = 1440
EPOCH = np.datetime64("1970-01-01")


@dataclass(frozen=True)
class Clock:
    """A step of `size` units."""

    unit: Unit
    size: float
    tolerance: float = TOLERANCE

    def __str__(self) -> str:
        fitting = ((name, size) for name, (unit, size) in STEPS.items() if unit == self.unit)
        name, size = max((e for e in fitting if self.size % e[1] == 0), key=lambda e: e[1], default=("", 1))
        name, count = name or ("" if self.unit == "numbers" else "second"), self.size / size
        return f"{count:g} {name}{'s' if name and count != 1 else ''}".strip()

    @property
    def is_hourly(self) -> bool:
        """Whether its steps are an hour or less, so that a change of the clocks skips or repeats some."""
        return self.unit == "seconds" and self.size <= HOUR

    def ordinals(self, times: Array) -> Array:
        """Numbers that rise by 1 in each step. A weekend lies between two business days."""
        if self.unit == "months":
            return np.asarray(_dates(times).astype("M8[M]").astype(float) / self.size)
        if self.unit == "business days":
            dates = _dates(times)
            return np.asarray((np.busday_count(EPOCH, dates) - 0.4 * ~np.is_busday(dates)) / self.size)
        return np.asarray(times * (SECONDS if self.unit == "seconds" else 1) / self.size)

    def after(self, times: Array, steps: Array, month_ends: Array) -> Array:
        """The times so many steps on. A day that a month lacks becomes its last, as do the `month_ends`."""
        if self.unit in ("seconds", "numbers"):
            return np.asarray(times + steps * self.size / (SECONDS if self.unit == "seconds" else 1))
        dates, count = _dates(times), steps * int(self.size)
        if self.unit == "business days":
            later = np.busday_offset(dates, count, roll="forward")
        else:
            months = dates.astype("M8[M]")
            last = (months + count + 1).astype("M8[D]") - 1
            later = np.where(month_ends, last, np.minimum(months + count + (dates - months), last))
        return np.asarray(times + (later - dates).astype(float))

    @property
    def seasons(self) -> tuple[int, ...]:
        """The calendar's cycles that are a whole number of steps, the shortest first. A year is 52 weeks."""
        if self.unit == "numbers":
            return ()
        cycles = {"months": [12], "business days": [5, 260]}.get(self.unit)
        if cycles is None:
            short = [] if self.size >= 60 else [HOUR] if HOUR / self.size <= LONGEST_SEASON else [60]
            cycles = [*short, SECONDS, 7 * SECONDS, 364 * SECONDS]
        counts = (cycle / self.size for cycle in cycles)
        return tuple(int(count) for count in counts if count.is_integer() and 1 < count <= LONGEST_SEASON)

    def cycles(self, span: float) -> tuple[float, ...]:
        """The periods in days that the calendar is told by, of those that so many days have twice."""
        if self.unit == "numbers":
            return ()
        days = self.size * {"seconds": 1 / SECONDS, "business days": 1, "months": YEAR / 12}[self.unit]
        periods = [period for period in (DAY, WEEK, YEAR) if 2 * days <= period <= span / 2][:2]
        return tuple(period / overtone for period in periods for overtone in (1, 2))


def is_month_end(times: Array) -> Array:
    dates = _dates(times)
    return np.asarray((dates + 1).astype("M8[M]") != dates.astype("M8[M]"))


def is_repeated_hour(times: Array) -> Array:
    """Whether clocks may go back over these times: on a weekend's night, in spring or autumn."""
    dates = _dates(times)
    is_season = np.isin(dates.astype("M8[M]").astype(int) % 12 + 1, (3, 4, 9, 10, 11))
    return np.asarray(is_season & ~np.is_busday(dates) & (times - dates.astype(float) < 3.999 / 24))


def likely_clocks(earlier: Array, later: Array, are_dates: bool) -> list[Clock]:
    """The steps that may lie between these pairs of a series' neighbouring times, the likeliest first."""
    distances = np.round((later - earlier) * SECONDS, 3) if are_dates else later - earlier
    if not (distances := distances[distances > 0]).size:
        return []
    # Times that were rounded or logged late give distances that are only nearly equal.
    ordered = np.sort(distances)
    groups = np.split(ordered, np.flatnonzero(ordered[1:] > 1.02 * ordered[:-1]) + 1)
    common = [each for each in groups if len(each) >= LEAST_SHARE * len(distances)]
    sizes = [float(np.median(each)) for each in sorted(common, key=len, reverse=True)]
    if not are_dates:
        means = [float(each.mean()) for each in common]
        return [Clock("numbers", float(f"{size:.12g}")) for size in (*sizes, *means)]
    clocks = [Clock("seconds", size) for size in (*sizes, *(60.0 * round(s / 60) for s in sizes if s > 50))]
    if ordered[0] >= SHORTEST_MONTH * SECONDS:
        months = Clock("months", 1).ordinals(later) - Clock("months", 1).ordinals(earlier)
        is_fixed = len(distances) > 3 and ordered[0] < 360 * SECONDS and not (distances % ordered[0]).any()
        if not is_fixed and (size := np.gcd.reduce(months.astype(int))):
            return [Clock("months", float(size)), *clocks]
    if SECONDS in sizes and later.max() - earlier.min() > WEEK:
        return [Clock("business days", 1.0), *clocks]
    return clocks


def _dates(times: Array) -> Array:
    return np.asarray(np.floor(times + 1e-9).astype("M8[D]"))
