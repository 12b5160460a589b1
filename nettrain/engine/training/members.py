"""Who trains on what. A member is one network's weights, and a setting is a config that members share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nettrain.engine.buckets import Indices
from nettrain.engine.training.hyperparameters import Hyperparameters
from nettrain.examples import Examples
from nettrain.network import Network

Member = tuple[int, int]  # the number of its setting, and its own among that setting's members


@dataclass(frozen=True)
class Setting:
    """One combination of a blend's values, or one of an ensemble's seeds."""

    network: Network
    hparams: Hyperparameters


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
        """The rows that each fold's members train on."""
        if self.fold_of is None:
            return [np.arange(len(self.train), dtype=np.int32)]
        is_trained = np.less if self.by_time else np.not_equal
        return [np.flatnonzero(is_trained(self.fold_of, fold)).astype(np.int32) for fold in range(self.folds)]

    @property
    def scored(self) -> Examples:
        return self.train if self.valid is None else self.valid

    @cached_property
    def scored_rows(self) -> list[Indices]:
        """The rows that each fold's members are scored on."""
        if self.valid is not None:
            return [np.arange(len(self.valid), dtype=np.int32)] * self.folds
        return [np.flatnonzero(self.fold_of == fold).astype(np.int32) for fold in range(self.folds)]

    @cached_property
    def validated_rows(self) -> Indices:
        """The rows of `scored` that some member is scored on."""
        return np.unique(np.concatenate(self.scored_rows))

    @cached_property
    def validated(self) -> Examples:
        """The validated rows' examples, without their inputs."""
        return self.scored.labels_only.take(self.validated_rows)

    @property
    def epoch_rows(self) -> int:
        return max(map(len, self.trained_rows))

    def steps_per_epoch(self, batch_size: int) -> int:
        """All members take equally many full batches, so the last is filled up with an epoch's first rows."""
        return math.ceil(self.epoch_rows / batch_size)


@dataclass(frozen=True)
class Roster:
    """All the members that a trainer trains. Without a `layout` each setting has one, on all the rows."""

    settings: Mapping[int, Setting]  # by number
    examples: Examples
    reserved: int  # the memory that the plans will need besides the data
    layout: Layout | None = None
    seed: int = 0  # Under a layout it shuffles for all settings, so a fold has the same batches in each.

    @property
    def copies(self) -> int:
        """The members of each setting."""
        return self.layout.members if self.layout else 1

    @property
    def is_one_network(self) -> bool:
        return self.layout is None and len(self.settings) == 1
