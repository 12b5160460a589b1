"""The columns that a model takes in a request, and what each holds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nettrain.data import Encoding
from nettrain.data.features.features import Features
from nettrain.data.inputs.base import Input
from nettrain.data.inputs.series import Series
from nettrain.data.inputs.window import Window
from nettrain.data.source import Files

FILE_COLUMN = "path"  # of a model that learnt from a folder. `predict` gives its files' names under this.
ARRAY_COLUMN = "input"  # of a model that learnt from an array
TEXT_COLUMN = "text"  # of a model of running text
SOME_DATE = "2024-01-31"


@dataclass(frozen=True)
class Column:
    holds: str  # number, date, duration, category, text, steps, array, image, sound or id
    example: Any = None
    shape: tuple[int, ...] = ()  # of an array
    values: tuple[str, ...] = ()  # of a category
    required: bool = True


class Columns:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding, input = encoding, encoding.input
        from_folder = input.takes_files and input.columns is None
        # Where the main input's files are, if it can be made of files
        self.files = Files(FILE_COLUMN) if from_folder else None
        if given := encoding.reading.files:  # A config may go by position, and JSON goes by name.
            positions = {key: at for key, at in vars(given).items() if isinstance(at, int)}
            self.files = replace(given, **{key: self._name(at) for key, at in positions.items()})
        self.all = self._main()
        for each in encoding.named.values():
            self.all[each.column] = _whole(each.input)
        for keys in filter(None, [self.files, *(each.reading.files for each in encoding.named.values())]):
            times = {keys.start: 0.0, keys.end: 1.0, keys.duration: 1.0}
            self.all |= {
                self._name(key): Column("number", seconds, required=keys is not self.files)
                for key, seconds in times.items()
                if key is not None
            }
        self.all |= {
            name: Column("id", required=False) for name in encoding.schema.ids if name not in self.all
        }

    def holding(self, *kinds: str) -> list[str]:
        return [name for name, column in self.all.items() if column.holds in kinds]

    @cached_property
    def file_columns(self) -> list[str]:
        return self.holding("image", "sound")

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset(self.holding("number"))

    @cached_property
    def positions(self) -> dict[str, int]:
        """If the model goes by position, that of each of its columns. The keys of JSON have no order."""
        schema, features = self.encoding.schema, self.encoding.features
        if features.names is None and not self.encoding.reading.files:
            return {name: at for at, name in enumerate(schema.columns or features.number_columns)}
        return {} if schema.named else {name: at for at, name in enumerate(schema.columns)}

    @cached_property
    def count(self) -> int:
        """The most that its own data has."""
        return max(len(self.encoding.schema.columns), self.encoding.features.number_count)

    @cached_property
    def rows_stand_alone(self) -> bool:
        """Whether each row is one example and has one answer, so that requests can share a table."""
        input = self.encoding.input
        has_lines = isinstance(input, Series) and (input.by is not None or bool(input.step_columns))
        return not (has_lines or input.answers_each_step or isinstance(input, Window))

    def _name(self, key: str | int) -> str:
        return key if isinstance(key, str) else self.encoding.schema.columns[key - (key > 0)]

    def _main(self) -> dict[str, Column]:
        input = self.encoding.input
        if input.predicts_itself:
            return {TEXT_COLUMN: Column("text", "The end")}
        if isinstance(input, Window):
            return _of_window(input) | dict.fromkeys(
                self.encoding.target_names, Column("number", input.usual[0])
            )
        if self.files:
            return {self._name(self.files.column): _whole(input)}
        if isinstance(input, Series) and input.step_columns:
            return dict.fromkeys(input.step_columns, Column("number", 0.0, required=False))
        if input.columns is None:
            return {ARRAY_COLUMN: _whole(input)}
        own = _of_features(input.features)
        if isinstance(input, Series) and input.by is None:
            return {name: Column("steps", [each.example] * input.steps) for name, each in own.items()}
        if isinstance(input, Series) and input.order:
            own[input.order] = Column("date", SOME_DATE) if input.order_style else Column("number", 1)
        return {name: own.get(name, Column("text", "a")) for name in input.columns}


def _of_features(features: Features) -> dict[str, Column]:
    means = (float(f"{mean:.4g}") for mean in features.scaler.fill)
    columns = {
        name: Column("number", mean) for name, mean in zip(features.number_columns, means, strict=True)
    }
    columns |= dict.fromkeys(features.dates, Column("date", SOME_DATE))
    columns |= dict.fromkeys(features.durations, Column("duration", "0:01:30"))
    return columns | {
        each.column: Column("category", next(iter(each.values), None), values=each.values)
        for each in features.categories
    }


def _of_window(input: Window) -> dict[str, Column]:
    time = Column("date", SOME_DATE) if input.time.style else Column("number", 1)
    return {**dict.fromkeys(input.series, Column("text", "a")), input.time.name: time} | {
        each.name: Column("category", each.categories[0], values=each.categories)
        if each.categories
        else Column("number", float(f"{each.center:.4g}"))
        for each in input.covariates
    }


def _whole(input: Input) -> Column:
    """Describes an input that is made of one cell."""
    if input.request.get("audio"):
        return Column("sound")
    if input.request.get("shape"):
        return Column("image")
    if not (features := getattr(input, "features", None)) or not features.number_count:
        return Column("text", "a")
    if not isinstance(input, Series):
        return Column("array", shape=(features.number_count,))
    shape = input.steps, features.number_count
    return Column("array", shape=shape[::-1] if input.channels_first else shape)
