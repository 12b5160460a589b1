"""Series laid out step by step, one after another, with NaN at every step that has no value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nettrain.data.forecasting.clock import Clock, is_month_end, is_repeated_hour, likely_clocks
from nettrain.data.forecasting.lines import Key, Lines, spread, usual_spellings
from nettrain.data.forecasting.settings import Unit
from nettrain.data.readers.rows import Array, Indices
from nettrain.errors import DataError
from nettrain.notes import note

MOST_STEPS_A_LINE, SPARE_STEPS = 100, 100_000  # Emptier series come from a mistyped time or a wrong step.
SET_STEP = "set `data.forecast.step`, as in `15 minutes` or `1 day`"


@dataclass(frozen=True)
class Placed:
    """The lines of a file that lie in a panel, and their places there."""

    lines: Lines
    series: Indices
    steps: Indices  # from the series' first


@dataclass(frozen=True, eq=False)
class Panel:
    """Each series has `lengths` steps of past, and then a horizon of future."""

    clock: Clock
    horizon: int
    keys: list[Key]
    lengths: Indices
    anchors: tuple[Array, Indices, Array]  # a time of each series, its step, and whether it ends its month
    files: list[Placed]  # A later one's lines replace an earlier one's.

    @classmethod
    def of(cls, clock: Clock, horizon: int, past: Sequence[Lines], future: Lines | None = None) -> "Panel":
        """Rows with no value that go on for a horizon beyond the last value are the future too."""
        files = [*past, *filter(None, [future])]
        usual = usual_spellings(files)
        keys = sorted(set(usual.values()), key=_natural_order)
        places = {key: at for at, key in enumerate(keys)}
        numbers = {key: places[each] for key, each in usual.items()}
        series = [np.array([numbers[key] for key in each.keys], np.intp)[each.series] for each in files]
        times = [each.steady_times if clock.is_hourly else each.times for each in files]
        firsts = _least(len(keys), series[: len(past)], times)
        firsts = np.where(np.isinf(firsts), _least(len(keys), series, times), firsts)
        placed = [_placed(clock, *each, firsts) for each in zip(files, series, times, strict=True)]
        lengths = _lengths(placed[: len(past)], len(keys), horizon)
        _check_density(placed[: len(past)], lengths, clock)
        if future:
            ahead = placed[-1].steps - lengths[placed[-1].series]
            placed[-1] = _kept(placed[-1], ahead >= 0)
        placed = [_kept(each, each.steps < lengths[each.series] + horizon) for each in placed]
        for each in placed:
            _check_repeats(each, keys, clock)
        return cls(clock, horizon, keys, lengths, _anchors(clock, placed, firsts), placed)

    @cached_property
    def starts(self) -> Indices:
        """Where each series lies in `values`, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.lengths + self.horizon)])

    @cached_property
    def values(self) -> Array:
        return self._laid_out([each.lines.values for each in self.files])

    @cached_property
    def channels(self) -> list[Array]:
        return [
            self._laid_out([each.lines.channels[at][each.lines.rows] for each in self.files]).astype(
                np.float32
            )
            for at in range(len(self.files[0].lines.channels))
        ]

    def with_channels(self, channels: Sequence[Array]) -> "Panel":
        """Returns a copy with other channels. The panel must come from one file."""
        (file,) = self.files
        return replace(self, files=[replace(file, lines=replace(file.lines, channels=channels))])

    def times(self, series: Indices, steps: Indices) -> Array:
        time, step, month_end = (each[series] for each in self.anchors)
        return self.clock.after(time, steps - step, month_end)

    def steps_before(self, ends: Indices) -> tuple[Indices, Indices]:
        """The series of each step before its series' end, and the step's place in `values`."""
        series, steps = spread(ends)
        return series, self.starts[series] + steps

    def _laid_out(self, columns: Sequence[Array]) -> Array:
        """The two values of an hour that the clocks repeat give their mean."""
        laid_out = np.full(self.starts[-1], np.nan)
        for file, column in zip(self.files, columns, strict=True):
            is_given = ~np.isnan(column)
            places = (self.starts[file.series] + file.steps)[is_given]
            counts, sums = (np.bincount(places, each, len(laid_out)) for each in (None, column[is_given]))
            np.divide(sums, counts, laid_out, where=counts > 0)
        return laid_out


def clock_of(lines: Lines, given: tuple[Unit, float] | None, are_dates: bool, file: str) -> Clock:
    """A step that is `given` takes each time to the nearest of its own."""
    if given and (given[0] != "numbers") != are_dates:
        wanted = "a length of time, such as `1 day`" if are_dates else "a plain number"
        raise DataError(f"{file}: its times need {wanted} as `data.forecast.step`.")
    if given:
        return Clock(given[0], float(given[1]), tolerance=0.5)
    firsts = _least(len(lines.keys), [lines.series], [lines.times])[lines.series]
    clocks = likely_clocks(*lines.neighbors, are_dates)
    misses = [_misses(clock, lines.times, firsts)[1] for clock in clocks]
    if not clocks or min(each.mean() for each in misses) > 0.2:
        fault = "they lie at uneven distances" if len(set(lines.times[:99])) > 1 else "no series has two"
        raise DataError(f"{lines.place(0)}: the step cannot be told from the times, since {fault}. Sum or "
                        f"average the rows for each step, or {SET_STEP}.")  # fmt: skip
    return clocks[int(np.argmin([each.sum() for each in misses]))]


def series_name(key: Key) -> str:
    return f"the series {' / '.join(key)!r}" if key else "the series"


def _natural_order(key: Key) -> list[tuple[int, str]]:
    """Store 2 comes before store 10."""
    return [(len(cell) if cell.isdigit() else 0, cell) for cell in key]


def _least(count: int, series: Sequence[Indices], values: Sequence[Array]) -> Array:
    """Returns the least value of each of `count` series, or infinity where it has none."""
    least = np.full(count, np.inf)
    for own, each in zip(series, values, strict=False):
        np.minimum.at(least, own, each.astype(np.float64))
    return least


def _misses(clock: Clock, times: Array, firsts: Array) -> tuple[Indices, Array]:
    """The step nearest to each time, and whether it is too far."""
    exact = clock.ordinals(times) - clock.ordinals(firsts)
    return np.round(exact).astype(np.intp), np.abs(exact - np.round(exact)) > clock.tolerance


def _placed(clock: Clock, lines: Lines, series: Indices, times: Array, firsts: Array) -> Placed:
    steps, misses = _misses(clock, times, firsts[series])
    if misses.any():
        raise DataError(
            f"{lines.place(int(misses.argmax()))}: its time lies between two of its series' steps, which are "
            f"{clock} apart ({misses.sum():,} such rows). Mend it or, before training, {SET_STEP}."
        )
    return Placed(lines, series, steps)


def _kept(file: Placed, is_kept: Array) -> Placed:
    lines = np.flatnonzero(is_kept)
    return file if is_kept.all() else Placed(file.lines.take(lines), file.series[lines], file.steps[lines])


def _lengths(past: Sequence[Placed], count: int, horizon: int) -> Indices:
    latest = max(each.lines.times[~np.isnan(each.lines.values)].max(initial=-np.inf) for each in past)

    def up_to_last(files: Sequence[Placed]) -> Indices:
        ends = -_least(count, [each.series for each in files], [-1 - each.steps for each in files])
        return np.maximum(ends, 0).astype(np.intp)

    whole, valued = up_to_last(past), up_to_last([_kept(each, each.lines.times <= latest) for each in past])
    return np.where(whole - valued >= horizon, valued, whole)


def _check_density(past: Sequence[Placed], lengths: Indices, clock: Clock) -> None:
    if lengths.sum(dtype=float) <= MOST_STEPS_A_LINE * sum(len(each.steps) for each in past) + SPARE_STEPS:
        return
    longest = lengths.argmax()
    file = next(each for each in reversed(past) if (each.series == longest).any())
    own = np.flatnonzero(file.series == longest)
    stray = own[np.abs(file.steps[own] - np.median(file.steps[own])).argmax()]
    raise DataError(
        f"{file.lines.place(stray)}: its time lies so far from the others that the series has "
        f"{lengths[longest]:,} steps of {clock}, nearly all of them empty. Mend it, or {SET_STEP}."
    )


def _check_repeats(file: Placed, keys: list[Key], clock: Clock) -> None:
    order = np.lexsort((file.steps, file.series))
    is_repeat = (np.diff(file.series[order]) == 0) & (np.diff(file.steps[order]) == 0)
    firsts, repeats = order[:-1][is_repeat], order[1:][is_repeat]
    is_excused = clock.is_hourly & is_repeated_hour(file.lines.times[repeats]) & ~np.isin(firsts, repeats)
    if is_excused.all():
        if len(repeats):
            note(f"{file.lines.place(repeats[0])}: the clocks went back, so this hour's values are averaged.")
        return
    first, repeat = (each[~is_excused][repeats[~is_excused].argmin()] for each in (firsts, repeats))
    raise DataError(
        f"{file.lines.place(repeat)}: {series_name(keys[file.series[repeat]])} has this time already, at "
        f"{file.lines.place(first)} ({(~is_excused).sum():,} such rows). Sum or average the rows of each "
        "step or, if a column tells them apart, list it under `data.forecast.series`."
    )


def _anchors(clock: Clock, files: Sequence[Placed], firsts: Array) -> tuple[Array, Indices, Array]:
    """Months go on from a series' latest day of the month, since some lack the 29th or the 30th."""
    times, steps, month_ends = firsts.copy(), np.zeros(len(firsts), np.intp), np.ones(len(firsts), bool)
    if clock.unit == "months":
        series, own, at = (
            np.concatenate(each)
            for each in zip(*((f.series, f.lines.times, f.steps) for f in files), strict=True)
        )
        dates = np.floor(own).astype("M8[D]")
        order = np.argsort(dates - dates.astype("M8[M]"), kind="stable")
        times[series[order]], steps[series[order]] = own[order], at[order]
        month_ends[series[~is_month_end(own)]] = False
    return times, steps, month_ends
