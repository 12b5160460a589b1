"""A file's lines, each with its series, its time and its values, in the file's own order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.forecasting.columns import TimeColumn
from nettrain.data.readers.rows import Array, Indices, Reader, Words, composed
from nettrain.data.targets.labels import number_labels
from nettrain.errors import DataError

Key = tuple[str, ...]  # of a series: its cells in the key columns


@dataclass(frozen=True)
class Lines:
    keys: list[Key]  # of the series that it holds
    series: Indices  # of each line, as a place in `keys`
    times: Array  # on each line's own wall clock
    steady_times: Array  # on a clock that never changes, where the file says how
    values: Array  # of the label, with NaN for none
    rows: Indices  # of the file. With a column for each series, several lines share one.
    reader: Reader
    channels: Sequence[Array] = ()  # of the covariates, for each row of the file

    @classmethod
    def of(
        cls, sheet: Sheet, time: tuple[TimeColumn, int], keys: Sequence[int], labels: dict[str, int]
    ) -> "Lines":
        """The name of each of several `labels` ends its series' keys."""
        times, steady = time[0].read(sheet, time[1])
        values = (
            number_labels(sheet, tuple(labels.values()), {}) if labels else np.full((len(times), 1), np.nan)
        )
        if (faults := np.isnan(times) & ~np.isnan(values).all(axis=1)).any():
            raise DataError(
                f"{sheet.row_place(int(faults.argmax()))}: the row has a value, but no {time[0].name!r}. "
                "Fill that in, or remove the row."
            )
        rows = np.flatnonzero(~np.isnan(times))
        found, series = distinct_keys([sheet.words(at).renamed(composed) for at in keys], rows)
        if (count := values.shape[1]) > 1:
            found = [(*key, name) for key in found for name in labels]
        series = (series[:, None] * count + np.arange(count)).ravel()
        own = np.repeat(rows, count)
        return cls(found, series, times[own], steady[own], values[rows].ravel(), own, sheet.reader)

    def place(self, line: int) -> str:
        return self.reader.locate(int(self.rows[line]))

    def take(self, lines: Indices) -> "Lines":
        names = ("series", "times", "steady_times", "values", "rows")
        return replace(self, **{name: getattr(self, name)[lines] for name in names})

    @cached_property
    def neighbors(self) -> tuple[Array, Array]:
        """Each time that has a later one in its series, and the next of those."""
        order = np.lexsort((self.times, self.series))
        times, is_pair = self.times[order], np.diff(self.series[order]) == 0
        return times[:-1][is_pair], times[1:][is_pair]

    def for_series(self, keys: Sequence[Key], given: Sequence[int]) -> "Lines":
        """Where its keys have only the `given` parts of those, a line holds for every series that fits it."""
        own = {key: at for at, key in enumerate(self.keys)}
        matches = np.array([own.get(tuple(key[at] for at in given), -1) for key in keys], np.intp)
        order = np.argsort(self.series, kind="stable")
        firsts, ends = (np.searchsorted(self.series[order], matches, side) for side in ("left", "right"))
        series, steps = spread(ends - firsts)
        return replace(self.take(order[firsts[series] + steps]), keys=list(keys), series=series)


def distinct_keys(columns: Sequence[Words], rows: Indices) -> tuple[list[Key], Indices]:
    """The combinations of cells in those rows, and each row's place among them."""
    places, firsts = np.zeros(len(rows), np.intp), np.zeros(min(len(rows), 1), np.intp)
    for column in columns:
        codes = places * len(column.values) + column.codes[rows]
        _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    cells = [Words(column.values, column.codes[rows[firsts]]).cells() for column in columns]
    return list(zip(*cells, strict=True)) if columns else [()] * len(firsts), places


def usual_spellings(files: Sequence[Lines]) -> dict[Key, Key]:
    """Maps each key to its series' usual one, which is the commonest in the first file that has any.

    Keys that differ only in letter case are one series, unless a file gives two of them the same time.
    """
    numbers: dict[Key, int] = {}
    group_of = {
        key: numbers.setdefault(tuple(map(str.casefold, key)), len(numbers))
        for each in files
        for key in each.keys
    }
    if len(numbers) == len(group_of):
        return {key: key for key in group_of}
    apart, usual = set[int](), dict[int, Key]()
    for each in files:
        groups = np.array([group_of[key] for key in each.keys], np.intp)[each.series]
        order = np.lexsort((each.times, groups))
        same_group, same_time, same_key = (np.diff(x[order]) == 0 for x in (groups, each.times, each.series))
        apart.update(groups[order[1:][same_group & same_time & ~same_key]].tolist())
        for at in np.argsort(-np.bincount(each.series, minlength=len(each.keys)), kind="stable"):
            usual.setdefault(group_of[each.keys[at]], each.keys[at])
    return {key: key if group in apart else usual[group] for key, group in group_of.items()}


def spread(counts: Array) -> tuple[Indices, Indices]:
    """Returns each item's run and its place in it, given the length of each run."""
    runs = np.repeat(np.arange(len(counts)), counts)
    return runs, np.arange(len(runs)) - (np.cumsum(counts) - counts)[runs]
