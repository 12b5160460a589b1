"""What a config can say. The fields are the keys, and their types drive reading, writing and the schema."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Le, Lt, MinLen

from nettrain.config.tree import Node, locate
from nettrain.data.settings import DataSettings
from nettrain.engine.schedules import Cosine, Schedule
from nettrain.errors import ConfigError
from nettrain.layers.base import NonNegative
from nettrain.network import Entry
from nettrain.optimizers import AdamW, Optimizer
from nettrain.plan import Precision

MOST = 2**31 - 1  # Epochs times steps must fit in 64 bits.

Count = Annotated[int, Ge(1), Le(MOST)]
Metric = Literal["mistakes", "nll", "auc", "rmse", "mae"]
Keep = Literal["best", "last"]

METRICS_BY_HEAD: dict[str, tuple[Metric, ...]] = {
    "softmax": ("mistakes", "nll", "auc"),
    "mse": ("rmse", "mae"),
    "index_learner": ("mistakes",),
}


def key(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Init:
    main: ClassVar[str] = "from"

    path: Path = field(metadata={"key": "from", "help": "A run folder, exported model or raw file."})
    layers: Count | None = key(None, "Take only this many entries of the network, from the first.")


@dataclass(frozen=True)
class TrainSettings:
    """`precision`, `metric` and `keep` have defaults that depend on the rest: ask the Config for them."""

    epochs: Count = key(20, "Passes over the training rows.")
    batch_size: Count = key(128, "Rows in a step. The last batch of an epoch may be short.")
    seed: Annotated[int, Ge(0), Lt(2**32)] = key(0, "Fixes the starting weights, shuffles and dropout.")
    shuffle: bool = key(True, "Take the rows in a new order each epoch.")
    optimizer: Optimizer = field(default_factory=AdamW, metadata={"help": "The update rule."})
    learning_rate: NonNegative = key(1e-3, "The rate that the schedule starts from.")
    weight_decay: NonNegative = key(0.0, "Leaves biases and norm scales alone.")
    clip_norm: Annotated[float, Gt(0)] | None = key(None, "Scale a longer gradient down to this length.")
    average: Annotated[float, Gt(0), Lt(1)] | None = key(None, "Keep a moving average of the weights.")
    schedule: Schedule = field(default_factory=Cosine, metadata={"help": "How the learning rate falls."})
    warmup: Annotated[float, Ge(0), Le(MOST)] = key(0.0, "Epochs over which the rate first rises linearly.")
    top_k: Annotated[tuple[Count, ...], MinLen(1)] = key((1,), "Count mistakes for each of these k.")
    precision: Precision | None = key(None, "Of products on a GPU. Default: bf16, but tf32 under mse.")
    metric: Metric | None = key(None, "The validation score that keep and patience go by.")
    keep: Keep | None = key(None, "Which epoch's weights are the result. Default: best with data.valid.")
    patience: Count | None = key(None, "Stop after this many epochs without a better validation score.")
    checkpoint_every: NonNegative | None = key(None, "Seconds between checkpoints; 0 is every epoch.")
    init: Init | None = key(None, "Start from these weights.")
    ensemble: Annotated[int, Ge(1), Le(256)] = key(1, "Train so many members, and average their outputs.")
    tensorboard: bool = key(False, "Also write TensorBoard event files into the run folder.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "top_k", tuple(sorted(set(self.top_k))))


@dataclass(frozen=True)
class Config:
    data: DataSettings = field(metadata={"help": "The files and how to read them."})
    network: Annotated[tuple[Entry, ...], MinLen(1)] = field(metadata={"help": "Layers, then a head."})
    train: TrainSettings = field(default_factory=TrainSettings, metadata={"help": "How to train."})
    written: Node | None = field(default=None, compare=False, repr=False, metadata={"key": None})

    def __post_init__(self) -> None:
        self._check_validation_data()
        self._check_against_head()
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
        }
        for setting, is_set in needs.items():
            if is_set and self.data.valid is None:
                raise ValueError(
                    f"train.{setting} goes by validation scores, but there is no data.valid. "
                    "Set data.valid to a file, or to a fraction of the training rows such as 0.1."
                )

    def _check_against_head(self) -> None:
        metrics = METRICS_BY_HEAD.get(self.head)
        if metrics and self.train.metric not in (None, *metrics):
            raise ValueError(
                f"train.metric is {self.train.metric}, which the {self.head} head does not give. "
                f"Use {' or '.join(metrics)}."
            )
        if self.head == "mse" and self.train.schedule.kind == "newbob":
            raise ValueError("train.schedule newbob goes by accuracy, which mse lacks. Use cosine.")
        if self.head == "index_learner" and self.train.ensemble > 1:
            raise ValueError(
                "train.ensemble averages predictions, and an index learner makes none. Remove it, and get "
                "the features with `nettrain embed`, or start an ensemble with another head by train.init."
            )
        if self.head == "mse" and self.train.top_k != (1,):
            raise ValueError("train.top_k counts mistakes among classes, which mse lacks. Remove it.")

    @property
    def head(self) -> str:
        """The kind of the last entry."""
        return self.network[-1].layer.kind

    @property
    def precision(self) -> Precision:
        return self.train.precision or ("tf32" if self.head == "mse" else "bf16")

    @property
    def keep(self) -> Keep:
        return self.train.keep or ("last" if self.data.valid is None else "best")

    def metric(self, classes: int) -> Metric:
        if self.train.metric == "auc" and classes != 2:
            raise ConfigError(
                f"{self.place('train.metric')}: train.metric auc needs two classes, but the data has "
                f"{classes}. Use mistakes or nll."
            )
        if self.head == "softmax" and classes == 2:
            return self.train.metric or "auc"
        return self.train.metric or ("rmse" if self.head == "mse" else "mistakes")

    def filled(self, classes: int) -> "Config":
        """This config with the defaults that depend on the head and the data written out."""
        train = replace(self.train, precision=self.precision, keep=self.keep, metric=self.metric(classes))
        return replace(self, train=train)

    def place(self, dotted_key: str) -> str:
        """Where a key such as `data.label` was set, or else its section: "file:line", or the override."""
        return locate(self.written, dotted_key) if self.written else "config"
