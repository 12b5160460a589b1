"""Which rows of a file make up each example: one row, or a row for each step of a sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.readers.rows import Array, Indices
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.errors import DataError


@dataclass(frozen=True)
class Layout:
    count: int  # of examples
    lengths: Array | None  # the rows of each, unless that is one
    locate: Callable[[int], str]  # an example, for a message
    locate_row: Callable[[int], str]

    @classmethod
    def of(cls, sheet: Sheet) -> "Layout":
        if isinstance(reader := sheet.reader, StepReader):
            return cls(len(reader.lengths), reader.lengths, reader.locate_sequence, reader.locate)
        locate, first = reader.locate, sheet.rows.first
        return cls(sheet.rows.count, None, lambda row: locate(first + row), lambda row: locate(first + row))

    @cached_property
    def owners(self) -> Indices | None:
        """The example of each row."""
        return None if self.lengths is None else np.repeat(np.arange(self.count), self.lengths)

    def firsts(self, examples: Indices) -> Indices:
        """The first row of each."""
        return examples if self.lengths is None else (np.cumsum(self.lengths) - self.lengths)[examples]

    def rows_of(self, examples: Indices) -> Indices:
        """All their rows. The `examples` must be in ascending order."""
        return examples if self.owners is None else np.flatnonzero(np.isin(self.owners, examples))

    def sizes(self, examples: Indices) -> Array:
        return np.ones(len(examples), int) if self.lengths is None else self.lengths[examples]

    def labelled(self, has_label: Array) -> Array:
        """Tells which examples have a label, given which rows have."""
        if self.owners is None:
            return has_label
        labelled = np.bincount(self.owners, has_label, self.count) > 0
        if (lacking := labelled[self.owners] & ~has_label).any():
            raise DataError(
                f"{self.locate_row(int(lacking.argmax()))}: this step has no label, but others of its "
                "sequence have. Give one for every step, the same if it is the whole sequence's."
            )
        return labelled

    def first_change(self, examples: Indices, values_of: Callable[[Indices], Array]) -> str | None:
        """The place of the first row of these examples whose values differ from those of the row before."""
        if self.owners is None:
            return None
        values = values_of(rows := self.rows_of(examples))
        changes = (values[1:] != values[:-1]).any(axis=tuple(range(1, values.ndim)))
        changes &= np.diff(self.owners[rows]) == 0
        return self.locate_row(int(rows[changes.argmax() + 1])) if changes.any() else None

    def followed_by(self, other: "Layout") -> "Layout":
        rows = self.count if self.lengths is None else int(self.lengths.sum())
        return Layout(
            self.count + other.count,
            None if self.lengths is None or other.lengths is None else np.r_[self.lengths, other.lengths],
            lambda at: self.locate(at) if at < self.count else other.locate(at - self.count),
            lambda at: self.locate_row(at) if at < rows else other.locate_row(at - rows),
        )
