"""What every reader of sequences is: a table of steps, one sequence after another, read in one piece."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nettrain.data.features.mel import Audio
from nettrain.data.readers.rows import Array, Column, Indices, Reader, Request, Rows, Words
from nettrain.errors import DataError


class Times(NamedTuple):
    column: str
    values: Array  # of each step
    in_days: bool  # They are dates.


class StepReader(Reader):
    rows_title = "steps"
    lengths: Array  # the rows of each sequence, known once they are read
    times: Times | None = None  # likewise, if the file says when each step was
    channels_first: bool = False  # It is an array of rows × channels × steps.

    def owners(self) -> Indices:
        """The sequence of each row, from 0."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def locate_sequence(self, sequence: int) -> str:
        return f"{self.name}, row {sequence + 1}"

    def locate(self, row: int) -> str:
        sequence = int(np.searchsorted(np.cumsum(self.lengths), row, "right"))
        return f"{self.locate_sequence(sequence)}, step {row - int(self.lengths[:sequence].sum()) + 1}"


class SoundSteps(StepReader):
    """What is known of the readers in readers/sounds/ without importing their libraries."""

    audio: Audio


class MatrixSteps(StepReader):
    """Steps × channels of numbers, and any labels with a cell for each step."""

    def __init__(self, name: object, request: Request, matrix: Array, lengths: Array, labels: list[Column]):
        super().__init__(name, request)
        self.lengths, self.shape, self.labels = lengths, matrix.shape[1:], tuple(range(len(labels)))
        self.names = ("label",) if len(labels) == 1 else tuple(f"label_{at + 1}" for at in self.labels)
        self._matrix, self._columns = matrix, labels

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        yield Rows(len(self._matrix), {at: self._columns[at] for at in wanted}, self._matrix)


def stem(name: str) -> str:
    """What the names of a run of steps share, such as t1, t2, … or dates."""
    return re.sub(r"\d+(\.\d+)?", "", name).casefold()


def taken(column: Column, rows: Indices) -> Column:
    if isinstance(column, Words):
        return Words(column.values, column.codes[rows])
    return (column if isinstance(column, np.ndarray) else column.dense())[rows]


def real_lengths(blank: Iterable[Array], place: Callable[[int], str], gaps: bool = False) -> Array:
    """Returns each row's length up to its last step that is not `blank`.

    Unless `gaps` are allowed, no earlier one is.
    """
    lengths = []
    for row, steps in enumerate(blank):
        filled = np.flatnonzero(~steps)
        if not len(filled):
            raise DataError(f"{place(row)}: this sequence is empty. Give it at least one step, or remove it.")
        if len(filled) <= filled[-1] and not gaps:
            raise DataError(
                f"{place(row)}: step {steps.argmax() + 1} has no value in any channel, but step "
                f"{filled[-1] + 1} has. Only the steps at a sequence's end can be padding. Fill the gap in, "
                "or take it out."
            )
        lengths.append(filled[-1] + 1)
    return np.array(lengths)
