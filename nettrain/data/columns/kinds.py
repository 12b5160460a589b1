"""The one place where raw cells get a meaning: a column's values as numbers, dates or categories."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar, cast

import numpy as np

from nettrain.data.columns.dates import DateStyle, format_of, likeliest_styles
from nettrain.data.columns.durations import parse_duration
from nettrain.data.columns.numbers import (
    is_plain_number,
    looks_numeric,
    missing_numbers,
    parse_number,
    says_no_value,
    unit_of,
    without_unit,
)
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
from nettrain.rows import SparseRows
from nettrain.vocabulary import truth_of

Made = TypeVar("Made", bound=Column)

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Sheet:
    """Some rows of a file, with the reader that knows their conventions and where they came from."""

    reader: Reader
    rows: Rows

    def ambiguous_dates(self, at: int, values: list[str], *styles: DateStyle) -> DataError:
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

    def categories(self, at: int, known: Container[str] = ()) -> Words:
        """The cells as text, with "" for a missing one. `NA` is a value to a model that has `known` it."""
        missing = () if self.is_verbatim(at) else self.reader.missing
        if self.reader.reading.missing is None:
            missing = tuple(word for word in missing if word not in known)
        return self.words(at).renamed(
            lambda value: "" if value in missing else self.with_point(composed(value))
        )

    def is_verbatim(self, at: int) -> bool:
        """A file that declares a column to be text has its own way to leave a cell out."""
        return at in self.reader.textual and self.reader.reading.missing is None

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

    def zeros_and_ones(self, at: int) -> Array | SparseColumn:
        """Numbers, where `True` and `yes` are 1 too."""
        column = self.rows.columns[at]
        if not isinstance(column, Words):
            return self.numbers(at)
        words = filter(str.isalpha, column.values)
        truths = {word: truth for word in words if (truth := truth_of(word)) is not None}
        column = column.renamed(lambda value: str(int(truths[value])) if value in truths else value)
        return self.parse_numbers(at, column, "the column under `data.categorical`")

    def seconds(self, at: int) -> Array | SparseColumn:
        """A file that gives only plain numbers is taken to give seconds."""
        column = self.rows.columns[at]
        if not isinstance(column, Words):
            return self.numbers(at)
        advice = "Mend it, or list it under `data.missing`, or the column under `data.categorical`."
        return self._parse(at, column, parse_duration, "a duration such as 26:03:04", lambda word: advice)

    def unit(self, at: int) -> str:
        """Returns the commonest unit in a column of amounts, such as `12.5 kg`."""
        return Counter(filter(None, map(unit_of, self.words(at).values))).most_common(1)[0][0]

    def amounts(self, at: int, unit: str) -> Array | SparseColumn:
        """Numbers, with or without this unit after them."""
        column = self.rows.columns[at]
        if not isinstance(column, Words):
            return self.numbers(at)
        remedy = f"the column under `data.categorical`. Its other cells are in {unit!r}"
        return self.parse_numbers(at, column.renamed(partial(without_unit, unit=unit)), remedy)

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
        values = [value for value in column.values if not self.is_gap(value)]
        if not self.reader.is_joined and not any(style.days(value) is not None for value in values):
            own, *rivals = likeliest_styles(values)
            if rivals:
                raise self.ambiguous_dates(at, values, own, rivals[0])
            style = replace(own, first_year=style.first_year)
        wanted = f"a date like the others{f' ({style.format})' if style.format else ''}"
        advice = "Mend it, list it under `data.missing`, or give the column's format under `data.dates`."
        parse = partial(style.days, first_year=self.reader.reading.first_year)
        return self._parse(at, column, parse, wanted, lambda word: advice)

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
        """Tells whether a cell among numbers is missing.

        Among numbers `nan` and `NULL` can mean nothing else, whereas `Na` may be a category.
        """
        return value.casefold() in self._missing_words

    def is_gap(self, value: str) -> bool:
        """Tells whether a cell is missing, in a column that is known to hold quantities.

        More words can then mean nothing else.
        """
        return self.is_missing_number(value) or (self.reader.reading.missing is None and says_no_value(value))

    @cached_property
    def _missing_words(self) -> set[str]:
        return {"", *(word.casefold() for word in self.reader.missing)}

    @cached_property
    def _missing_numbers(self) -> tuple[float, ...]:
        return missing_numbers(tuple(self.reader.missing), self.reader.decimal)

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
        parsed = [np.nan if self.is_gap(value) else parse(value) for value in column.values]
        if (stray := np.array([value is None for value in parsed], bool)[column.codes]).any():
            word = column.values[column.codes[stray.argmax()]]
            others = f" ({stray.sum():,} such cells)" if stray.sum() > 1 else ""
            heading = (
                " If this line is a header, set `data.header`." if stray[0] and not self.reader.named else ""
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
