"""How examples reach a plan: read by row number where the back end holds them, and otherwise fed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend, Program
from nettrain.backends.base import Feeds, Picked, Shuffled
from nettrain.errors import ConfigError
from nettrain.examples import Examples, Residency, Rows, is_cached, is_input
from nettrain.layers.heads.base import Truth
from nettrain.notes import note
from nettrain.plan import Array, DType, Plan, Precision, Tensor, View
from nettrain.rows import RaggedRows, SparseRows
from nettrain.spec import INPUT, TargetSpec, field_of

BLOCK_SECONDS = 0.05  # Signals and divergence are noticed between blocks.
BLOCK_BYTES = 64 << 20  # of rows that are slow to come by: sparse, or on disk

Guess = Callable[[], NDArray[np.int32]]  # at the rows of the batches that come next


@dataclass(frozen=True)
class PlacedField:
    """One field of the examples, and where the back end holds it, if it does."""

    values: Rows
    dtype: DType
    held: Tensor | None


def padded_fields(examples: Examples) -> dict[str, Rows]:
    """The fields that a plan reads, as matrices. Sequences that differ in length gain `lengths`."""
    fields = {
        name: values[:] if isinstance(values, RaggedRows) else values
        for name, values in examples.fields.items()
        if name not in examples.unread
    }
    for name, sequences in examples.sequences.items():
        if (sequences.lengths < sequences.steps).any():
            fields[field_of(name, "lengths")] = sequences.lengths
    return {name: each[:][:, None] if len(each.shape) == 1 else each for name, each in fields.items()}


class BatchSource:
    """`reserved` is the memory that the plans will need besides the data."""

    def __init__(self, backend: Backend, examples: Examples, precision: Precision, reserved: int = 0) -> None:
        self.examples, self._backend, self._reserved = examples, backend, reserved
        self.fields: dict[str, PlacedField] = {}
        scaled = {field_of(name, "numbers") for name in examples.scalings}
        # The inputs come last: they are the largest, and the first to be fed if there is no room.
        for name, values in reversed(padded_fields(examples).items()):
            dtype = cast(DType, values.dtype.name)
            if name.rpartition("/")[2] == "numbers" and dtype != "uint8":
                # Numbers that need no more scaling may as well be rounded now: that halves their size.
                dtype = "bf16" if precision == "bf16" and name not in scaled else "float32"
            is_own_input = is_input(name) and not is_cached(name)
            self._add(name, values, dtype, examples.residency if is_own_input else None)

    def _add(self, name: str, values: Rows, dtype: DType, wanted: Residency | None) -> None:
        held = None
        if wanted in (None, "device") and self._holds(name, values, dtype, forced=wanted is not None):
            held = Tensor(values.shape, dtype, "data")
            self._backend.write(held, cast(NDArray[Any], values))
        elif isinstance(values, np.ndarray):
            values = self._backend.for_feeding(values, dtype)
        self.fields[name] = PlacedField(values, dtype, held)

    def _holds(self, name: str, values: Rows, dtype: DType, forced: bool) -> bool:
        backend = self._backend
        if isinstance(values, SparseRows) or not backend.traits.accelerator:
            return isinstance(values, np.ndarray)
        size = math.prod(values.shape) * (2 if dtype == "bf16" else values.dtype.itemsize)
        room = max(backend.free_memory() - self._reserved, 0)
        if size <= room and (forced or backend.can_hold(size)):
            return True
        if forced:
            raise ConfigError(
                f"data.residency is device, but the rows take {size / 1e9:,.2f} GB, and the GPU has room for "
                f"{room / 1e9:,.2f} GB. Remove the key, and they will be fed from the host."
            )
        note(f"The rows' {name} would take {size / 1e9:,.2f} GB of the GPU, and are fed to it as it trains.")
        return False


_sources: WeakValueDictionary[tuple[int, int, Precision], BatchSource] = WeakValueDictionary()


def shared_source(
    backend: Backend, examples: Examples, precision: Precision, reserved: int = 0
) -> BatchSource:
    """Sibling back ends hold one copy of the same examples, for as long as any of them uses it."""
    key = id(backend.lasting), id(examples), precision  # The source keeps both alive, and so their ids.
    if (source := _sources.get(key)) is None:
        source = _sources[key] = BatchSource(backend, examples, precision, reserved)
        backend.wait()
    return source


class Batch:
    """A source's rows as one plan sees them. `augment` is given an input's name, its numbers before they are
    scaled, and the rows' places in the source."""

    def __init__(
        self,
        source: BatchSource,
        plan: Plan,
        rows: int,
        augment: Callable[[str, Array, Array], Array] | None = None,
    ) -> None:
        self.rows, self._source = rows, source
        self.row_numbers = Tensor((rows, 1), "int32", "feed")
        self._own = plan.own_rows(self.row_numbers)
        self._place = plan.share.place if plan.share else slice(None)
        self._fed: dict[Tensor, PlacedField] = {}
        self.fields: dict[str, Array] = {name: self._read(field) for name, field in source.fields.items()}
        for field in [field for field in self.fields if field.rpartition("/")[2] == "numbers"]:
            name = field.rpartition("/")[0] or INPUT
            if augment:
                self.fields[field] = augment(name, self.fields[field], self._own)
            if scaling := source.examples.scalings.get(name):
                self.fields[field] = scaling.apply(self.fields[field], plan.constant)

    @property
    def fed(self) -> list[Tensor]:
        """The feeds whose values follow from the row numbers."""
        return [self.row_numbers, *self._fed]

    def truth(self, target: TargetSpec, top_k: tuple[int, ...] = (1,)) -> Truth:
        return Truth(target, self._source.examples, self.fields | {"row_numbers": self.row_numbers}, top_k)

    def feeds(self, row_numbers: NDArray[np.int32] | Shuffled, next_rows: Guess | None = None) -> Feeds:
        """For as many steps as it takes to use these rows. `Shuffled` ones need a source that is held."""
        if isinstance(row_numbers, Shuffled):
            return {self.row_numbers: row_numbers}
        own, guess = self._own_part(row_numbers), (lambda: self._own_part(next_rows())) if next_rows else None
        fed = {tensor: Picked(field.values, own, guess) for tensor, field in self._fed.items()}
        return {self.row_numbers: row_numbers, **fed}

    def _own_part(self, row_numbers: NDArray[np.int32]) -> NDArray[np.int32]:
        return row_numbers.reshape(-1, self.rows)[:, self._place]

    def block_steps(self, program: Program) -> int:
        slow = (tensor for tensor, field in self._fed.items() if not isinstance(field.values, np.ndarray))
        fed_bytes = 4 * sum(tensor.size for tensor in (self.row_numbers, *slow))
        return max(1, min(int(BLOCK_SECONDS / program.step_seconds), BLOCK_BYTES // fed_bytes))

    def _read(self, field: PlacedField) -> Tensor | View:
        if field.held is not None:
            return field.held.pick(self._own)
        tensor = Tensor((self._own.rows, field.values.shape[1]), field.dtype, "feed")
        self._fed[tensor] = field
        return tensor


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """The full size and then the last batch's, where each occurs."""
    return [size for size in (batch_size * (rows >= batch_size), rows % batch_size) if size]
