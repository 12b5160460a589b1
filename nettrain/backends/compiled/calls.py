"""What a plan becomes on the compiled path: calls of C functions, each cut into units of work."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.fusion.memory import Task
from nettrain.plan import Tensor, tensors_of
from nettrain.plan.operations import Operation

UNIT_NUMBERS = 1 << 12  # Fewer are done sooner than handed to another thread.
MOST_UNITS = 128


class Address(NamedTuple):
    tensor: Tensor
    offset: int = 0  # in numbers


Table = NDArray[np.int64]  # A kernel is given its address.
Argument = int | float | Tensor | Address | Table  # Each takes 8 bytes.


@dataclass(frozen=True)
class Generated:
    """A kernel's code. It holds no sizes and no constants, so that it serves many plans."""

    body: str

    @cached_property
    def name(self) -> str:
        return "loop_" + hashlib.sha256(self.body.encode()).hexdigest()[:24]

    @property
    def source(self) -> str:
        return f"void {self.name}(const argument *arguments, long unit) {{\n{self.body}\n}}\n"


@dataclass(frozen=True, eq=False)
class KernelCall:
    """A call of a C kernel. Its units may run in any order, on any threads, with the same result."""

    kernel: str | Generated  # A name is that of a function in `library`.
    units: int
    arguments: Sequence[Argument]
    library: str = "runtime"

    @property
    def tensors(self) -> list[Tensor]:
        addressed = (each.tensor if isinstance(each, Address) else each for each in self.arguments)
        return [each for each in addressed if isinstance(each, Tensor)]


@dataclass(frozen=True, eq=False)
class InNumpy(Task):
    """An operation that has no kernel, and runs as on the NumPy path."""

    operation: Operation

    @property
    def tensors(self) -> list[Tensor]:
        return tensors_of([self.operation])

    @property
    def writes(self) -> set[Tensor]:
        return {self.operation.written.tensor}


def cut(items: int, numbers_each: int, multiple: int = 1) -> tuple[int, int]:
    """How many units, and how many items in each. Sums follow this cut, so threads have no say in it."""
    units = min(max(items * numbers_each // UNIT_NUMBERS, 1), MOST_UNITS)
    each = math.ceil(items / (1 << units.bit_length() - 1) / multiple) * multiple
    return math.ceil(items / each), each


def offsets(*axes: tuple[int, int]) -> Table:
    """Returns where each element of an array lies, in order, given the length and the stride of each axis."""
    table = np.zeros(1, np.int64)
    for length, stride in axes:
        table = np.add.outer(table, np.arange(length) * stride).ravel()
    return table


def add_parts(out: Tensor, parts: Tensor) -> KernelCall:
    """Each row of `parts` is as large as `out`."""
    assert out.dtype in ("bf16", "float32")
    units, each = cut(out.size, parts.rows, multiple=16)
    return KernelCall("add_parts", units, [out, parts, parts.rows, out.size, each])
