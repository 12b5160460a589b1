"""Data as the network takes it: the one meeting point of the file readers and the engine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import Array, DType, Shape
from nettrain.stored_rows import StoredRows

UNKNOWN_LABEL = -1
# Under a log, a target is at most e^40 times its center, so that its square is finite in float32.
LARGEST_LOG = 40
INPUTS = ("numbers", "codes", "tokens")  # the fields that the layers read
COMPUTED = "outputs of "  # and a layer's path: a field that stands in for the inputs, and the layers up to it

Residency = Literal["device", "host", "disk"]
# What a head needs the label to be: a class, numbers, any number of tags, a text to spell, or
# a class if there is one.
Goal = Literal["classes", "numbers", "tags", "transcripts", "optional"]
MakeConstant = Callable[[NDArray[Any]], Array]  # `plan.constant` in a plan, and `np.asarray` on the host


@dataclass(frozen=True)
class Embedding:
    """A column that is looked up in a learnt table of `count` vectors, `width` numbers each.

    A category has one code. Free text has up to `slots` of them, then zeros, and sums their vectors.
    """

    column: str
    count: int
    width: int
    slots: int = 1
    factors: tuple[float, ...] = field(default=(), repr=False)  # of each vector in that sum; the first is 0


@dataclass(frozen=True)
class Field:
    """What one example holds under a name."""

    shape: Shape
    dtype: DType


@dataclass(frozen=True)
class Targets:
    """The numbers to predict. A network sees each as `(y - center) / scale`, after ln(1 + y) if `log`."""

    names: tuple[str, ...] = ()
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    log: bool = False

    def restore(self, standardised: Array, constant: MakeConstant = np.asarray) -> Array:
        """In the user's units."""
        restored = self._centered(standardised, constant) + constant(np.array(self.center))
        return np.expm1(restored) if self.log else restored

    def linear(self, standardised: Array, constant: MakeConstant) -> Array:
        """The user's values, but for a shift and `units`. In float32 their differences keep more digits."""
        return np.expm1(self._centered(standardised, constant)) if self.log else standardised

    @property
    def units(self) -> NDArray[np.float64]:
        """The size of 1 in `linear`."""
        return np.exp(self.center) if self.log else np.array(self.scale)

    def _centered(self, standardised: Array, constant: MakeConstant) -> Array:
        centered = standardised * constant(np.array(self.scale))
        return np.minimum(centered, LARGEST_LOG) if self.log else centered


@dataclass(frozen=True)
class Signature:
    """What a network knows of its data. Its input is the numbers, then each embedding."""

    shape: Shape  # of one row's numbers: (features,), (steps, channels) or (height, width, channels)
    embeddings: tuple[Embedding, ...] = ()
    classes: tuple[str, ...] = ()  # or the tags, or the tokens of transcripts
    targets: Targets = Targets()
    rows: int = 0  # of the training data; the index learner owns a vector for each
    tag_separator: str = ";"  # in predictions, also between tokens
    continuous: int = 0  # So many first inputs of a table are numbers, and not categories or bins.
    # Where a blend's members encode the numbers in several ways: for each way, the inputs that it reads.
    variants: Mapping[str, tuple[range, ...]] = field(default_factory=dict, hash=False)

    # Of sequences, whose `shape` has the steps of the longest training row:
    ragged: bool = False  # whether they differ in length
    stepwise: bool = False  # whether each step has a label
    tokens: int = 0  # If each step is a token, how many different ones there are.
    next_token: bool = False  # whether a step's label is the token after it

    @property
    def is_sequence(self) -> bool:
        return len(self.shape) == 2

    def with_steps(self, steps: int, ragged: bool) -> "Signature":
        """For other sequences than those of training."""
        return replace(self, shape=(steps, self.shape[1]), ragged=ragged)

    @property
    def inputs(self) -> dict[str, Field]:
        """The fields that the layers read, once they are scaled."""
        steps = self.shape[0] if self.is_sequence else 1
        lengths = {"lengths": Field((1,), "int32")} if self.ragged else {}
        if self.tokens:
            return {"tokens": Field((steps,), "int32"), **lengths}
        slots = sum(embedding.slots for embedding in self.embeddings)
        codes = {"codes": Field((steps * slots,), "int32")} if slots else {}
        return {"numbers": Field((math.prod(self.shape),), "float32"), **codes, **lengths}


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
    | `codes`   | slots            | int32            | The rows to look up in each embedding      |
    | `labels`  | one number       | int32            | An index into the classes or UNKNOWN_LABEL |
    | `targets` | targets          | float32          | Numbers to predict, standardised           |
    | `tags`    | tags             | uint8            | 1 for each tag that the row has            |
    | `weights` | one number       | float32          | How much it counts in training, 0 to 1     |
    | `folds`   | one number       | int32            | Asks for out-of-fold results: its fold     |
    | `tokens`  | steps            | int32            | The row to look up in `embedding`'s table  |
    | `lengths` | one number       | int32            | Its real steps, if not all rows are full   |

    `transcripts` has a label's tokens in int32: their numbers from 1 or UNKNOWN_LABEL, and then zeros.
    A sequence has its inputs, and any label for each step, one step after another, with zeros up to `steps`.

    The engine carries any field to a plan under its name, without knowing what it means.
    """

    fields: Mapping[str, Rows]
    scaling: Scaling | None = None  # that `numbers` still need, and get batch by batch
    residency: Residency | None = None  # where the user wants the inputs held; None for the fastest that fits
    steps: int = 0  # of sequences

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

    @property
    def needed(self) -> list[str]:
        """The fields that a plan reads."""
        has_computed = any(name.startswith(COMPUTED) for name in self.fields)
        return [name for name in self.fields if not (has_computed and name in INPUTS)]

    @property
    def lengths(self) -> NDArray[np.int32]:
        return np.asarray(self["lengths"]) if "lengths" in self else np.full(len(self), self.steps, np.int32)

    def of_real_steps(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a row for each sequence, one for each real step."""
        return np.asarray(
            values.reshape(len(self), self.steps, -1)[np.arange(self.steps) < self.lengths[:, None]]
        )

    @cached_property
    def step_by_step(self) -> "Examples":
        """Sequences that have a label for each step, as a row without inputs for each real step."""
        fields = {name: self.of_real_steps(self[name]) for name in ("targets", "tags") if name in self}
        fields |= {"labels": self.of_real_steps(self["labels"])[:, 0]} if "labels" in self else {}
        fields |= {"weights": np.repeat(self["weights"], self.lengths)} if "weights" in self else {}
        return Examples({"numbers": np.zeros((self.lengths.sum(), 0), np.float32), **fields})

    def by_answer(self, signature: Signature) -> "Examples":
        """With a row for each of a head's answers."""
        return self.step_by_step if signature.stepwise else self

    def padded_to(self, steps: int) -> "Examples":
        """The inputs of sequences, none of which is longer."""

        def padded(values: NDArray[Any]) -> NDArray[Any]:
            width = values.shape[1] // self.steps * steps
            return np.pad(values[:, :width], [(0, 0), (0, max(width - values.shape[1], 0))])

        inputs = {name: padded(self[name]) for name in INPUTS if name in self}
        return Examples({**inputs, "lengths": self.lengths}, steps=steps)

    def with_fields(self, **fields: Rows) -> "Examples":
        return replace(self, fields={**self.fields, **fields})

    def take(self, rows: slice | NDArray[np.integer[Any]]) -> "Examples":
        """A slice of sparse rows stays sparse."""

        def taken(values: Any) -> Any:
            stays_sparse = isinstance(values, SparseRows) and isinstance(rows, slice)
            return values.part(rows) if stays_sparse else values[rows]

        return replace(self, fields={name: taken(values) for name, values in self.fields.items()})
