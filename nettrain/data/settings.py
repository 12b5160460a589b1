"""The `data` section of a config."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    field_validator,
    model_validator,
)

Format = Literal["csv", "parquet", "npy", "idx", "libsvm", "arff", "images"]
Scale = Literal["standard", "robust", "unit", "none"]
SplitName = Literal["train", "valid", "test"]

WHITESPACE = "whitespace"
MAX_FEATURES = 10_000_000
MAX_CLASSES = 10_000_000


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def _as_source(value: Any) -> Any:
    return {"file": value} if isinstance(value, str | Path) else value


ColumnKey = StrictInt | str  # a position from 1 (negative: from the end), or a name
ColumnKeys = Annotated[tuple[ColumnKey, ...], BeforeValidator(_listed)]
Positive = Annotated[int, Field(gt=0)]
Fraction = Annotated[float, Field(gt=0, lt=1)]


class Reading(BaseModel):
    """Overrides of what is otherwise worked out from a file."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    format: Format | None = Field(None, description="The file's format; `csv` is any separated text")
    header: bool | None = Field(None, description="Whether a line of column names comes first")
    skip: int | None = Field(None, ge=0, description="Lines to pass over at the top")
    separator: str | None = Field(None, description="One character, `tab` or `whitespace`")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark")
    dates: dict[ColumnKey, str] | None = Field(None, description="Formats by column, such as '%d/%m/%Y'")
    missing: Annotated[tuple[str, ...] | None, BeforeValidator(_listed)] = Field(
        None, description="The cells that mean 'no value', besides an empty one"
    )
    encoding: str | None = Field(None, description="The text encoding, if not UTF-8")

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value in (None, WHITESPACE):
            return value
        value = {"tab": "\t", "\\t": "\t"}.get(value, value)
        if len(value) != 1 or not value.isascii() or value in '"\r\n\0':
            raise ValueError("give one ASCII character other than a quote, or `tab` or `whitespace`")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=value or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("give a text encoding such as utf-8, utf-16, cp1252 or latin-1") from None
        return value

    def overrides(self) -> dict[str, Any]:
        """The keys of this class that are set."""
        return {key: value for key in Reading.model_fields if (value := getattr(self, key)) is not None}


class Source(Reading):
    """A data file or image folder, with the overrides that hold for it alone."""

    file: Path | None = Field(None, description="A data file, or a folder of images")
    inputs: Path | None = Field(None, description="An IDX or NPY file of inputs")
    labels: Path | None = Field(None, description="An IDX or NPY file with a label for each input")

    @model_validator(mode="after")
    def _one_file(self) -> Self:
        if (self.file is None) == (self.inputs is None):
            raise ValueError("give either `file`, or `inputs` and `labels`")
        return self

    @property
    def path(self) -> Path:
        path = self.file or self.inputs
        assert path is not None
        return path


File = Annotated[Source, BeforeValidator(_as_source)]
HeldOut = Annotated[Fraction | File | None, Field(union_mode="left_to_right")]


class DataSettings(Reading):
    """Which files to read, and what their columns are for."""

    train: File = Field(description="The training file")
    valid: HeldOut = Field(None, description="A validation file, or a fraction of the training file")
    test: HeldOut = Field(None, description="A test file, or a fraction of the training file")
    split: Literal["random", "last"] = Field("random", description="Which rows a fraction takes")
    split_seed: int = Field(0, ge=0, lt=2**64, description="The seed of a random split")
    group: ColumnKey | None = Field(None, description="Rows that share this column stay in one split")
    label: ColumnKey | tuple[ColumnKey, ...] | None = Field(None, description="The column(s) to predict")
    classes: Annotated[int, Field(ge=2, le=MAX_CLASSES)] | tuple[str, ...] | None = Field(
        None, description="The classes in order, or a count N for 0 to N-1"
    )
    label_map: dict[str, str] = Field({}, description="Labels to rename as they are read")
    id: ColumnKeys = Field((), description="Columns copied to predictions and not learnt from")
    ignore: ColumnKeys = Field((), description="Columns left out")
    categorical: ColumnKeys = Field((), description="Columns read as categories though they look numeric")
    scale: Scale | None = Field(None, description="How numbers are scaled; the default suits the format")
    shape: tuple[Positive, Positive, Positive] | None = Field(None, description="Height, width and channels")

    @field_validator("valid", "test", mode="before")
    @classmethod
    def _fraction_in_range(cls, value: Any) -> Any:
        """Without this, `valid: 20` would be looked for as a file called 20."""
        try:
            fraction = float(value.removesuffix("%") if isinstance(value, str) else value)
        except (TypeError, ValueError):
            return value
        if not 0 < fraction < 1 or str(value).endswith("%"):
            raise ValueError("give a file, or a fraction between 0 and 1 such as 0.2")
        return fraction

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(self.fractions.values()) >= 1:
            raise ValueError("the `valid` and `test` fractions leave no rows to train on")
        if self.shape and (size := self.shape[0] * self.shape[1] * self.shape[2]) > MAX_FEATURES:
            raise ValueError(f"`shape` makes {size:,} input features; the limit is {MAX_FEATURES:,}")
        return self

    @property
    def fractions(self) -> dict[SplitName, float]:
        """Test comes first, so that adding a validation fraction leaves the test rows as they were."""
        held_out: dict[SplitName, object] = {"test": self.test, "valid": self.valid}
        return {name: value for name, value in held_out.items() if isinstance(value, float)}

    @property
    def label_keys(self) -> tuple[ColumnKey, ...]:
        return tuple(_listed(self.label) or ())
