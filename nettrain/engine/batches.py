"""How examples reach a plan: read by row number where the back end holds them, and otherwise fed."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend, Program
from nettrain.backends.base import Feeds, Picked, Shuffled
from nettrain.engine.buckets import Bucket, one_bucket
from nettrain.errors import ConfigError
from nettrain.examples import Examples, Rows, is_cached, is_input, ragged_key
from nettrain.layers.heads.base import Targets
from nettrain.notes import note
from nettrain.plan import Array, DType, Plan, Precision, Tensor, View
from nettrain.plan.stacking import Stack
from nettrain.rows import RaggedRows, SparseRows
from nettrain.spec import HISTORY, INPUT, TargetSpec, field_of

BLOCK_SECONDS = 0.05  # Signals and divergence are noticed between blocks.
BLOCK_BYTES = 64 << 20  # of rows that are slow to come by: sparse, or on disk
# A bucket's rows are padded once and held if that takes so few bytes or, on a GPU, so many times their own.
MOST_COPIED_BYTES, MOST_PADDING = 4 << 20, 4

Guess = Callable[[], NDArray[np.int32]]  # at the rows of the batches that come next


@dataclass(frozen=True)
class PlacedField:
    """One field of the examples, and where the back end holds it, if it does."""

    values: Rows
    dtype: DType
    held: Tensor | None
    places: Tensor | None = None  # of each example in `held`, where that has only a bucket's


class BatchSource:
    """`reserved` is the memory that the plans will need besides the data."""

    def __init__(self, backend: Backend, examples: Examples, precision: Precision, reserved: int = 0) -> None:
        self.examples, self._backend, self._precision, self._reserved = examples, backend, precision, reserved
        self.fields: dict[str, PlacedField] = {}  # those whose rows all have one length
        self._ragged: dict[str, RaggedRows] = {}
        self._padded: dict[Hashable, dict[str, PlacedField]] = {}  # for each bucket
        # The inputs come last: they are the largest, and the first to be fed if there is no room.
        for name, values in reversed(list(examples.fields.items())):
            if name in examples.unread:
                continue
            if isinstance(values, RaggedRows) and (
                not values.steps or (values.lengths != values.steps).any()
            ):
                self._ragged[name] = values
            else:
                is_matrix = len(values.shape) > 1 and not isinstance(values, RaggedRows)
                self.fields[name] = self._placed(name, values if is_matrix else _matrix(values[:]))

    def fields_of(self, bucket: Bucket) -> dict[str, PlacedField]:
        """All that a plan reads. Sequences that differ in length gain `lengths`."""
        if not self._ragged:
            return self.fields
        if bucket.key not in self._padded:
            self._padded[bucket.key] = self._pad(bucket)
            self._backend.wait()  # Siblings may read them.
        return self.fields | self._padded[bucket.key]

    def _pad(self, bucket: Bucket) -> dict[str, PlacedField]:
        fields, places = {}, None
        if len(bucket.rows) < len(self.examples):
            numbers = np.zeros((len(self.examples), 1), np.int32)
            numbers[bucket.rows, 0] = np.arange(len(bucket.rows))
            self._backend.write(places := Tensor(numbers.shape, "int32", "data"), numbers)
        for name, sequences in self.examples.sequences.items():
            lengths, field = np.minimum(sequences.lengths, bucket.steps[name]), field_of(name, "lengths")
            if (lengths[bucket.rows] < bucket.steps[name]).any():
                fields[field] = self._placed(field, lengths[:, None])
        for name, values in self._ragged.items():
            padded = values.padded_to(bucket.steps[ragged_key(name)])
            fields[name] = PlacedField(padded, self._dtype(name, padded), None)
            size = len(bucket.rows) * padded.shape[1] * padded.dtype.itemsize
            room = MOST_PADDING * values.values.nbytes if self._backend.traits.accelerator else 0
            if size <= max(room, MOST_COPIED_BYTES):
                own = self._placed(name, padded[bucket.rows])
                fields[name] = replace(own, values=padded, places=places)
        return fields

    def _dtype(self, name: str, values: Rows) -> DType:
        if name.rpartition("/")[2] != "numbers" or values.dtype == np.uint8:
            return cast(DType, values.dtype.name)
        # Numbers that need no more scaling may as well be rounded now: that halves their size.
        is_scaled = (name.rpartition("/")[0] or INPUT) in self.examples.scalings
        return "bf16" if self._precision == "bf16" and not is_scaled else "float32"

    def _placed(self, name: str, values: Rows) -> PlacedField:
        dtype, held = self._dtype(name, values), None
        wanted = self.examples.residency if is_input(name) and not is_cached(name) else None
        if wanted in (None, "device") and self._holds(name, values, dtype, forced=wanted is not None):
            held = Tensor(values.shape, dtype, "data")
            self._backend.write(held, cast(NDArray[Any], values))
        elif isinstance(values, np.ndarray):
            values = self._backend.for_feeding(values, dtype)
        return PlacedField(values, dtype, held)

    def _holds(self, name: str, values: Rows, dtype: DType, forced: bool) -> bool:
        backend = self._backend
        if name == field_of(HISTORY, "numbers"):  # It is long, and most members never read it.
            return False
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


def _matrix(values: NDArray[Any]) -> NDArray[Any]:
    return values[:, None] if values.ndim == 1 else values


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
    scaled, and the rows' places in the source. The rows come from one `bucket`, by default that of all."""

    def __init__(
        self,
        source: BatchSource,
        plan: Plan,
        rows: int,
        augment: Callable[[str, Array, Array], Array] | None = None,
        bucket: Bucket | None = None,
    ) -> None:
        self.rows, self._source = rows, source
        self.row_numbers = Tensor((rows, 1), "int32", "feed")
        self._own = plan.own_rows(self.row_numbers)
        self._place = plan.share.place if plan.share else slice(None)
        self._fed: dict[Tensor, PlacedField] = {}
        placed = source.fields_of(bucket or one_bucket(source.examples))
        self.fields: dict[str, Array] = {name: self._read(field) for name, field in placed.items()}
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

    def targets(self, target: TargetSpec, top_k: tuple[int, ...] = (1,)) -> Targets:
        return Targets(target, self._source.examples, self.fields | {"row_numbers": self.row_numbers}, top_k)

    def feeds(self, row_numbers: NDArray[np.int32] | Shuffled, next_rows: Guess | None = None) -> Feeds:
        """Returns the feeds for as many steps as it takes to use these rows.

        `Shuffled` ones need a source that is held.
        """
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
            return field.held.pick(field.places.pick(self._own) if field.places else self._own)
        tensor = Tensor((self._own.rows, field.values.shape[1]), field.dtype, "feed")
        self._fed[tensor] = field
        return tensor


def stacked_feeds(stack: Stack, feeds: Feeds) -> Feeds:
    """Converts the first plan's feeds, whose values hold every copy's for each step, to the stack's."""
    if stack.members == 1:
        return feeds
    return {
        stack[tensor]: Picked(feed.values, feed.rows.reshape(-1, stack.copies * tensor.rows))
        if isinstance(feed, Picked)
        else feed
        for tensor, feed in feeds.items()
    }
