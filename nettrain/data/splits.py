"""Takes validation and test fractions out of the training file, and cuts the rest into folds.

The same rows go to the same part every time.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nettrain.data.readers.rows import Array, Indices
from nettrain.data.settings import DataSettings, SplitName
from nettrain.errors import DataError


def hold_out(
    settings: DataSettings, count: int, classes: Array | None, groups: Array | None
) -> dict[SplitName, Indices]:
    """The rows of each fraction, in ascending order. A row with no group is a group of its own."""
    groups = np.arange(count) if groups is None else groups
    _, firsts, group_of, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    strata = np.zeros(len(firsts), np.intp) if classes is None else classes[firsts]
    keys = _shuffle_keys(firsts, settings.split_seed)
    left, taken = np.arange(len(firsts)), {}
    for name, fraction in settings.fractions.items():
        if settings.split == "last":
            queue = left[np.argsort(-firsts[left])][:-1]
        else:
            queue = left[_stratified_order(strata[left], sizes[left], keys[left])]
        if not len(queue) and classes is not None and (classes != strata[group_of]).any():
            queue = left[np.argsort(keys[left])][:-1]  # Groups of mixed classes, as speakers are.
        if not len(queue):
            units = "rows" if settings.group is None else "groups"
            raise DataError(
                f"{settings.train.path} has too few {units} ({len(firsts):,}) to hold any out and "
                "still train on "
                f"each class. Remove `data.{name}`, or give more."
            )
        chosen = queue[: np.abs(np.cumsum(sizes[queue]) - fraction * count).argmin() + 1]
        taken[name] = np.flatnonzero(np.isin(group_of, chosen))
        left = np.setdiff1d(left, chosen)
    return taken


@dataclass(frozen=True)
class Origins:
    """Where the training rows came from, and what keeps them together or apart."""

    settings: DataSettings
    places: Indices  # in the file
    classes: Array | None
    groups: Array | None

    @property
    def units(self) -> int:
        """How many parts the rows could be cut into."""
        return len(self.places if self.groups is None else np.unique(self.groups))

    def folds(self, count: int) -> NDArray[np.int32]:
        """Each row's fold. Folds keep the classes' shares and whole groups, or are consecutive rows."""
        groups = self.places if self.groups is None else self.groups
        _, firsts, group_of, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        if len(firsts) < count:
            raise DataError(
                f"{self.settings.train.path} has {len(firsts):,} training "
                f"{'rows' if self.groups is None else 'groups'}, too few for {count} folds. "
                "Lower train.folds."
            )
        folds, turns = np.empty(len(firsts), np.int32), np.arange(len(firsts))
        if self.settings.split == "last":
            folds[np.argsort(firsts)] = turns * count // len(firsts)
        else:
            strata = np.zeros(len(firsts)) if self.classes is None else self.classes[firsts]
            keys = _shuffle_keys(self.places[firsts], self.settings.split_seed)
            folds[np.lexsort((keys, -sizes, strata))] = turns % count
        return np.asarray(folds[group_of])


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
    """SplitMix64. NumPy's generators may change between releases, and a stored run's test rows must not."""

    def mix(z: Array) -> Array:
        z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
        return np.asarray(z ^ (z >> 31))

    return mix(
        (rows.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) + mix(np.array([seed], np.uint64))
    )
