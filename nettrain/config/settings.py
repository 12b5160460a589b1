"""What a config can say. The fields are the keys, and their types drive reading, writing and the schema."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, cast

from annotated_types import Ge, Gt, Le, Lt, MinLen

from nettrain.config.blend import MOST_MEMBERS, SETTINGS, Blend, Unread, check_blend, combinations
from nettrain.config.forms import Metric
from nettrain.config.labels import targets_of, with_labels_on_heads, with_pixel_head
from nettrain.config.tree import Node, locate
from nettrain.data.settings import DataSettings
from nettrain.engine.training.schedules import Cosine, Schedule
from nettrain.errors import ConfigError
from nettrain.layers import Head
from nettrain.layers.base import NonNegative, Positive
from nettrain.layers.views import Views
from nettrain.network import Entry
from nettrain.network.entries import head_of
from nettrain.network.steps import answers_each_step
from nettrain.optimizers import AdamW, Optimizer
from nettrain.plan import Precision
from nettrain.spec import Signature

MOST = 2**31 - 1  # Epochs times steps must fit in 64 bits.

Count = Annotated[int, Ge(1), Le(MOST)]
Changes = tuple[tuple[Annotated[int, Ge(0)], Annotated[int, Ge(1)]], ...]
Keep = Literal["best", "last"]
Threshold = Literal["f1", "balanced_accuracy"] | Annotated[float, Ge(0), Le(1)]  # or the best by that score


def key(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def check_pace(name: str, changes: Changes | None) -> None:
    steps = [step for step, _ in changes or ()]
    if steps != sorted(steps) or any(last <= step for step, last in changes or ()):
        raise ValueError(f"{name} needs pairs of a step and a later last step, in the order of their steps.")


@dataclass(frozen=True)
class Init:
    main: ClassVar[str] = "from"

    path: Path = field(metadata={"key": "from", "help": "A run folder, exported model or raw file."})
    layers: Count | None = key(None, "Take only this many entries of the network, from the first.")


@dataclass(frozen=True)
class Distill:
    main: ClassVar[str] = "enabled"

    enabled: bool = key(True, "What `distill: true` and `distill: false` set.")
    network: Annotated[tuple[Entry, ...], MinLen(1)] | None = key(None, "The student's layers, with no head.")
    rows: Annotated[int, Ge(2), Le(MOST)] | None = key(None, "How many mixed rows the student learns from.")
    epochs: Count = key(20, "Passes over those rows.")
    batch_size: Count = key(256, "Rows in a step.")
    learning_rate: NonNegative = key(0.012, "The rate that its cosine starts from.")
    tolerance: NonNegative = key(0.02, "The share by which its loss may exceed the validated one.")
    teachers: tuple[dict[str, Unread], ...] = key(
        (), "Settings that join the blend only to teach the student."
    )
    pace: Changes | None = key(None, "As train.pace, for the student.")

    def __post_init__(self) -> None:
        check_pace("pace", self.pace)
        if not all(self.teachers):
            raise ValueError("teachers lists a setting with no key. Give it those in which it differs.")
        if self.teachers:
            check_blend({SETTINGS: cast(Any, self.teachers)})
        if any(isinstance(entry.layer, Head) for entry in self.network or ()):
            raise ValueError("network has a head, but the student gets those of the teacher. Remove it.")


@dataclass(frozen=True)
class TrainSettings:
    """`precision`, `metric` and `keep` have defaults that depend on the rest: ask the Config for them."""

    epochs: Annotated[int, Ge(0), Le(MOST)] = key(
        20, "Passes over the training rows. 0 keeps a published model."
    )
    batch_size: Count = key(128, "Rows in a step. The last batch of an epoch may be short.")
    accumulate: Count = key(1, "Work through each batch in so many parts, for less memory.")
    seed: Annotated[int, Ge(0), Lt(2**32)] = key(0, "Fixes the starting weights, shuffles and dropout.")
    shuffle: bool = key(True, "Take the rows in a new order each epoch.")
    optimizer: Optimizer = field(default_factory=AdamW, metadata={"help": "The update rule."})
    learning_rate: NonNegative = key(1e-3, "The rate that the schedule starts from.")
    weight_decay: NonNegative = key(0.0, "Leaves biases and norm scales alone.")
    clip_norm: Annotated[float, Gt(0)] | None = key(None, "Scale a longer gradient down to this length.")
    average: Annotated[float, Gt(0), Lt(1)] | None = key(None, "Keep a moving average of the weights.")
    embedding_updates: Literal["dense", "sparse"] = key("dense", "Move every row, or a batch's own.")
    text_rate_factor: NonNegative = key(1.0, "Multiplies the learning rate of free text's n-grams.")
    schedule: Schedule = field(default_factory=Cosine, metadata={"help": "How the learning rate falls."})
    warmup: Annotated[float, Ge(0), Le(MOST)] = key(0.0, "Epochs over which the rate first rises linearly.")
    top_k: Annotated[tuple[Count, ...], MinLen(1)] = key((1,), "Count mistakes for each of these k.")
    precision: Precision | None = key(None, "Of products on a GPU. Default: bf16, but tf32 in regression.")
    metric: Metric | None = key(None, "The validation score that keep and patience go by.")
    keep: Keep | None = key(None, "Which epoch's weights are the result. Default: best, if validated.")
    threshold: Threshold | None = key(None, "Of two classes, call a row positive from this probability.")
    patience: Count | None = key(None, "Stop after this many epochs without a better validation score.")
    time_limit: Positive | None = key(None, "Seconds for the whole command. It shortens the schedule.")
    pace: Changes | None = key(None, "What a time limit settled on: [from this step, end at this step].")
    checkpoint_every: NonNegative | None = key(None, "Seconds between checkpoints; 0 is every epoch.")
    init: Init | None = key(None, "Start from these weights.")
    ensemble: Annotated[int, Ge(1), Le(256)] = key(1, "Train so many members, and average their outputs.")
    folds: Annotated[int, Ge(2), Le(256)] | None = key(None, "Average so many cross-validated networks.")
    blend: Blend | None = key(None, "Lists of values by key. The best mix of their combinations is kept.")
    refit: bool = key(False, "Once validation has made its choices, train again on its rows too.")
    distill: Distill | None = key(None, "At the end, one small network learns the answers, and is the model.")
    views: Views | None = key(None, "Average each image's predictions over mirrored or shifted copies.")
    tensorboard: bool = key(False, "Also write TensorBoard event files into the run folder.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "top_k", tuple(sorted(set(self.top_k))))
        object.__setattr__(self, "blend", self.blend or None)
        object.__setattr__(self, "distill", self.distill if self.distill and self.distill.enabled else None)
        check_blend(self.blend or {})
        check_pace("train.pace", self.pace)
        if self.distill and (varied := [name for name in self.blend or {} if name.startswith("data.")]):
            raise ValueError(
                f"train.distill makes a network that encodes its inputs in one way, but train.blend varies "
                f"{varied[0]}. Remove one of the two."
            )
        needing_epochs = ("folds", "blend", "refit", "distill", "time_limit")
        if not self.epochs and (spare := next(filter(self.__getattribute__, needing_epochs), None)):
            raise ValueError(f"train.epochs is 0, which leaves nothing for train.{spare} to do. Remove that.")
        if self.accumulate > self.batch_size:
            raise ValueError(
                f"train.accumulate is {self.accumulate:,}, but a batch has only {self.batch_size:,} rows to "
                "cut into parts. Set train.batch_size to the rows of all the parts together."
            )
        if self.networks > MOST_MEMBERS:
            raise ValueError(
                f"train.blend, folds and ensemble make {self.networks:,} networks; the limit is "
                f"{MOST_MEMBERS:,}. List fewer values."
            )

    @property
    def networks(self) -> int:
        """How many are trained."""
        settings = math.prod(map(len, (self.blend or {}).values())) + len(self.teachers)
        return settings * (self.folds or 1) * self.ensemble

    @property
    def teachers(self) -> tuple[dict[str, Any], ...]:
        return self.distill.teachers if self.distill else ()

    @property
    def is_blend(self) -> bool:
        return bool(self.blend or self.teachers)

    @property
    def settings(self) -> list[dict[str, Any]]:
        """The blend's combinations, and then the teachers. A setting's number is its place here."""
        return [*combinations(self.blend or {}), *self.teachers]


@dataclass(frozen=True)
class Config:
    data: DataSettings = field(metadata={"help": "The files and how to read them."})
    network: Annotated[tuple[Entry, ...], MinLen(1)] = field(metadata={"help": "Layers, then a head."})
    train: TrainSettings = field(default_factory=TrainSettings, metadata={"help": "How to train."})
    written: Node | None = field(default=None, compare=False, repr=False, metadata={"key": None})

    def __post_init__(self) -> None:
        self._check_validation_data()
        if isinstance(self.network[-1].layer, Head):  # The network reports any other last entry.
            data, network = with_labels_on_heads(self.data, with_pixel_head(self.data, self.network))
            object.__setattr__(self, "network", network)
            head = self.head
            object.__setattr__(self, "data", replace(data, targets=targets_of(data, network)))
            self._check_against(head)
        if self.train.text_rate_factor != 1 and not self.data.text:
            raise ValueError("train.text_rate_factor is for free text, and there is no data.text. Remove it.")
        layers = self.train.init and self.train.init.layers
        if layers and layers > len(self.network):
            raise ValueError(
                f"train.init.layers is {layers}, but the network has only {len(self.network)} entries."
            )

    def _check_validation_data(self) -> None:
        train = self.train
        needs = {
            "keep best": train.keep == "best",
            "patience": train.patience is not None,
            "schedule newbob": train.schedule.kind == "newbob",
            "blend": train.blend is not None,
            "refit": train.refit,
            "distill": train.distill is not None,
            f"threshold {train.threshold}": isinstance(train.threshold, str),
        }
        for setting, is_set in needs.items():
            if is_set and not self.is_validated:
                raise ValueError(
                    f"train.{setting} goes by validation scores, but there is no data.valid. "
                    "Set data.valid to a file, or to a fraction of the training rows such as 0.1; "
                    "or set train.folds."
                )

    def _check_against(self, head: Head) -> None:
        data, train = self.data, self.train
        if train.metric not in (None, *head.metrics):
            raise ValueError(
                f"train.metric is {train.metric}, which the {head.kind} head does not give. "
                f"Use {' or '.join(head.metrics)}."
            )
        settings = {
            "train.schedule newbob": train.schedule.kind == "newbob",
            "train.views": train.views,
            "train.top_k": train.top_k != (1,),
            "data.target": data.target,
            "data.tags": data.tags,
            "data.label_tokens": data.label_tokens,
            "data.window": data.window and not data.tokens,
            "train.ensemble": train.ensemble > 1,
            "train.folds": train.folds,
            "train.blend": train.blend,
        }
        head.check(settings, ValueError)
        for each in (entry.layer for entry in self.network if isinstance(entry.layer, Head)):
            each.check({"train.distill": train.distill}, ValueError)

    @property
    def head(self) -> Head:
        """The one head, or all of them as one. That of a `Network` also knows the data."""
        return head_of(self.network)

    @property
    def stepwise(self) -> bool:
        """Whether the head answers for each step, if the data is sequences."""
        return answers_each_step(self.network, self.data.inputs)

    @property
    def precision(self) -> Precision:
        return self.train.precision or self.head.precision

    @property
    def is_validated(self) -> bool:
        return any(each is not None for each in (self.data.valid, self.train.folds, self.data.forecast))

    @property
    def keep(self) -> Keep:
        return self.train.keep or ("best" if self.is_validated else "last")

    def filled(self, signature: Signature) -> "Config":
        """This config with the defaults that depend on the head and the data written out."""
        try:
            head = self.head.for_signature(signature)
            head.check({"train.folds": self.train.folds, "train.blend": self.train.blend}, ValueError)
        except ValueError as error:
            raise ConfigError(f"{self.place('network')}: {error}") from None
        try:
            metric = head.metric(self.train.metric, signature.target)
        except ValueError as error:
            raise ConfigError(f"{self.place('train.metric')}: train.metric {error}") from None
        if self.train.threshold is not None and (reason := head.why_no_threshold(signature.target)):
            raise ConfigError(
                f"{self.place('train.threshold')}: train.threshold chooses between two classes, but this "
                f"model {reason}. Remove it."
            )
        return replace(
            self, train=replace(self.train, precision=self.precision, keep=self.keep, metric=metric)
        )

    def with_train(self, **keys: Any) -> "Config":
        """Returns a copy with other values for some keys of `train`."""
        return replace(self, train=replace(self.train, **keys))

    def place(self, dotted_key: str) -> str:
        """Where a key such as `data.label` was set, or else its section: "file:line", or the override."""
        return locate(self.written, dotted_key) if self.written else "config"
