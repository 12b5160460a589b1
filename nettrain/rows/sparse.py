"""Rows that are mostly zeros."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.rows.ragged import places_of


@dataclass(frozen=True)
class SparseRows:
    """A matrix in compressed sparse row form."""

    starts: NDArray[np.int64]  # one for each row, and one for the end
    indices: NDArray[np.int32]
    values: NDArray[np.float32]
    width: int

    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def __getitem__(self, rows: NDArray[np.integer[Any]] | slice) -> NDArray[np.float32]:
        part = self.take(rows)
        dense = np.zeros(part.shape, np.float32)
        dense[np.repeat(np.arange(len(dense)), np.diff(part.starts)), part.indices] = part.values
        return dense

    def take(self, rows: NDArray[np.integer[Any]] | slice) -> "SparseRows":
        starts, places = places_of(self.starts, rows)
        return SparseRows(starts, self.indices[places], self.values[places], self.width)
