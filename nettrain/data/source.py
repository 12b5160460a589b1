"""A data file, and the keys that say how it is read."""

import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Le, Lt

from nettrain.data.keys import ColumnKey, key

Format = Literal[
    "csv", "jsonl", "excel", "parquet", "npy", "idx", "libsvm", "arff", "images", "ts", "text", "audio"
]
Resize = Literal["stretch", "crop", "pad"]

WHITESPACE = "whitespace"
NO_QUOTE = "none"
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", " ": WHITESPACE, WHITESPACE: WHITESPACE}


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
    files: ColumnKey | None = key("The column that gives each row's image or sound, from the table's folder")
    resize: Resize | None = key("How an image file of another shape is brought to `shape`")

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
        values = {each.name: getattr(self, each.name) for each in fields(Reading)}
        return {name: value for name, value in values.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        return self.overrides()

    @staticmethod
    def from_json(record: dict[str, Any]) -> "Reading":
        return Reading(**record)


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
