"""How examples reach a plan: read by row number where the back end holds them, and otherwise fed."""

from dataclasses import dataclass
from typing import Any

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


class Batch:
    """A source's rows as one plan sees them."""

    def __init__(self, source: Source, plan: Plan, rows: int) -> None:
        self.rows, self._source = rows, source
        self.row_numbers = Tensor((rows, 1), "int32", "feed")
        self._fed: dict[Tensor, Field] = {}
        self._values = {name: self._read(field) for name, field in source.fields.items()}
        numbers: Array = self._values["numbers"]
        if scaling := source.examples.scaling:
            numbers = (numbers - plan.constant(scaling.center)) * plan.constant(scaling.factor)
        self.inputs = Inputs(numbers, self._values.get("codes"))

    def truth(self, top_k: tuple[int, ...], classes: int) -> Truth:
        labels = self._source.examples.labels
        counts = None if labels is None else np.bincount(labels[labels >= 0], minlength=classes)
        return Truth(self.row_numbers, self._values.get("labels"), self._values.get("targets"), counts, top_k)

    def feeds(self, row_numbers: NDArray[np.int32]) -> dict[Tensor, NDArray[Any]]:
        """For as many steps as it takes to use these rows."""
        fed = {tensor: field.values[row_numbers] for tensor, field in self._fed.items()}
        return {self.row_numbers: row_numbers, **fed}

    def block_steps(self, program: Program) -> int:
        fed_bytes = 4 * sum(tensor.size for tensor in (self.row_numbers, *self._fed))
        return max(1, min(int(BLOCK_SECONDS / program.step_seconds), BLOCK_BYTES // fed_bytes))

    def _read(self, field: Field) -> Tensor | View:
        if field.held is not None:
            return field.held.pick(self.row_numbers)
        tensor = Tensor((self.rows, field.values.shape[1]), field.dtype, "feed")
        self._fed[tensor] = field
        return tensor


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """The full size and then the last batch's, where each occurs."""
    return [size for size in (batch_size * (rows >= batch_size), rows % batch_size) if size]
