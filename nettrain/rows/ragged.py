"""Sequences of different lengths, stored with no padding."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class RaggedRows:
    """Sequences of many lengths, stored with no padding.

    As an array, a row is one sequence: step after step, and then zeros up to `steps`.
    """

    values: NDArray[Any]  # with a row for each step, one sequence after another
    starts: Offsets  # one for each sequence, and one for the end
    steps: int

    @classmethod
    def of(cls, values: NDArray[Any], lengths: NDArray[np.integer[Any]]) -> "RaggedRows":
        """Padded to the longest."""
        return cls(values, _starts(lengths), int(lengths.max(initial=0)))

    @cached_property
    def lengths(self) -> NDArray[np.int32]:
        return np.diff(self.starts).astype(np.int32)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.steps * math.prod(self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __getitem__(self, rows: NDArray[np.integer[Any]] | slice) -> NDArray[Any]:
        part = self.take(rows)
        values, lengths = part.values, part.lengths
        if (lengths == self.steps).all():
            return values.reshape(part.shape)
        if lengths.max() > self.steps:
            values = values[np.arange(len(values)) - np.repeat(part.starts[:-1], lengths) < self.steps]
        padded = np.zeros((len(lengths), self.steps, *values.shape[1:]), self.dtype)
        padded[np.arange(self.steps) < lengths[:, None]] = values
        return padded.reshape(part.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def take(self, rows: NDArray[np.integer[Any]] | slice) -> "RaggedRows":
        starts, places = places_of(self.starts, rows)
        return RaggedRows(self.values[places], starts, self.steps)

    def padded_to(self, steps: int) -> "RaggedRows":
        """Returns the rows with another number of steps.

        As an array, a longer sequence then loses its end.
        """
        return replace(self, steps=steps)


def places_of(starts: Offsets, rows: NDArray[np.integer[Any]] | slice) -> tuple[Offsets, Offsets | slice]:
    """Returns where each of some rows would start among themselves, and where their values are now."""
    if isinstance(rows, slice):
        first, end, stride = rows.indices(len(starts) - 1)
        if stride == 1:
            return starts[first : end + 1] - starts[first], slice(starts[first], starts[end])
        rows = np.arange(first, end, stride)
    lengths = starts[rows + 1] - starts[rows]
    own = _starts(lengths)
    return own, np.arange(own[-1]) + np.repeat(starts[rows] - own[:-1], lengths)


def _starts(lengths: NDArray[np.integer[Any]]) -> Offsets:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
