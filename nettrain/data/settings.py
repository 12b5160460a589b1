"""The `data` section of a config."""

import io
import math
from collections import Counter
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Le, Lt

from nettrain.data.sounds.mel import Audio
from nettrain.examples import Residency
from nettrain.layers.augment import Augment
from nettrain.plan.sequences import MOST_STEPS

Format = Literal[
    "csv", "jsonl", "excel", "parquet", "npy", "idx", "libsvm", "arff", "images", "ts", "text", "audio"
]
TokenUnit = Literal["characters", "words"]
Scale = Literal["standard", "robust", "unit", "none"]
Resize = Literal["stretch", "crop", "pad"]
SplitName = Literal["train", "valid", "test"]
ColumnKey = int | str  # a position from 1 (negative: from the end), or a name
Size = Annotated[int, Gt(0)]
Fraction = Annotated[float, Gt(0), Lt(1)]

MAX_FEATURES = 10_000_000
MAX_CLASSES = 10_000_000
WHITESPACE = "whitespace"
NO_QUOTE = "none"
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", " ": WHITESPACE, WHITESPACE: WHITESPACE}

_FOR_RUNNING_TEXT = ("train", "valid", "test", "split", "format", "encoding", "tokens", "window", "residency")


def _key(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Overrides of what is otherwise worked out from a file."""

    format: Format | None = _key("The file's format; `csv` is any separated or aligned text")
    header: bool | None = _key("Whether a line of column names comes first")
    skip: Annotated[int, Ge(0), Lt(2**31)] | None = _key("Lines to pass over at the top")
    separator: str | None = _key("One character, `tab` or `whitespace`")
    quote: str | None = _key("The character that encloses a cell, or `none`")
    sheet: int | str | None = _key("A workbook's sheet: its name, or its position from 1")
    decimal: Literal[".", ","] | None = _key("The decimal mark")
    dates: dict[ColumnKey, str] | None = _key("Date formats by column, such as '%d/%m/%Y'")
    first_year: Annotated[int, Ge(1), Le(9900)] | None = _key(
        "Two-digit years lie in the century from this one"
    )
    missing: tuple[str, ...] | None = _key("The cells that mean 'no value', besides an empty one")
    encoding: str | None = _key("The text encoding, if not UTF-8")
    files: ColumnKey | None = _key("The column that gives each row's image or sound, from the table's folder")
    resize: Resize | None = _key("How an image file of another shape is brought to `shape`")

    def __post_init__(self) -> None:
        mark = WHITESPACE if self.separator is None else self.separator
        if mark not in SEPARATOR_NAMES and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"separator is {mark!r}. Give one ASCII character, `tab` or `whitespace`.")
        if self.quote not in (None, '"', "'", NO_QUOTE) or self.quote == mark:
            raise ValueError(f"quote is {self.quote!r}. Give '\"', \"'\" or `none`, and not the separator.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(
                f"encoding {self.encoding!r} is not known. Give one such as utf-8, utf-16 or cp1252."
            ) from None

    def overrides(self) -> dict[str, Any]:
        """Those keys of this class that are set."""
        values = {key.name: getattr(self, key.name) for key in fields(Reading)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Source(Reading):
    """A data file or image folder, with the overrides that hold for it alone."""

    main: ClassVar[str] = "file"

    file: Path | None = _key("A data file, or a folder of images or sounds")
    inputs: Path | None = _key("An IDX or NPY file of inputs")
    labels: Path | None = _key("An IDX or NPY file with a label for each input")
    weights: Path | None = _key("An IDX or NPY file with a weight for each training row")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.file is None) == (self.inputs is None):
            raise ValueError("Give either `file`, or `inputs` and `labels`.")

    @property
    def path(self) -> Path:
        path = self.file or self.inputs
        assert path is not None
        return path


@dataclass(frozen=True)
class StepColumns:
    """For a table with a line for each step."""

    by: ColumnKey = field(metadata={"help": "Lines that share this column are one sequence"})
    order: ColumnKey | None = _key("The column that orders a sequence's steps; by default, the file does")


@dataclass(frozen=True)
class DataSettings(Reading):
    """Which files to read, and what their columns are for."""

    train: Source = field(metadata={"help": "The training file"})
    valid: Fraction | Source | None = _key("A validation file, or a fraction of the training file")
    test: Fraction | Source | None = _key("A test file, or a fraction of the training file")
    split: Literal["random", "last"] = _key("Which rows a fraction takes", "random")
    split_seed: Annotated[int, Ge(0), Lt(2**64)] = _key("The seed of a random split", 0)
    group: ColumnKey | None = _key("Rows that share this column stay in one split")
    label: ColumnKey | tuple[ColumnKey, ...] | None = _key("The column to predict, or a list of several")
    tags: str | None = _key("What separates the tags in the label column, under multilabel")
    label_tokens: TokenUnit | None = _key("What the label is cut into, under ctc; by default, characters")
    target: Literal["log"] | str | None = _key("`log` trains on ln(1 + y), and predicts y")
    weight: ColumnKey | None = _key("The column that says how much each training row counts")
    classes: Annotated[int, Ge(2), Le(MAX_CLASSES)] | tuple[str, ...] | None = _key(
        "The classes in order, or a count N: for 0 to N-1, or of the labels if they are words"
    )
    label_map: dict[str, str] | None = _key("Labels to rename as they are read")
    id: tuple[ColumnKey, ...] = _key("Columns copied to predictions and not learnt from", ())
    ignore: tuple[ColumnKey, ...] = _key("Columns left out", ())
    categorical: tuple[ColumnKey, ...] = _key("Columns read as categories though they look numeric", ())
    text: tuple[ColumnKey, ...] = _key("Columns of free text, learnt from by their words", ())
    scale: Scale | None = _key("How numbers are scaled; the default suits the format")
    bins: Annotated[int, Ge(2), Le(1024)] | None = _key("Also encode each number by this many ramps")
    z_normalize: bool = _key("Also encode each number by its z-score within its own sequence", False)
    shape: tuple[Size, Size, Size] | None = _key("Read each row as an image: height, width, channels")
    sequence: bool | StepColumns | None = _key("Read an array, or a table's lines, as sequences of steps")
    tokens: TokenUnit | None = _key("What running text, or the one `text` column, is cut into")
    window: Annotated[int, Ge(1), Le(MOST_STEPS)] | None = _key(
        "The most tokens in a row, or steps in a training sound"
    )
    audio: Audio | None = _key("How sound files become log-mel steps")
    residency: Residency | None = _key("Where the rows are held; by default, the fastest place that fits")
    augment: Augment | None = _key("Random changes to the training rows, made anew in every step")
    # The other ways to encode the numbers that a blend tries, each a `scale` and `bins`
    variants: tuple[tuple[Scale | None, int | None], ...] = field(default=(), metadata={"key": None})

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(self.fractions.values()) >= 1:
            raise ValueError("valid and test together take every row. Give smaller fractions.")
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
        self._check_tokens()
        if isinstance(self.classes, tuple):
            _check_classes(self.classes)
        if self.shape and (size := math.prod(self.shape)) > MAX_FEATURES:
            raise ValueError(f"shape makes {size:,} input features; the limit is {MAX_FEATURES:,}.")

    def _check_tokens(self) -> None:
        if self.is_running_text:
            keys = (key for key in fields(self) if key.name not in _FOR_RUNNING_TEXT)
            if spare := next((key.name for key in keys if getattr(self, key.name) != key.default), None):
                raise ValueError(
                    f"{spare} has no meaning for running text, which format: text reads. Remove it."
                )
        elif self.tokens and len(self.text) != 1:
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
    def fractions(self) -> dict[SplitName, float]:
        """Test comes first, so that adding a validation fraction leaves the test rows as they were."""
        held_out: dict[SplitName, object] = {"test": self.test, "valid": self.valid}
        return {name: value for name, value in held_out.items() if isinstance(value, float)}

    @property
    def sources(self) -> list[Source]:
        return [split for split in (self.train, self.valid, self.test) if isinstance(split, Source)]

    @property
    def label_keys(self) -> tuple[ColumnKey, ...]:
        if self.label is None:
            return ()
        return self.label if isinstance(self.label, tuple) else (self.label,)


def _check_classes(classes: tuple[str, ...]) -> None:
    names = Counter(name.strip() for name in classes)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"classes lists {repeated[0]!r} twice. Keep one.")
    if len(names) < 2 or "" in names:
        raise ValueError("classes needs at least two names, none of them empty, or else a count.")


def variant_name(scale: Scale | None, bins: int | None) -> str:
    return f"scale {scale or 'default'}, bins {bins or 'none'}"
