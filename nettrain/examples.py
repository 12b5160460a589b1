"""Data as the network takes it: the one meeting point of the file readers and the engine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import Array, DType, Shape
from nettrain.stored_rows import StoredRows

UNKNOWN_LABEL = -1
INPUTS = ("numbers", "codes")  # the fields that the layers read

Residency = Literal["device", "host", "disk"]
Goal = Literal[
    "classes", "numbers", "optional"
]  # what a head needs the label to be; `optional`: a class, if any
MakeConstant = Callable[[NDArray[Any]], Array]  # `plan.constant` in a plan, and `np.asarray` on the host


@dataclass(frozen=True)
class Embedding:
    """A category column that is looked up in a learnt table of `count` vectors, `width` numbers each."""

    column: str
    count: int
    width: int


@dataclass(frozen=True)
class Field:
    """What one example holds under a name."""

    shape: Shape
    dtype: DType


@dataclass(frozen=True)
class Targets:
    """The numbers to predict. A network sees each as `(y - center) / scale`."""

    names: tuple[str, ...] = ()
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    def restore(self, standardised: Array, constant: MakeConstant = np.asarray) -> Array:
        """In the user's units."""
        return standardised * constant(np.array(self.scale)) + constant(np.array(self.center))


@dataclass(frozen=True)
class Signature:
    """What a network knows of its data. Its input is the numbers, then each embedding."""

    shape: tuple[int, ...]  # of one row's numbers: (features,) or (height, width, channels)
    embeddings: tuple[Embedding, ...] = ()
    classes: tuple[str, ...] = ()
    targets: Targets = Targets()
    rows: int = 0  # of the training data; the index learner owns a vector for each

    @property
    def inputs(self) -> dict[str, Field]:
        """The fields that the layers read, once they are scaled."""
        codes = {"codes": Field((len(self.embeddings),), "int32")} if self.embeddings else {}
        return {"numbers": Field((math.prod(self.shape),), "float32"), **codes}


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


Rows = NDArray[Any] | SparseRows | StoredRows


@dataclass(frozen=True)
class Scaling:
    """`(x - center) * factor`, feature by feature."""

    center: NDArray[np.float32]
    factor: NDArray[np.float32]

    def apply(self, numbers: Array, constant: MakeConstant = np.asarray) -> Array:
        return (numbers - constant(self.center)) * constant(self.factor)


@dataclass(frozen=True)
class Examples:
    """Encoded rows, as named fields. Each is an array whose first axis is the rows, with a type of its own.

    | Field     | One row          | Type             | Holds                                      |
    | --------- | ---------------- | ---------------- | ------------------------------------------ |
    | `numbers` | features, flat   | float32 or uint8 | The input. It is the one field all have.   |
    | `codes`   | embeddings       | int32            | The row to look up in each embedding       |
    | `labels`  | one number       | int32            | An index into the classes or UNKNOWN_LABEL |
    | `targets` | targets          | float32          | Numbers to predict, standardised           |

    The engine carries any field to a plan under its name, without knowing what it means.
    """

    fields: Mapping[str, Rows]
    scaling: Scaling | None = None  # that `numbers` still need, and get batch by batch
    residency: Residency | None = None  # where the user wants the inputs held; None for the fastest that fits

    def __len__(self) -> int:
        return int(self["numbers"].shape[0])

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    @cached_property
    def known_labels(self) -> int:
        """How many rows have a label that is one of the classes."""
        return int((self["labels"] != UNKNOWN_LABEL).sum()) if "labels" in self else 0

    def with_fields(self, **fields: Rows) -> "Examples":
        return replace(self, fields={**self.fields, **fields})

    def take(self, rows: slice | NDArray[np.integer[Any]]) -> "Examples":
        """A slice of sparse rows stays sparse."""

        def taken(values: Any) -> Any:
            stays_sparse = isinstance(values, SparseRows) and isinstance(rows, slice)
            return values.part(rows) if stays_sparse else values[rows]

        return replace(self, fields={name: taken(values) for name, values in self.fields.items()})
