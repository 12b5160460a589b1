"""Who trains on what: the settings, and the rows of each of a setting's members."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.training.recipe import Recipe
from nettrain.examples import Examples
from nettrain.network import Network
from nettrain.optimizers.base import Floats, Steps

Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Setting:
    """One combination of a blend's values."""

    network: Network
    recipe: Recipe
    rates: Callable[[Steps, int], Floats]  # at those steps, counted from 0, with so many steps in an epoch


@dataclass(frozen=True)
class Layout:
    """A setting has a member for every fold, `repeats` times over. Its member m leaves out fold m % folds."""

    train: Examples
    fold_of: Indices | None  # of each training row, or -1 for none. Without folds, all train on all rows.
    repeats: int = 1
    valid: Examples | None = None  # Without it, each member is scored on its own fold.
    by_time: bool = False  # A member then leaves out the later folds too.

    @cached_property
    def folds(self) -> int:
        return 1 if self.fold_of is None else int(self.fold_of.max()) + 1

    @property
    def members(self) -> int:
        return self.folds * self.repeats

    @cached_property
    def trained_rows(self) -> list[Indices]:
        """For each fold."""
        if self.fold_of is None:
            return [np.arange(len(self.train), dtype=np.int32)]
        is_trained = np.less if self.by_time else np.not_equal
        return [np.flatnonzero(is_trained(self.fold_of, fold)).astype(np.int32) for fold in range(self.folds)]

    @property
    def scored(self) -> Examples:
        return self.train if self.valid is None else self.valid

    @cached_property
    def scored_rows(self) -> list[Indices]:
        """For each fold."""
        if self.valid is not None:
            return [np.arange(len(self.valid), dtype=np.int32)] * self.folds
        return [np.flatnonzero(self.fold_of == fold).astype(np.int32) for fold in range(self.folds)]

    @cached_property
    def validated_rows(self) -> Indices:
        """Those of `scored` that some member is scored on."""
        return np.unique(np.concatenate(self.scored_rows))

    @cached_property
    def validated(self) -> Examples:
        """Those rows, without their inputs."""
        return self.scored.labels_only.take(self.validated_rows)

    @property
    def epoch_rows(self) -> int:
        return max(map(len, self.trained_rows))

    def steps_per_epoch(self, batch_size: int) -> int:
        """All members take equally many full batches, so the last is filled up with an epoch's first rows."""
        return math.ceil(self.epoch_rows / batch_size)
