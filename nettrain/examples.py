"""Data as the network takes it: the one meeting point of the file readers and the engine."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.stored_rows import StoredRows

UNKNOWN_LABEL = -1

Residency = Literal["device", "host", "disk"]


@dataclass(frozen=True)
class Embedding:
    """A category column that is looked up in a learnt table of `count` vectors, `width` numbers each."""

    column: str
    count: int
    width: int


@dataclass(frozen=True)
class Signature:
    """All that a network's shapes depend on. The network's input is the numbers, then each embedding."""

    shape: tuple[int, ...]  # of one row's numbers: (features,) or (height, width, channels)
    embeddings: tuple[Embedding, ...] = ()
    classes: tuple[str, ...] = ()
    targets: int = 0
    rows: int = 0  # of the training data; the index learner owns a vector for each


@dataclass(frozen=True)
class SparseRows:
    """A matrix in compressed sparse row form. Indexing it with row numbers gives those rows, dense."""

    starts: NDArray[np.int64]  # one for each row, and one for the end
    indices: NDArray[np.int32]
    values: NDArray[np.float32]
    width: int

    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def __getitem__(self, rows: NDArray[np.integer[Any]]) -> NDArray[np.float32]:
        counts = self.starts[rows + 1] - self.starts[rows]
        stored = np.arange(counts.sum()) + np.repeat(self.starts[rows] - (np.cumsum(counts) - counts), counts)
        dense = np.zeros((len(rows), self.width), np.float32)
        dense[np.repeat(np.arange(len(rows)), counts), self.indices[stored]] = self.values[stored]
        return dense

    def part(self, rows: slice) -> "SparseRows":
        first, end, _ = rows.indices(self.shape[0])
        starts = self.starts[first : end + 1]
        stored = slice(starts[0], starts[-1])
        return SparseRows(starts - starts[0], self.indices[stored], self.values[stored], self.width)


@dataclass(frozen=True)
class Scaling:
    """`(x - center) * factor`, feature by feature."""

    center: NDArray[np.float32]
    factor: NDArray[np.float32]


@dataclass(frozen=True)
class Examples:
    """Encoded rows. Bytes and sparse rows stay compact, and get their `scaling` batch by batch."""

    numbers: NDArray[np.float32] | NDArray[np.uint8] | SparseRows | StoredRows  # rows × features, flat
    scaling: Scaling | None = None  # None where `numbers` are ready as they stand
    codes: NDArray[np.int32] | StoredRows | None = None  # rows × embeddings
    labels: NDArray[np.int32] | None = None  # an index into the classes, or UNKNOWN_LABEL
    targets: NDArray[np.float32] | None = None  # rows × targets, standardised
    target_units: NDArray[np.float64] | None = None  # the size of 1 in `targets`, in the user's units
    scaled_by: Scaling | None = None  # what images that are ready have been through; augmentation undoes it
    residency: Residency | None = None  # where the user wants the inputs held; None for the fastest that fits

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def take(self, rows: slice | NDArray[np.integer[Any]]) -> "Examples":
        """A slice of sparse rows stays sparse."""

        def taken(values: Any) -> Any:
            return (
                values.part(rows)
                if isinstance(values, SparseRows) and isinstance(rows, slice)
                else values[rows]
            )

        by_row = {name: getattr(self, name) for name in ("numbers", "codes", "labels", "targets")}
        return replace(self, **{name: taken(values) for name, values in by_row.items() if values is not None})
