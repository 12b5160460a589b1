"""How examples reach a plan: read by row number where the back end holds them, and otherwise fed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend, Program
from nettrain.examples import Examples, SparseRows
from nettrain.layers.heads.base import Truth
from nettrain.network import Inputs
from nettrain.plan import Array, DType, Plan, Precision, Tensor, View

BLOCK_SECONDS = 0.05  # Signals and divergence are noticed between blocks.
BLOCK_BYTES = 64 << 20  # of fed rows


@dataclass(frozen=True)
class Field:
    """One array of the examples, with a row for each."""

    values: NDArray[Any] | SparseRows
    dtype: DType
    held: Tensor | None


class Source:
    def __init__(self, backend: Backend, examples: Examples, precision: Precision) -> None:
        self.examples, self._backend = examples, backend
        # Numbers that need no more scaling may as well be rounded now: that halves their size.
        floats: DType = "bf16" if precision == "bf16" and examples.scaling is None else "float32"
        self.fields: dict[str, Field] = {}
        self._add("numbers", examples.numbers, "uint8" if examples.numbers.dtype == np.uint8 else floats)
        self._add("codes", examples.codes, "int32")
        self._add("labels", None if examples.labels is None else examples.labels[:, None], "int32")
        self._add("targets", examples.targets, "float32")

    def _add(self, name: str, values: NDArray[Any] | SparseRows | None, dtype: DType) -> None:
        if values is None:
            return
        held = None
        if isinstance(values, np.ndarray) and self._backend.can_hold(values.nbytes):
            held = Tensor(values.shape, dtype, "data")
            self._backend.write(held, values)
        self.fields[name] = Field(values, dtype, held)


_sources: WeakValueDictionary[tuple[int, int, Precision], Source] = WeakValueDictionary()


def shared_source(backend: Backend, examples: Examples, precision: Precision) -> Source:
    """Sibling back ends hold one copy of the same examples, for as long as any of them uses it."""
    key = id(backend.lasting), id(examples), precision  # The source keeps both alive, and so their ids.
    if (source := _sources.get(key)) is None:
        source = _sources[key] = Source(backend, examples, precision)
        backend.wait()
    return source


class Batch:
    """A source's rows as one plan sees them. `augment` is given the numbers in the file's own units."""

    def __init__(
        self, source: Source, plan: Plan, rows: int, augment: Callable[[Array], Array] | None = None
    ) -> None:
        self.rows, self._source = rows, source
        self.row_numbers = Tensor((rows, 1), "int32", "feed")
        self._own, self._place = (
            plan.own_rows(self.row_numbers),
            plan.share.place if plan.share else slice(None),
        )
        self._fed: dict[Tensor, Field] = {}
        self._values = {name: self._read(field) for name, field in source.fields.items()}
        numbers: Array = self._values["numbers"]
        scaling = source.examples.scaling
        if augment:
            if done := source.examples.scaled_by:
                spread = np.divide(1, done.factor, np.zeros_like(done.factor), where=done.factor != 0)
                numbers, scaling = numbers * plan.constant(spread) + plan.constant(done.center), done
            numbers = augment(numbers)
        if scaling:
            numbers = (numbers - plan.constant(scaling.center)) * plan.constant(scaling.factor)
        self.inputs = Inputs(numbers, self._values.get("codes"))

    def truth(self, top_k: tuple[int, ...], classes: int) -> Truth:
        labels = self._source.examples.labels
        counts = None if labels is None else np.bincount(labels[labels >= 0], minlength=classes)
        return Truth(self.row_numbers, self._values.get("labels"), self._values.get("targets"), counts, top_k)

    def feeds(self, row_numbers: NDArray[np.int32]) -> dict[Tensor, NDArray[Any]]:
        """For as many steps as it takes to use these rows."""
        own = row_numbers.reshape(-1, self.rows)[:, self._place].ravel()
        fed = {tensor: field.values[own] for tensor, field in self._fed.items()}
        return {self.row_numbers: row_numbers, **fed}

    def block_steps(self, program: Program) -> int:
        fed_bytes = 4 * sum(tensor.size for tensor in (self.row_numbers, *self._fed))
        return max(1, min(int(BLOCK_SECONDS / program.step_seconds), BLOCK_BYTES // fed_bytes))

    def _read(self, field: Field) -> Tensor | View:
        if field.held is not None:
            return field.held.pick(self._own)
        tensor = Tensor((self._own.rows, field.values.shape[1]), field.dtype, "feed")
        self._fed[tensor] = field
        return tensor


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """The full size and then the last batch's, where each occurs."""
    return [size for size in (batch_size * (rows >= batch_size), rows % batch_size) if size]
