"""A bounded sample of a table's labelled rows, as numbers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nettrain.data.keys import ColumnKey
from nettrain.data.readers.rows import Array, Indices, Words
from nettrain.data.targets.labels import Labels, class_codes, labelled
from nettrain.data.targets.tag_lists import Tags

MOST_ROWS = 20_000
MOST_TARGETS = 8


@dataclass(frozen=True, eq=False)
class Column:
    key: ColumnKey
    kind: str  # number, amount, duration, date or category
    values: Array  # on the sample's rows: numbers, categories' codes or days. NaN is missing.
    counts: Array  # of each distinct value, in the whole file
    is_input: bool = True

    @cached_property
    def codes(self) -> Indices:
        """The rank of each row's value among the distinct ones. Each missing cell has a code of its own."""
        return np.unique(self.values, return_inverse=True, equal_nan=False)[1]

    @cached_property
    def present(self) -> Array:
        return np.asarray(self.values[~np.isnan(self.values)])

    @cached_property
    def is_whole(self) -> bool:
        return self.kind == "number" and not (self.present % 1).any()

    @cached_property
    def standardized(self) -> Array:
        return standardized(self.values)

    def bins(self, count: int) -> Indices:
        """Cuts the rows, in the order of their values, into about equal parts. Equal values stay together."""
        return np.searchsorted(np.sort(self.values), self.values) * count // len(self.values)


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Indices  # in the file, shuffled
    targets: Array  # rows × a few numbers that stand for the label, each of mean 0
    labels: Indices  # the same for rows of the same label
    classes: int  # 0 for numbers or tags
    columns: list[Column]

    @classmethod
    def of(cls, labels: Labels) -> "Sample":
        """Draws a sample of the labelled rows, which has no columns yet."""
        rows = np.flatnonzero(labelled(labels))
        rows = np.random.default_rng(0).choice(rows, min(len(rows), MOST_ROWS), replace=False)
        if isinstance(labels, Words):
            codes = class_codes(labels)[rows]
            commonest = np.argsort(-np.bincount(codes), kind="stable")[: len(np.unique(codes))]
            targets = codes[:, None] == commonest[: 1 if len(commonest) == 2 else MOST_TARGETS]
        elif isinstance(labels, Tags):
            tags = labels.sets[labels.codes[rows]]
            codes = _same_for_equal_rows(np.packbits(tags, axis=1))
            targets = tags[:, np.argsort(tags.sum(axis=0))[-MOST_TARGETS:]]
        else:
            targets = np.column_stack([standardized(each) for each in labels[rows, :MOST_TARGETS].T])
            codes = _same_for_equal_rows(labels[rows, :MOST_TARGETS])
        classes = len(np.unique(codes)) if isinstance(labels, Words) else 0
        return cls(rows, targets - targets.mean(axis=0), codes, classes, [])

    @property
    def inputs(self) -> list[Column]:
        return [column for column in self.columns if column.is_input]

    def one_row_of_each(self, codes: Indices) -> "Sample":
        kept = np.sort(np.unique(codes, return_index=True)[1])
        columns = [replace(column, values=column.values[kept]) for column in self.columns]
        targets = self.targets[kept]
        return Sample(
            self.rows[kept], targets - targets.mean(axis=0), self.labels[kept], self.classes, columns
        )

    def without_copies(self) -> "Sample":
        """A row that was entered twice would make each of its values look like a subject's code."""
        cells = np.column_stack([self.labels, *(np.nan_to_num(column.values) for column in self.columns)])
        return self.one_row_of_each(_same_for_equal_rows(cells))

    def changed(self, old: Column, new: Column) -> "Sample":
        return replace(self, columns=[new if column.key == old.key else column for column in self.columns])


def standardized(values: Array) -> Array:
    """Scales values to a mean of 0 and a variance of 1, with 0 for a missing one.

    Outliers are clipped, or they would decide.
    """
    present = values[~np.isnan(values)]
    if not len(present):
        return np.zeros(len(values))
    low, high = np.quantile(present, [0.005, 0.995])
    values = values.clip(2 * low - high, 2 * high - low) if low < high else values
    return np.asarray(np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1)))


def _same_for_equal_rows(cells: Array) -> Indices:
    as_bytes = np.ascontiguousarray(cells).view(f"V{cells.shape[1] * cells.itemsize}")
    return np.unique(as_bytes.ravel(), return_inverse=True)[1]
