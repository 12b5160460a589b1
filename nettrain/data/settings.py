"""The `data` section of a config."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Lt

from nettrain.data.features.mel import Audio
from nettrain.data.features.tokenizer import TokenizerSource
from nettrain.data.forecasting.settings import ForecastSettings
from nettrain.data.inputs.settings import InputSettings, Scale, Size, Window
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.keys import ColumnKey, key
from nettrain.data.source import Reading, Source
from nettrain.data.targets.settings import TargetSettings, TokenUnit
from nettrain.examples import Residency
from nettrain.layers.augment import Augment
from nettrain.spec import INPUT, Goal

SplitName = Literal["train", "valid", "test"]
Fraction = Annotated[float, Gt(0), Lt(1)]

MAX_CLASSES = 10_000_000
_FOR_RUNNING_TEXT = ("train", "valid", "test", "split", "format", "encoding", "tokens", "window", "residency")
_FOR_FORECASTS = ("train", "test", "time", "label", "forecast", "id", "ignore", "categorical", "residency")


@dataclass(frozen=True)
class DataSettings(Reading):
    """Which files to read, and what their columns are for."""

    train: Source = field(metadata={"help": "The training file"})
    valid: Fraction | Source | None = key("A validation file, or a fraction of the training file")
    test: Fraction | Source | None = key("A test file, or a fraction of the training file")
    split: Literal["random", "last"] = key("Which rows a fraction takes", "random")
    split_seed: Annotated[int, Ge(0), Lt(2**64)] = key("The seed of a random split", 0)
    group: ColumnKey | None = key("Rows that share this column stay in one split")
    time: ColumnKey | None = key("The column that orders the rows, so that the latest ones are held out")
    label: ColumnKey | tuple[ColumnKey, ...] | None = key("The column to predict, or a list of several")
    forecast: ForecastSettings | None = key("Forecast the label's next steps along `time`")
    tags: str | None = key("What separates the tags in the label column, under multilabel")
    mask_ignore: Annotated[int, Ge(0)] | str | None = key(
        "The masks' value, or #RRGGBB, for pixels to leave out"
    )
    label_tokens: TokenUnit | None = key("What the label is cut into, under ctc; by default, characters")
    target: Literal["log"] | str | None = key("`log` trains on ln(1 + y), and predicts y")
    weight: ColumnKey | None = key("The column that says how much each training row counts")
    classes: Annotated[int, Ge(2), Le(MAX_CLASSES)] | tuple[str, ...] | None = key(
        "The classes in order, or a count N: for 0 to N-1, or of the labels if they are words"
    )
    label_map: dict[str, str] | None = key("Labels to rename as they are read")
    id: tuple[ColumnKey, ...] = key("Columns copied to predictions and not learnt from", ())
    ignore: tuple[ColumnKey, ...] = key("Columns left out", ())
    categorical: tuple[ColumnKey, ...] = key("Columns read as categories though they look numeric", ())
    text: tuple[ColumnKey, ...] = key("Columns of free text, learnt from by their words", ())
    inputs: dict[str, InputSettings] = field(
        default_factory=dict, metadata={"help": "Further inputs by name, each made from a column"}
    )
    scale: Scale | None = key("How numbers are scaled; the default suits the format")
    bins: Annotated[int, Ge(2), Le(1024)] | None = key("Also encode each number by this many ramps")
    z_normalize: bool = key("Also encode each number by its z-score within its own sequence", False)
    shape: tuple[Size, Size, Size] | None = key("Read each row as an image: height, width, channels")
    sequence: bool | StepColumns | None = key("Read an array, or a table's lines, as sequences of steps")
    tokens: TokenUnit | TokenizerSource | None = key(
        "What running text, or the one `text` column, is cut into"
    )
    window: Window | None = key("The most tokens in a row, or steps in a training sound")
    audio: Audio | None = key("How sound files become log-mel steps")
    residency: Residency | None = key("Where the rows are held; by default, the fastest place that fits")
    augment: Augment | None = key("Random changes to the training rows, made anew in every step")
    # The other ways to encode the numbers that a blend tries, each a `scale` and `bins`
    variants: tuple[tuple[Scale | None, int | None], ...] = field(default=(), metadata={"key": None})
    # Where heads name their own labels: one for each of them
    targets: tuple[TargetSettings, ...] = field(default=(), metadata={"key": None})

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(self.fractions.values()) >= 1:
            raise ValueError("valid and test together take every row. Give smaller fractions.")
        if self.time is not None and self.split == "last":
            raise ValueError("split: last goes by the file's order, and time by a column. Keep one.")
        if self.weight is not None and self.train.weights:
            raise ValueError("weight names a column, and train gives a file of weights too. Keep one.")
        if self.target not in (None, "log"):  # The type lets any text in, so that this can advise.
            raise ValueError(
                f"target is {self.target!r}, but can only be log. The column to predict is `label`."
            )
        if self.tags and self.target:
            raise ValueError("target is for numbers, and tags for a multilabel head. Keep one.")
        if self.tags == "":
            raise ValueError("tags is empty. Give what separates them, in quotes: ';' or ' '.")
        if self.has_masks and self.label is not None:
            raise ValueError("masks and label both say what to predict. Keep one.")
        if self.mask_ignore is not None and not self.has_masks:
            raise ValueError("mask_ignore is a value of masks, and there are none. Set masks, or remove it.")
        self._check_forecast()
        self._check_tokens()
        if isinstance(self.classes, tuple):
            _check_classes(self.classes)
        if odd := [name for name in self.inputs if not name.isidentifier() or name == INPUT]:
            raise ValueError(
                f"inputs has one called {odd[0]!r}. Give a name of letters, digits and _, other than "
                f"{INPUT}, which stands for the table's other columns."
            )
        self.main_input(stepwise=False)  # It checks its keys.

    def _spare_key(self, allowed: Container[str]) -> str | None:
        keys = (each for each in fields(self) if each.name not in allowed)
        return next((each.name for each in keys if getattr(self, each.name) not in (each.default, {})), None)

    def _check_forecast(self) -> None:
        if not self.forecast:
            return
        if self.valid is not None or isinstance(self.test, float):
            raise ValueError(
                "a forecaster is validated by forecast.backtests, and tested on a file that continues the "
                f"training file. Remove {'the test fraction' if self.valid is None else 'valid'}."
            )
        if spare := self._spare_key({*_FOR_FORECASTS, "variants", *(each.name for each in fields(Reading))}):
            raise ValueError(f"{spare} has no meaning with forecast. Remove it.")

    def _check_tokens(self) -> None:
        if self.is_running_text:
            if spare := self._spare_key(_FOR_RUNNING_TEXT):
                raise ValueError(
                    f"{spare} has no meaning for running text, which format: text reads. Remove it."
                )
        elif isinstance(self.tokens, str) and len(self.text) != 1:
            raise ValueError("tokens needs `text` to name one column, or for running text, format: text.")
        elif self.tokens and (
            spare := next(filter(self.__getattribute__, ("sequence", "scale", "bins", "z_normalize")), None)
        ):
            raise ValueError(
                f"{spare} is for numbers, and with tokens the network reads text alone. Remove it."
            )

    @property
    def is_running_text(self) -> bool:
        return (self.train.format or self.format) == "text"

    @property
    def has_masks(self) -> bool:
        return bool(self.train.masks or self.masks)

    @property
    def unit(self) -> TokenUnit | None:
        return self.main_input(stepwise=False).unit

    @property
    def fractions(self) -> dict[SplitName, float]:
        """Test comes first, so that adding a validation fraction leaves the test rows as they were."""
        held_out: dict[SplitName, object] = {"test": self.test, "valid": self.valid}
        return {name: value for name, value in held_out.items() if isinstance(value, float)}

    @property
    def sources(self) -> list[Source]:
        return [split for split in (self.train, self.valid, self.test) if isinstance(split, Source)]

    @property
    def label_keys(self) -> tuple[ColumnKey, ...]:
        if self.targets:
            return tuple(dict.fromkeys(key for target in self.targets for key in target.columns))
        if self.label is None:
            return ()
        return self.label if isinstance(self.label, tuple) else (self.label,)

    @property
    def augments(self) -> dict[str, Augment]:
        """Each input's augmentation, by the input's name."""
        every = {INPUT: self.augment} | {name: each.augment for name, each in self.inputs.items()}
        return {name: augment for name, augment in every.items() if augment}

    def main_input(self, stepwise: bool) -> InputSettings:
        """The keys that describe the file's own rows."""
        own = (
            "shape",
            "audio",
            "tokens",
            "window",
            "scale",
            "augment",
            "bins",
            "variants",
            "z_normalize",
            "sequence",
        )
        return InputSettings(is_main=True, stepwise=stepwise, **{key: getattr(self, key) for key in own})

    def target_for(self, goal: Goal) -> TargetSettings:
        """The keys that describe what is predicted, be they here or on the heads."""
        parts = tuple(replace(each, scaled=self.scale != "none") for each in self.targets)
        if goal == "several":
            return TargetSettings(goal, self.label_keys, parts=parts)
        if parts:
            return replace(parts[0], goal=goal)
        if goal == "masks":
            return TargetSettings(goal, classes=self.classes, ignore=self.mask_ignore)
        log, scaled = self.target == "log", self.scale != "none"
        return TargetSettings(goal, self.label_keys, self.classes, self.tags, log, self.label_tokens, scaled)


def _check_classes(classes: tuple[str, ...]) -> None:
    names = Counter(name.strip() for name in classes)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"classes lists {repeated[0]!r} twice. Keep one.")
    if len(names) < 2 or "" in names:
        raise ValueError("classes needs at least two names, none of them empty, or else a count.")
