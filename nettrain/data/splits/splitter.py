"""Takes validation and test fractions out of the training file, and cuts the rest into folds.

The same rows go to the same part every time.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.data.readers.rows import Array, Indices
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.splits.hashing import mix
from nettrain.data.splits.record import TEST, TRAINED, UNSEEN, VALID
from nettrain.errors import DataError

PARTS: dict[str, int] = {"train": TRAINED, "valid": VALID, "test": TEST}
VALIDATED_SHARE = 0.5  # of the rows, the latest, that folds by time are validated on


@dataclass(frozen=True)
class Splitter:
    """Each array has an item for each example. Rows go to a part in *units*: alone, by group or by time."""

    settings: DataSettings
    places: Indices  # in the file
    hashes: Array
    classes: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    earlier: Array | None = None  # the part that it had for the model that this run starts from
    by_chance: float = 0.0  # the share of rows that have a copy by mere chance

    def take(self, rows: Indices) -> "Splitter":
        values = ((key.name, getattr(self, key.name)) for key in fields(self))
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in values if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    @property
    def units(self) -> int:
        """The most folds that the rows could be cut into."""
        return len(self._sizes) - (self.times is not None)

    def hold_out(self) -> dict[SplitName, Indices]:
        """The examples of each fraction, in ascending order."""
        left, taken = np.arange(len(self._sizes)), {}
        for name, fraction in self.settings.fractions.items():
            queue = self._queue(left, name)
            chosen = self._first_of(queue, fraction * len(self.places))
            if (self._earlier[chosen] >= TRAINED).any():
                chosen = self._never_learnt(queue, name)
            taken[name] = np.flatnonzero(np.isin(self._unit_of, chosen))
            left = np.setdiff1d(left, chosen)
        return taken

    def folds(self, count: int) -> NDArray[np.int32]:
        """Each example's fold, or TRAINED for one that no network is validated on."""
        if self.units < count:
            raise DataError(
                f"{self.settings.train.path} has {len(self._sizes):,} training {self._unit_name}, too few "
                f"for {count} folds. Lower train.folds."
            )
        folds = self._folds_in_turn(count) if self.times is None else self._folds_by_time(count)
        if len(np.unique(folds[folds >= 0])) < count:
            raise self._all_learnt(f"for {count} folds", "train.folds")
        return np.asarray(folds[self._unit_of], np.int32)

    @cached_property
    def _unit_of(self) -> Indices:
        """Numbers the rows or groups that are held out whole, under `data.time` from the earliest.

        A group's time is that of its latest row.
        """
        units = np.unique(self.places if self.groups is None else self.groups, return_inverse=True)[1]
        if self.times is None:
            return units
        latest = np.full(units.max() + 1, -np.inf)
        np.fmax.at(latest, units, self.times)
        return np.unique(latest[units], return_inverse=True)[1]

    @cached_property
    def _firsts(self) -> Indices:
        return np.unique(self._unit_of, return_index=True)[1]

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self._unit_of)

    @property
    def _strata(self) -> Array:
        return np.zeros(len(self._sizes), np.intp) if self.classes is None else self.classes[self._firsts]

    @property
    def _unit_name(self) -> str:
        return "different times" if self.times is not None else "rows" if self.groups is None else "groups"

    @property
    def _is_ordered(self) -> bool:
        return self.times is not None or self.settings.split == "last"

    @cached_property
    def _earlier(self) -> Array:
        """Each unit's part for the earlier model. One whose rows lay in several folds was learnt by all."""
        highest, lowest = np.full(len(self._sizes), UNSEEN), np.full(len(self._sizes), np.inf)
        if self.earlier is not None:
            learnt = self.earlier >= TRAINED
            np.maximum.at(highest, self._unit_of, self.earlier)
            np.minimum.at(lowest, self._unit_of[learnt], self.earlier[learnt])
        return np.where(lowest < highest, TRAINED, highest)

    def _queue(self, left: Indices, name: SplitName) -> Indices:
        """The units that may be held out, in the order in which they are taken."""
        strata, keys = self._strata, _shuffle_keys(self._firsts, self.settings.split_seed)
        if self._is_ordered:
            queue = (left if self.times is not None else left[np.argsort(self._firsts[left])])[:0:-1]
        else:
            queue = left[_stratified_order(strata[left], self._sizes[left], keys[left])]
        is_mixed = self.classes is not None and (self.classes != strata[self._unit_of]).any()
        if not len(queue) and is_mixed:  # Groups of mixed classes, as speakers are.
            queue = left[np.argsort(keys[left])][:-1]
        if not len(queue):
            raise DataError(
                f"{self.settings.train.path} has too few {self._unit_name} ({len(self._sizes):,}) to hold "
                f"any out and still train on each class. Remove `data.{name}`, or give more."
            )
        return queue

    def _first_of(self, queue: Indices, rows: float) -> Indices:
        return queue[: np.abs(np.cumsum(self._sizes[queue]) - rows).argmin() + 1]

    def _never_learnt(self, queue: Indices, name: SplitName) -> Indices:
        """Takes the rows that the earlier model held out, and of new rows no more than their share."""
        fractions, earlier = self.settings.fractions, self._earlier
        total, is_free = sum(fractions.values()), earlier[queue] < TRAINED
        if self._is_ordered:
            queue, spare = queue[: is_free.argmin()], self._sizes[earlier < TRAINED].sum()
        else:
            queue = queue[is_free]
            queue = queue[np.lexsort((earlier[queue] != UNSEEN, earlier[queue] != PARTS[name]))]
            spare = self._sizes @ np.where(earlier == UNSEEN, total, earlier < TRAINED)
        if not len(queue):
            raise self._all_learnt(f"for `data.{name}`", f"data.{name}")
        return self._first_of(queue, fractions[name] * min(len(self.places), spare / total))

    def _folds_in_turn(self, count: int) -> Array:
        """They keep the classes' shares, or are consecutive rows. A row that was learnt keeps its fold."""
        folds, free = self._earlier.copy(), np.flatnonzero(self._earlier < TRAINED)
        turns, firsts = np.arange(len(free)), self._firsts[free]
        if self.settings.split == "last":
            folds[free[np.argsort(firsts)]] = turns * count // max(len(free), 1)
        else:
            keys = _shuffle_keys(self.places[firsts], self.settings.split_seed)
            folds[free[np.lexsort((keys, -self._sizes[free], self._strata[free]))]] = turns % count
        return folds

    def _folds_by_time(self, count: int) -> Array:
        """Stretches of about equally many rows. Each starts after all that its network has learnt."""
        ends, turns, units = np.cumsum(self._sizes), np.arange(count), np.arange(len(self._sizes))

        def stretches(first_row: float) -> Array:
            starts = 1 + np.searchsorted(ends, first_row + turns * (ends[-1] - first_row) / count)
            starts = turns + np.maximum.accumulate(np.minimum(starts - turns, len(units) - count))
            return np.searchsorted(starts, units, "right") - 1

        folds, learnt = stretches((1 - VALIDATED_SHARE) * ends[-1]), self._earlier >= TRAINED
        if not (learnt & (folds >= 0) & (folds != self._earlier)).any():
            return folds
        last = units[learnt][-1]
        return np.where(units > last, stretches(max(ends[last], (1 - VALIDATED_SHARE) * ends[-1])), TRAINED)

    def _all_learnt(self, purpose: str, key: str) -> DataError:
        later = " later" if self._is_ordered else ""
        return DataError(
            f"{self.settings.train.path} has too few{later} rows {purpose} that the model of `train.init` "
            "has not learnt, and a score on learnt rows would flatter. Add new rows, or remove "
            f"`{key}` and give held-out rows as a file of their own."
        )


def _stratified_order(strata: Array, sizes: Array, keys: Array) -> Indices:
    """An order whose every start has each class in proportion. One group of each is left out, to train on."""
    order = np.lexsort((keys, strata))
    strata, sizes, keys = strata[order], sizes[order], keys[order]
    totals = np.bincount(strata, sizes)
    within = np.cumsum(sizes) - (np.cumsum(totals) - totals)[strata]
    spare = np.flatnonzero(within < totals[strata])
    progress = (within - sizes / 2) / totals[strata]
    return order[spare[np.lexsort((keys[spare], progress[spare]))]]


def _shuffle_keys(rows: Array, seed: int) -> Array:
    return mix(
        (rows.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) + mix(np.array([seed], np.uint64))
    )
