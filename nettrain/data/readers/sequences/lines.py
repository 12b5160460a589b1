"""A table with a line for each step, as sequences."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.readers import whole_rows
from nettrain.data.readers.rows import Array, Indices, Reader, Request, Rows
from nettrain.data.readers.sequences.steps import StepReader, Times, taken
from nettrain.errors import DataError

BY_ADVICE = "For a table with a line for each step, set `data.sequence: {by: COLUMN, order: COLUMN}`."


class OverTable(StepReader):
    def __init__(self, table: Reader) -> None:
        super().__init__(table.name, Request(table.reading))
        self._table = table
        self.take_header(table)

    def _read(self, wanted: Collection[int], text: Collection[int], own: set[int]) -> Sheet:
        rows = whole_rows(self._table, {*wanted, *own}, {*text, *own})
        self.take_header(self._table)  # The rows may have shown the decimal mark.
        return Sheet(self._table, rows)


class LineSteps(OverTable):
    """Lines that share the columns `by` are one sequence, in the file's order or in that of `order`."""

    file_order: Indices  # each row's place in the file

    def __init__(
        self,
        table: Reader,
        roles: Roles,
        by: tuple[int, ...],
        order: int | None,
        style: DateStyle | None = None,
        undated: bool = False,
    ) -> None:
        """`style` is how the training file spelt the dates in `order`. If `undated`, it had none."""
        super().__init__(table)
        self._roles, self.by, self.order, self.style, self._undated = roles, by, order, style, undated

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        sheet = self._read(wanted, text, {*self.by} | ({self.order} if self.order is not None else set()))
        codes = np.zeros(sheet.rows.count, np.intp)
        for at in self.by:
            keys = sheet.words(at)
            self._refuse_blank(sheet, at, np.array([not key for key in keys.values])[keys.codes])
            codes = np.unique(codes * len(keys.values) + keys.codes, return_inverse=True)[1]
        firsts = np.unique(codes, return_index=True)[1]
        owners = firsts[codes]  # Sequences come in the order of their first lines.
        times = np.arange(len(owners)) if self.order is None else self._times(sheet, self.order)
        self.file_order, self.lengths = np.lexsort((times, owners)), np.bincount(codes)[np.argsort(firsts)]
        self._refuse_repeats(sheet, owners[self.file_order], times[self.file_order])
        if self.order is not None:
            self.times = Times(self.title(self.order), times[self.file_order], self.style is not None)
        yield Rows(len(owners), {at: taken(sheet.rows.columns[at], self.file_order) for at in wanted})

    def locate(self, row: int) -> str:
        return self._table.locate(int(self.file_order[row]))

    def locate_sequence(self, sequence: int) -> str:
        return self.locate(int(self.lengths[:sequence].sum()))

    def _times(self, sheet: Sheet, at: int) -> Array:
        words = sheet.words(at)
        self._refuse_blank(sheet, at, np.array(list(map(sheet.is_missing_number, words.values)))[words.codes])
        kind = (
            self.style if self.style and at not in self._roles.dates else column_kind(sheet, self._roles, at)
        )
        if kind == "category" and DateStyle().days(words.values[0]) is not None:
            kind = DateStyle()  # So that the error is for a cell that is no date.
        if isinstance(kind, DateStyle) and self._undated:
            kind = "duration"  # One of under a day looks like a time of day.
        if isinstance(kind, DateStyle):
            self.style = replace(kind, first_year=self.style.first_year) if self.style else kind
            return sheet.days(at, self.style)
        if kind == "duration":
            return np.asarray(sheet.seconds(at))
        return sheet.parse_numbers(at, words, "a column of numbers, dates or times as the sequence's `order`")

    def _refuse_blank(self, sheet: Sheet, at: int, blank: Array) -> None:
        if blank.any():
            role = "which sequence it belongs to" if at in self.by else "where in its sequence it lies"
            raise DataError(
                f"{sheet.row_place(int(blank.argmax()))}: column {self.title(at)!r} is missing, so this step "
                f"does not say {role}. Fill it in, or take the line out."
            )

    def _refuse_repeats(self, sheet: Sheet, owners: Array, times: Array) -> None:
        if self.order is not None and (repeated := (np.diff(owners) == 0) & (np.diff(times) == 0)).any():
            row = int(repeated.argmax())
            *keys, time = (sheet.words(at).cells()[self.file_order[row]] for at in (*self.by, self.order))
            within = f" in the sequence {', '.join(map(repr, keys))}" if keys else ""
            raise DataError(
                f"{self.locate(row + 1)}: {self.title(self.order)} {time} is repeated{within}; it is also at "
                f"{self.locate(row)}. Give each step its own, keep one line, or name the columns that tell "
                "the sequences apart as `data.sequence.by`."
            )
