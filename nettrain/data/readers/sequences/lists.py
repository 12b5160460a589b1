"""A table whose cells are lists, as in Parquet, JSON lines or ARFF: a row for each sequence."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nettrain.data.readers import whole_rows
from nettrain.data.readers.arrow import TableReader, is_list
from nettrain.data.readers.rows import Array, Reader, Request, Rows, no_rows
from nettrain.data.readers.sequences.steps import StepReader, Times, real_lengths, taken
from nettrain.data.readers.sequences.vectors import spread
from nettrain.errors import DataError


class ListSteps(StepReader):
    """The lists in the columns at `listed` give the steps, and any other cell holds for all of its row's.

    A list of lists is steps × channels. Its channels follow the file's own columns, as NAME_1, NAME_2, …
    """

    def __init__(self, table: Reader, listed: list[int], inputs: Collection[int]) -> None:
        super().__init__(table.name, Request(table.reading))
        self.take_header(table)
        self._table, lists = table, {at: table.list_column(at) for at in listed}
        self.lengths = self._common_lengths(lists)
        if not len(self.lengths):
            raise no_rows(table)
        columns, channels = dict[int, Any](), list[int]()
        for at, column in lists.items():
            own = self._channels(self.title(at), pc.list_flatten(column))
            places = spread(self, at, len(own)) if own[1:] else [at]
            columns |= zip(places, own, strict=True)
            channels += places if at in inputs else []
        blanks = pa.nulls(self.lengths.sum())
        steps = pa.table([columns.get(at, blanks) for at in range(len(self.names))], self.names)
        steps = steps.filter(self._without_padding([columns[at] for at in channels]))
        self._steps, self._own = TableReader(steps, Request(table.reading)), set(columns)
        self._steps.name, self.lists = self.name, set(table.lists) - self._own
        self.nominal = {*table.nominal, *self._steps.nominal}
        self.textual = {*table.textual, *self._steps.textual}
        self.durations = {*table.durations, *self._steps.durations}
        self.times = next(filter(None, (self._times(at, steps.column(at)) for at in channels)), None)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        own, others = self._own & set(wanted), set(wanted) - self._own
        columns = whole_rows(self._steps, own, text).columns if own else {}
        of_rows = whole_rows(self._table, others, others & set(text)).columns if others else {}
        owners, self.decimal = self.owners(), self._table.decimal
        yield Rows(len(owners), columns | {at: taken(column, owners) for at, column in of_rows.items()})

    def locate_sequence(self, sequence: int) -> str:
        return self._table.locate(sequence)

    def _times(self, at: int, column: Any) -> Times | None:
        """Returns the column as the steps' times, if it holds dates that rise from step to step."""
        if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
            return None
        days = (np.asarray(column) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        rises = (np.diff(days) > 0) | (np.diff(self.owners()) > 0)
        return Times(self.title(at), days, in_days=True) if rises.all() else None

    def _common_lengths(self, lists: dict[int, Any]) -> Array:
        counts = {
            self.title(at): np.asarray(pc.list_value_length(each).fill_null(0)) for at, each in lists.items()
        }
        (name, first), *others = counts.items()
        for other, lengths in others:
            if (differs := lengths != first).any():
                row = int(differs.argmax())
                raise DataError(
                    f"{self.locate_sequence(row)}: column {name!r} has {first[row]:,} steps, but {other!r} "
                    f"has {lengths[row]:,}. Give them the same length, or put one under `data.ignore`. If "
                    "they are vectors, set `data.sequence: false`."
                )
        return first

    def _channels(self, name: str, steps: Any) -> list[Any]:
        if not is_list(steps.type) or not len(steps):
            return [steps]
        widths = np.asarray(pc.list_value_length(steps).fill_null(0))
        if (odd := (widths != widths[0]) | (widths == 0)).any():
            raise DataError(
                f"{self.locate(int(odd.argmax()))}: column {name!r} has {widths[odd.argmax()]:,} values "
                f"here. Give every step the same number, at least 1. The first has {widths[0]:,}."
            )
        return [pc.list_element(steps, at) for at in range(widths[0])]

    def _without_padding(self, channels: list[Any]) -> Array:
        """Tells which steps to keep, and shortens `lengths` to match."""
        blank = np.all([np.asarray(pc.is_null(each, nan_is_null=True)) for each in channels], axis=0)
        rows = np.split(blank, np.cumsum(self.lengths)[:-1])
        self.lengths = real_lengths(rows, self.locate_sequence)
        return np.asarray(~blank)
