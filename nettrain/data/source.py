"""A data file, and the keys that say how it is read."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Le, Lt

from nettrain.data.keys import ColumnKey, key

Format = Literal[
    "csv",
    "jsonl",
    "excel",
    "parquet",
    "npy",
    "idx",
    "libsvm",
    "arff",
    "images",
    "ts",
    "text",
    "audio",
    "fasttext",
    "texts",
    "tsf",
    "conll",
]

WHITESPACE = "whitespace"
NO_QUOTE = "none"
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", " ": WHITESPACE, WHITESPACE: WHITESPACE}


@dataclass(frozen=True)
class Files:
    """Where a table's images or sounds are."""

    main: ClassVar[str] = "column"

    column: ColumnKey = field(metadata={"help": "The column with each row's file: its path, or its bytes"})
    folder: str | None = key("Where the paths start, itself from the table's folder")
    start: ColumnKey | None = key("The column with the second at which each row's stretch of a sound starts")
    end: ColumnKey | None = key("The column with the second at which it ends")
    duration: ColumnKey | None = key("The column with its length in seconds, in place of `end`")

    def __post_init__(self) -> None:
        if self.end is not None and self.duration is not None:
            raise ValueError("end and duration both say where a stretch ends. Keep one.")
        if self.start is None and (self.end, self.duration) != (None, None):
            raise ValueError("start is missing. Name the column that says where each stretch starts.")


@dataclass(frozen=True)
class MaskFiles:
    """Where the pictures' masks are."""

    main: ClassVar[str] = "column"

    column: ColumnKey | None = key("The column with each row's mask: its path, or its bytes")
    folder: Path | None = key(
        "The folder in which each has its picture's name, or where the column's paths start"
    )

    def __post_init__(self) -> None:
        if self.column is None and self.folder is None:
            raise ValueError("masks needs a column or a folder. Give one.")
        object.__setattr__(self, "folder", self.folder and Path(self.folder))  # A model stores it as text.


@dataclass(frozen=True)
class Resize:
    """How an image file of another shape is brought to `shape`."""

    main: ClassVar[str] = "fit"

    fit: Literal["stretch", "crop", "pad"] = key("What is done about other proportions", "stretch")
    interpolation: Literal["bilinear", "bicubic"] = key("How pixels are resampled", "bilinear")
    crop_fraction: Annotated[float, Gt(0), Le(1)] = key(
        "Under `crop`, the share of each side that is kept", 1.0
    )

    def __post_init__(self) -> None:
        if self.crop_fraction < 1 and self.fit != "crop":
            raise ValueError("crop_fraction is for `fit: crop`. Set that, or remove it.")


_MAPPINGS: dict[str, Any] = {"files": Files, "resize": Resize}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Overrides of what is otherwise worked out from a file."""

    format: Format | None = key("The file's format; `csv` is any separated or aligned text")
    header: bool | None = key("Whether a line of column names comes first")
    skip: Annotated[int, Ge(0), Lt(2**31)] | None = key("Lines to pass over at the top")
    separator: str | None = key("One character, `tab` or `whitespace`")
    quote: str | None = key("The character that encloses a cell, or `none`")
    sheet: int | str | None = key("A workbook's sheet: its name, or its position from 1")
    decimal: Literal[".", ","] | None = key("The decimal mark")
    dates: dict[ColumnKey, str] | None = key("Date formats by column, such as '%d/%m/%Y'")
    first_year: Annotated[int, Ge(1), Le(9900)] | None = key(
        "Two-digit years lie in the century from this one"
    )
    missing: tuple[str, ...] | None = key("The cells that mean 'no value', besides an empty one")
    encoding: str | None = key("The text encoding, if not UTF-8")
    files: Files | None = key("The column that gives each row's image or sound")
    resize: Resize | None = key("How an image file of another shape is brought to `shape`")
    masks: bool | MaskFiles | None = key(
        "Each pixel's class: a column, a folder or, if true, the file of labels"
    )

    def __post_init__(self) -> None:
        for name, kind in _MAPPINGS.items():
            if isinstance(bare := getattr(self, name), int | str):
                object.__setattr__(self, name, kind(bare))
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
        """Returns the reading keys that are set."""
        values = {each.name: getattr(self, each.name) for each in fields(Reading)}
        return {name: value for name, value in values.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        record = self.overrides()
        for name in _MAPPINGS.keys() & record.keys():
            main = getattr(value := record[name], value.main)
            record[name] = main if value == type(value)(main) else dict(vars(value))
        if isinstance(masks := self.masks, MaskFiles):
            record["masks"] = {"column": masks.column, "folder": masks.folder and str(masks.folder)}
        return record

    @staticmethod
    def from_json(record: dict[str, Any]) -> "Reading":
        mappings = [name for name in _MAPPINGS if isinstance(record.get(name), dict)]
        if isinstance(record.get("masks"), dict):
            record = record | {"masks": MaskFiles(**record["masks"])}
        return Reading(**record | {name: _MAPPINGS[name](**record[name]) for name in mappings})


@dataclass(frozen=True)
class Source(Reading):
    """A data file or image folder, with the overrides that hold for it alone."""

    main: ClassVar[str] = "file"

    file: Path | None = key("A data file, or a folder of images or sounds")
    inputs: Path | None = key("An IDX or NPY file of inputs")
    labels: Path | None = key("An IDX or NPY file with a label for each input")
    weights: Path | None = key("An IDX or NPY file with a weight for each training row")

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
class FileList:
    """Data that is a list of images or sounds. Each is a path, or a file's content."""

    items: Sequence[str | os.PathLike[str] | bytes]
