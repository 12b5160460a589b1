"""The one place where raw cells get a meaning: what kind a column is, and its values as that kind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, TypeVar, cast

import numpy as np

from nettrain.data.columns.dates import DateStyle, format_of, likeliest_styles
from nettrain.data.columns.numbers import has_unit, is_plain_number, looks_numeric, parse_number
from nettrain.data.disk.cache import spill
from nettrain.data.readers.rows import (
    Array,
    Column,
    Matrix,
    Reader,
    Rows,
    SparseColumn,
    Words,
    composed,
    row_blocks,
)
from nettrain.errors import DataError
from nettrain.examples import SparseRows
from nettrain.notes import note, warn

Kind = Literal["empty", "number", "category"] | DateStyle
Made = TypeVar("Made", bound=Column)

TYPED_SHARE = 0.9  # A column is numbers, or dates, if this share of its cells are.
_LARGEST = float(np.finfo(np.float32).max)
_DATE_SAMPLE = 200
_FEW_VALUES = 12


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file, with the reader that knows their conventions and where they came from."""

    reader: Reader
    rows: Rows

    def kind(self, at: int) -> Kind:
        column = self.rows.columns[at]
        if isinstance(column, SparseColumn):
            return "number"
        if not isinstance(column, Words):
            return "empty" if np.isnan(column[0]) and np.isnan(column).all() else "number"
        counted = zip(column.values, column.counts().tolist(), strict=True)
        cells = {value: count for value, count in counted if count and not self.is_missing_number(value)}
        if not cells:
            return "empty"
        total = sum(cells.values())
        numeric = [value for value in cells if looks_numeric(value)]
        if (
            numbers := sum(cells[value] for value in numeric)
        ) >= TYPED_SHARE * total or at in self.reader.numeric:
            return "number"
        if style := self._date_style(at, cells):
            return style
        if numeric:
            word = next(value for value in cells if not looks_numeric(value))
            note(
                f"{self.reader.name}: column {self.reader.title(at)!r} is read as categories, though "
                f"{numbers:,} of its {total:,} cells are numbers. If cells such as {word[:40]!r} "
                "stand for no "
                "value, list them under `data.missing`."
            )
        elif len(cells) > _FEW_VALUES and sum(map(has_unit, cells)) >= TYPED_SHARE * len(cells):
            warn(
                f"{self.reader.name}: column {self.reader.title(at)!r} is read as {len(cells):,} categories, "
                f"though cells such as {next(filter(has_unit, cells))!r} look like numbers with a unit. "
                "Take the unit out, or list the column under `data.categorical` if they are categories."
            )
        return "category"

    def _date_style(self, at: int, cells: dict[str, int]) -> DateStyle | None:
        sample = list(cells)[:_DATE_SAMPLE]
        style = likeliest_styles(sample)[0]
        if 2 * sum(style.days(value) is not None for value in sample) < len(sample):
            return None
        style, *rivals = likeliest_styles(list(cells))
        strays = [value for value in cells if style.days(value) is None]
        total = sum(cells.values())
        if (dated := total - sum(cells[value] for value in strays)) < TYPED_SHARE * total:
            note(
                f"{self.reader.name}: column {self.reader.title(at)!r} is read as categories, though "
                f"{dated:,} of its {total:,} cells are dates. Spell cells such as {strays[0][:40]!r} "
                "like the others, or list them under `data.missing` if they stand for no value."
            )
            return None
        if rivals:
            raise self._ambiguous_dates(at, list(cells), style, rivals[0])
        return style

    def _ambiguous_dates(self, at: int, values: list[str], *styles: DateStyle) -> DataError:
        example = next(value for value in values if styles[0].days(value) != styles[1].days(value))
        key = self.reader.title(at) if self.reader.names[at] else at + 1
        formats = (f"`dates: {{{key!r}: '{format_of(example, style.order or 'dmy')}'}}`" for style in styles)
        column = self.words(at)
        return DataError(
            f"{self._place(at, column.codes == column.values.index(example))}: in {example!r}, day and month "
            f"could be swapped. Under `data`, set {' or '.join(formats)}. If these are not dates, "
            "list the column "
            "under `data.categorical`."
        )

    def words(self, at: int) -> Words:
        """The cells as text, nothing taken for missing but an empty one."""
        column = self.rows.columns[at]
        if isinstance(column, Words):
            return column
        values, codes = np.unique(
            column.dense() if isinstance(column, SparseColumn) else column, return_inverse=True
        )
        return Words(["" if value != value else str(value) for value in values], codes)

    def categories(self, at: int) -> Words:
        """The cells as text, with "" for a missing one."""
        missing = self.reader.missing
        return self.words(at).renamed(
            lambda value: "" if value in missing else self.with_point(composed(value))
        )

    def with_point(self, value: str) -> str:
        """A number that names a class or a category is the same whichever decimal mark its file uses."""
        return (
            value.replace(",", ".") if "," in value and is_plain_number(value, self.reader.decimal) else value
        )

    def numbers(self, at: int) -> Array | SparseColumn:
        column = self.rows.columns[at]
        if isinstance(column, Words):
            return self.parse_numbers(at, column, "the column under `data.categorical`")
        if isinstance(column, SparseColumn):
            self._refuse_infinite(column.values, lambda row: self._cell(at, column.rows[row]))
            return SparseColumn(column.rows, self._unmarked(column.values), column.length)
        self._refuse_infinite(column, lambda row: self._cell(at, row))
        return self._unmarked(column)

    def parse_numbers(self, at: int, column: Words, remedy: str) -> Array:
        def advice(word: str) -> str:
            if looks_numeric(word):
                return "The file mixes decimal marks, or needs `data.decimal` to say which it uses."
            return f"Mend it, list it under `data.missing` if it stands for no value, or list {remedy}."

        values = self._parse(
            at, column, lambda word: parse_number(word, self.reader.decimal), "a number", advice
        )
        self._refuse_infinite(values, lambda row: self._cell(at, row))
        return self._unmarked(values)

    def days(self, at: int, style: DateStyle) -> Array:
        """Days since 1970. A file whose dates the training file's style cannot read may prove its own."""
        column = self.words(at)
        values = [value for value in column.values if not self.is_missing_number(value)]
        if not any(style.days(value) is not None for value in values):
            style, *rivals = likeliest_styles(values)
            if rivals:
                raise self._ambiguous_dates(at, values, style, rivals[0])
        wanted = f"a date like the others{f' ({style.format})' if style.format else ''}"
        advice = "Mend it, list it under `data.missing`, or give the column's format under `data.dates`."
        return self._parse(at, column, style.days, wanted, lambda word: advice)

    def matrix(self) -> Matrix:
        matrix = self.rows.matrix
        assert matrix is not None
        if isinstance(matrix, SparseRows):
            values = self._unmarked(matrix.values).astype(np.float32, copy=False)
            return SparseRows(matrix.starts, matrix.indices, values, matrix.width)
        blocks = list(row_blocks(*matrix.shape))
        for block in blocks:
            self._refuse_infinite(matrix[block], partial(self._matrix_cell, block.start, matrix.shape[1]))
        if isinstance(matrix, np.memmap) and self._missing_numbers:
            return spill(self._unmarked(matrix[block]) for block in blocks)
        return self._unmarked(matrix)

    def kept(self, at: int, made: Made) -> Made:
        """What is made from a column that lies on disk is put there too."""
        raw = self.rows.columns[at]
        if made is raw or not isinstance(raw.codes if isinstance(raw, Words) else raw, np.memmap):
            return made
        if isinstance(made, Words):
            return cast(Made, Words(made.values, spill([made.codes])))
        return cast(Made, spill([cast(Array, made)]))

    def is_missing_number(self, value: str) -> bool:
        """Among numbers `nan` and `NULL` can mean nothing else, whereas `Na` may be a category."""
        return value.casefold() in self._missing_words

    @cached_property
    def _missing_words(self) -> set[str]:
        return {"", *(word.casefold() for word in self.reader.missing)}

    @cached_property
    def _missing_numbers(self) -> list[float]:
        marks = (".", self.reader.decimal)
        numbers = {parse_number(word, mark) for word in self.reader.missing for mark in marks}
        return [number for number in numbers if number is not None]

    def _unmarked(self, values: Array) -> Array:
        """`missing: [-200]` also covers -200.0, and files that hold no text."""
        for number in self._missing_numbers:
            values = np.where(values == number, np.nan, values)
        return values

    def _parse(
        self,
        at: int,
        column: Words,
        parse: Callable[[str], float | None],
        kind: str,
        advice: Callable[[str], str],
    ) -> Array:
        parsed = [np.nan if self.is_missing_number(value) else parse(value) for value in column.values]
        if (stray := np.array([value is None for value in parsed], bool)[column.codes]).any():
            word = column.values[column.codes[stray.argmax()]]
            others = f" ({stray.sum():,} such cells)" if stray.sum() > 1 else ""
            heading = " If this line is a header, set `data.header`." * bool(
                stray[0] and not self.reader.named
            )
            raise DataError(
                f"{self._place(at, stray)} holds {word[:60]!r}, which is not {kind}{others}. "
                f"{advice(word)}{heading}"
            )
        return np.array(parsed, np.float64)[column.codes]

    def _refuse_infinite(self, values: Array, place: Callable[[int], str]) -> None:
        if values.dtype.kind != "f" or not values.size:
            return
        if not (
            float(np.fmax.reduce(values, None)) > _LARGEST or float(np.fmin.reduce(values, None)) < -_LARGEST
        ):
            return
        unmarked = self._unmarked(values).astype(np.float64, copy=False)
        if (faults := np.abs(unmarked) > _LARGEST).any():
            at = int(faults.argmax())
            raise DataError(
                f"{place(at)} holds {unmarked.flat[at]}, which is infinite or too large to compute with. "
                "Mend it, or list it under `data.missing`."
            )

    def row_place(self, row: int) -> str:
        return self.reader.locate(self.rows.first + int(row))

    def _matrix_cell(self, first_row: int, width: int, at: int) -> str:
        return f"{self.row_place(first_row + at // width)}: column {at % width + 1}"

    def _cell(self, at: int, row: int) -> str:
        return f"{self.row_place(row)}: column {self.reader.title(at)!r}"

    def _place(self, at: int, faults: Array) -> str:
        return self._cell(at, int(faults.argmax()))
