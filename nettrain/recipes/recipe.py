"""What every recipe is given, and what it returns. A recipe is a function from a `Problem` to a `Recipe`.

Recipes go by the data alone, never by a clock, so the same file gives the same config.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from nettrain.data import Dataset
from nettrain.data.features.features import Features
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.inputs.table import Table
from nettrain.data.readers.rows import Array
from nettrain.data.settings import DataSettings
from nettrain.spec import INPUT, Goal, InputSpec, TargetSpec

Effort = Literal["quick", "normal", "best"]
Keys = dict[str, Any]  # of a config, with their values
SHARED, JOINED = "shared", "named"  # entries: what several heads read, and the named inputs' features
RESERVED_NAMES = (INPUT, SHARED, JOINED, "x", "inputs", "hidden")  # No input may have an entry's name.
EPOCH_FACTORS: dict[Effort, float] = {"quick": 0.25, "normal": 1, "best": 3}


@dataclass(frozen=True)
class Explained:
    """An entry of the network, or a key's value, with the comment that is written above it."""

    reason: str
    value: Any
    commented_out: bool = False  # It is only suggested.


@dataclass(frozen=True)
class Problem:
    settings: DataSettings
    dataset: Dataset
    head: str | None  # None if there are several
    effort: Effort
    has_gpu: bool
    may_fold: bool = False  # The user has given no validation rows, so folds may take their place.
    time_limit: float | None = field(default=None, kw_only=True)  # in seconds, for `train`
    name: str = INPUT  # of the input that the recipe is for
    other_weights: int = 0  # of the other inputs' branches, which are trained beside it

    @property
    def keys(self) -> DataSettings | InputSettings:
        """Where the config describes the input."""
        return self.settings if self.name == INPUT else self.settings.inputs[self.name]

    @property
    def features(self) -> Features:
        return cast(Table, self.dataset.encoding.inputs[self.name]).features

    @property
    def input(self) -> InputSpec:
        return self.dataset.encoding.signature.inputs[self.name]

    @property
    def target(self) -> TargetSpec:
        return self.dataset.encoding.signature.target

    @property
    def goal(self) -> Goal:
        return self.dataset.encoding.goal

    @property
    def goals(self) -> set[Goal]:
        """The goals of all the heads."""
        return {each.goal for each in self.settings.targets} or {self.goal}

    @property
    def outputs(self) -> int:
        """The number of classes, tags and numbers that the heads predict."""
        targets = self.target.parts.values() or [self.target]
        return sum(len(each.classes) or len(each.numbers.names) for each in targets)

    @property
    def rows(self) -> int:
        return self.dataset.train.rows

    @property
    def lengths(self) -> Array:
        """The number of steps in each training sequence."""
        return self.dataset.train.examples.sequences[self.name].lengths


@dataclass(frozen=True)
class Recipe:
    layers: list[Any]  # up to the head
    train: Keys
    data: Keys = field(default_factory=dict)  # what it sets of `Problem.keys`
    head: Keys = field(default_factory=dict)  # its options
    fixed_features: int = 0  # If the layers learn nothing, the number of features that they give.


def adamw(epochs: int, batch_size: int, rate: float = 0.003, decay: float = 0.05) -> Keys:
    return {
        "epochs": Explained("AdamW, with a learning rate that falls along a cosine.", epochs),
        "batch_size": batch_size,
        "learning_rate": rate,
        "weight_decay": decay,
    }


def held_out_share(rows: int) -> float:
    return 0.2 if rows < 500 else 0.1


def power_of_two(near: float, least: int, most: int) -> int:
    return min(max(1 << max(round(math.log2(near)), 0), least), most)


def one_digit(number: float) -> float:
    return float(f"{number:.1g}")


def convolution(filters: int, **options: Any) -> list[Any]:
    return [{"conv": {"filters": filters, **options, "bias": False}}, "batch_norm", "relu"]


def explained(reason: str, layers: list[Any]) -> list[Any]:
    return [Explained(reason, layers[0]), *layers[1:]]


def wired(entry: Any, source: str | None = None, name: str | None = None) -> Any:
    """The entry with a `from`, a `name` or both."""
    if isinstance(entry, Explained):
        return replace(entry, value=wired(entry.value, source, name))
    keys = {key: value for key, value in (("from", source), ("name", name)) if value}
    return (entry if isinstance(entry, dict) else {entry: {}}) | keys


def plain(value: Any) -> Any:
    """Strips a recipe's value of its comments."""
    if isinstance(value, dict):
        return {
            key: plain(each)
            for key, each in value.items()
            if not (isinstance(each, Explained) and each.commented_out)
        }
    if isinstance(value, list):
        return list(map(plain, value))
    return plain(value.value) if isinstance(value, Explained) else value
