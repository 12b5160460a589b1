"""A table with a sequence on each line and a column for each step, as the UCR archive's .tsv files are."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import Array, Reader, Rows, SparseColumn, Words
from nettrain.data.readers.sequences.lines import BY_ADVICE, OverTable
from nettrain.data.readers.sequences.steps import real_lengths, stem, taken
from nettrain.errors import DataError


class ColumnSteps(OverTable):
    """The `columns` are the steps of one channel. Missing cells at a line's end are padding."""

    def __init__(self, table: Reader, columns: list[int]) -> None:
        super().__init__(table)
        self.columns = columns

    def take_header(self, other: Reader) -> None:
        super().take_header(other)
        self.shape = (1,)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        sheet = self._read({*wanted, *self.columns}, text, set())
        values = np.column_stack([self._numbers(sheet, at) for at in self.columns])
        self.lengths = real_lengths(np.isnan(values), self.locate_sequence, gaps=True)
        steps = values[np.arange(values.shape[1]) < self.lengths[:, None]]
        owners = self.owners()
        yield Rows(len(steps), {at: taken(sheet.rows.columns[at], owners) for at in wanted}, steps[:, None])

    def locate_sequence(self, sequence: int) -> str:
        return self._table.locate(sequence)

    def _numbers(self, sheet: Sheet, at: int) -> Array:
        if isinstance(cells := sheet.rows.columns[at], Words):
            advice = f"the column under `data.id`: `data.sequence: true` makes it a step. {BY_ADVICE[:-1]}"
            return sheet.parse_numbers(at, cells, advice)
        numbers = sheet.numbers(at)
        return numbers.dense() if isinstance(numbers, SparseColumn) else numbers


def check_names(table: Reader, names: list[str]) -> None:
    """An id beside the steps would pass for one more."""
    if not names:
        raise DataError(f"{table.name} has no columns that could be steps. {BY_ADVICE}")
    usual, count = Counter(map(stem, names)).most_common(1)[0]
    if count > 2 and (others := [name for name in names if stem(name) != usual]):
        raise DataError(
            f"{table.name}: `data.sequence: true` makes each column a step, but the names of "
            f"{some_of(others)} are unlike the others. Put them under `data.id` or `data.ignore`. {BY_ADVICE}"
        )
