"""What a config says of one input: under `data.inputs`, or under `data` itself."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

from nettrain.data.features.mel import Audio
from nettrain.data.features.tokenizer import TokenizerSource
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.keys import ColumnKey, key
from nettrain.data.source import Files, Resize
from nettrain.data.targets.settings import TokenUnit
from nettrain.layers.augment import Augment
from nettrain.plan.sequences import MOST_STEPS

Scale = Literal["standard", "robust", "unit", "none"]
Size = Annotated[int, Gt(0)]
Window = Annotated[int, Ge(1), Le(MOST_STEPS)]

MAX_FEATURES = 10_000_000
KINDS = ("image", "sound", "text", "vector")  # Each is a key, whose value is the input's column.


def _hidden(default: Any) -> Any:
    return field(default=default, metadata={"key": None})


@dataclass(frozen=True)
class InputSettings:
    """An input that is made from one column of the table."""

    image: ColumnKey | None = key("The column with each row's image: its path, or its bytes")
    sound: ColumnKey | None = key("The column with each row's sound: its path, or its bytes")
    text: ColumnKey | None = key("The column with each row's text, which is cut into tokens")
    vector: ColumnKey | None = key("The column with each row's list of numbers, all of one length")
    kind: str | None = key("A plugin's kind of input")
    column: ColumnKey | None = key("The column that a plugin's kind reads")

    folder: str | None = key("Where the paths start, itself from the table's folder")
    start: ColumnKey | None = key("The column with the second at which each row's stretch of a sound starts")
    end: ColumnKey | None = key("The column with the second at which it ends")
    duration: ColumnKey | None = key("The column with its length in seconds, in place of `end`")
    shape: tuple[Size, Size, Size] | None = key("What images are brought to: height, width, channels")
    resize: Resize | None = key("How an image of another shape is brought to `shape`")
    audio: Audio | None = key("How sounds become log-mel steps")
    tokens: TokenUnit | TokenizerSource | None = key("What a text is cut into; by default, words")
    window: Window | None = key("The most tokens in a text, or steps in a training sound")
    scale: Scale | None = key("How numbers are scaled; the default suits the kind")
    augment: Augment | None = key("Random changes to the training rows, made anew in every step")

    # Only a file's own rows have these, and no column.
    is_main: bool = _hidden(False)
    bins: int | None = _hidden(None)
    variants: tuple[tuple[Scale | None, int | None], ...] = _hidden(())
    z_normalize: bool = _hidden(False)
    sequence: bool | StepColumns | None = _hidden(None)
    stepwise: bool = _hidden(False)  # whether the head answers for each step

    def __post_init__(self) -> None:
        if self.shape and (size := math.prod(self.shape)) > MAX_FEATURES:
            raise ValueError(f"shape makes {size:,} input features; the limit is {MAX_FEATURES:,}.")
        if self.is_main:
            return
        if (self.kind is None) != (self.column is None):
            raise ValueError("kind and column go together, for a plugin's kind of input. Give both.")
        if len(given := [each for each in (*KINDS, "kind") if getattr(self, each) is not None]) != 1:
            fault = f"{given[0]} and {given[1]} are both given" if given else "this input has no column"
            raise ValueError(f"{fault}. Give one of {', '.join(KINDS)}, as in {{image: COLUMN}}.")
        self.files  # noqa: B018  (It checks its keys.)

    @property
    def own_kind(self) -> str:
        if self.text is not None and isinstance(self.tokens, TokenizerSource):
            return "pieces"
        return self.kind or next(each for each in KINDS if getattr(self, each) is not None)

    @property
    def unit(self) -> TokenUnit | None:
        """What a text is cut into, unless an encoder's tokenizer cuts it."""
        return self.tokens if isinstance(self.tokens, str) else None

    @property
    def own_column(self) -> ColumnKey:
        return self.columns[0]

    @property
    def files(self) -> Files:
        return Files(self.own_column, self.folder, self.start, self.end, self.duration)

    @property
    def columns(self) -> tuple[ColumnKey, ...]:
        """All that it reads."""
        keys: list[Any] = [getattr(self, each) for each in (*KINDS, "column", "start", "end", "duration")]
        return tuple(each for each in keys if each is not None)


def variant_name(scale: Scale | None, bins: int | None) -> str:
    return f"scale {scale or 'default'}, bins {bins or 'none'}"
