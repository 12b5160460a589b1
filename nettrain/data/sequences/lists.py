"""A table whose cells are lists, as Parquet and Arrow have them: a row for each sequence."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nettrain.data.readers.arrow import ParquetReader, TableReader, is_list
from nettrain.data.readers.rows import Array, Request, Rows, no_rows
from nettrain.data.sequences.steps import StepReader, real_lengths
from nettrain.errors import DataError


class ListSteps(StepReader):
    """The lists in the columns at `listed` give the steps, and any other cell holds for all of its row's.

    A list of lists is steps × channels. Its channels follow the file's own columns, as NAME_1, NAME_2, …
    """

    def __init__(
        self, source: TableReader | ParquetReader, listed: list[int], inputs: Collection[int]
    ) -> None:
        super().__init__(source.name, Request(source.reading))
        table = source.whole_table()
        if not len(table):
            raise no_rows(source)
        self.lengths = self._common_lengths(table, listed)
        columns, names = list(table.columns), list(source.names)
        channels = []
        for at, column in enumerate(table.columns):
            if at not in listed:
                columns[at] = (
                    pa.nulls(self.lengths.sum()) if is_list(column.type) else column.take(self.owners())
                )
                continue
            columns[at], *more = self._channels(names[at], pc.list_flatten(column))
            channels += [columns[at], *more] if at in inputs else []
            columns, names = columns + more, names + [f"{names[at]}_{each + 2}" for each in range(len(more))]
            names[at] += "_1" * bool(more)
        steps = pa.table(columns, names).filter(self._without_padding(channels))
        self._steps = TableReader(steps, Request(source.reading))
        self.take_header(self._steps)
        self.appended = len(names) - len(source.names)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        self._steps.name = self.name
        return self._steps.chunks(wanted, text, whole=True)

    def _common_lengths(self, table: Any, listed: list[int]) -> Array:
        first, *others = (np.asarray(pc.list_value_length(table.column(at)).fill_null(0)) for at in listed)
        for at, lengths in zip(listed[1:], others, strict=True):
            if (differs := lengths != first).any():
                row, names = int(differs.argmax()), table.column_names
                raise DataError(
                    f"{self.locate_sequence(row)}: column {names[listed[0]]!r} has {first[row]:,} steps, but "
                    f"{names[at]!r} has {lengths[row]:,}. Give them the same length, or put one under "
                    "`data.ignore`."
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
        """Which steps to keep. It shortens `lengths` to match."""
        blank = np.all([np.asarray(pc.is_null(each, nan_is_null=True)) for each in channels], axis=0)
        rows = np.split(blank, np.cumsum(self.lengths)[:-1])
        self.lengths = real_lengths(rows, self.locate_sequence)
        return np.asarray(~blank)
