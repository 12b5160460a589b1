from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Picked, Program, Readable, Speed, Traits, feeds_of
from nettrain.backends.cpu.calls import Calls, Matrix, zeros
from nettrain.backends.cpu.operations import lower
from nettrain.machine import memory_limit
from nettrain.plan import DType, Plan, Precision, Tensor, tensors_of
from nettrain.plan.operations import Reshape

SPEED = Speed(multiplications=3e10, numbers=1e9, operations=1e5)


@dataclass(frozen=True)
class CpuProgram:
    """Members take turns in one set of arrays, each bringing its own copies in and taking its state out."""

    calls: Calls
    feeds: list[Tensor]
    members: int
    copies: dict[Tensor, Matrix]  # members × rows × columns, of each lasting tensor that has several
    step_seconds: float
    path = "numpy"

    def run(self, steps: int, feeds: Mapping[Tensor, Any]) -> None:
        arrays = self.calls.arrays
        for member in range(self.members):
            own = {tensor: each[member % tensor.members] for tensor, each in self.copies.items()}
            for tensor, values in own.items():
                arrays[tensor][...] = values
            self._run(
                steps, [(arrays[tensor], own_feed(tensor, feeds[tensor], member)) for tensor in self.feeds]
            )
            for tensor in (tensor for tensor in own if tensor.life == "state"):
                own[tensor][...] = arrays[tensor]

    def _run(self, steps: int, given: list[tuple[Matrix, Any]]) -> None:
        # A branch that is not taken may overflow; divergence has its own check.
        with np.errstate(all="ignore"):
            for step in range(steps):
                for array, values in given:
                    array[...] = values[step]
                for call in self.calls.queue:
                    call()


def own_feed(tensor: Tensor, feed: NDArray[Any] | Picked, member: int) -> Any:
    """A member's value for each step."""
    copy = member % tensor.members
    if isinstance(feed, Picked):
        return Picked(feed.values, feed.rows.reshape(-1, tensor.members, tensor.rows)[:, copy])
    return feed.reshape(-1, tensor.members, tensor.rows, tensor.columns)[:, copy]


class CpuBackend:
    """Turns a plan into a flat list of NumPy calls on arrays that are allocated once."""

    name = "cpu"
    traits = Traits(accelerator=False, batch_bytes=16 << 20, product_rows=2048)
    precision: Precision = "float32"

    def __init__(self, real: type[np.floating[Any]] = np.float32) -> None:
        self.real = real
        self.tuning: dict[str, Any] = {}
        self.lasting: MutableMapping[Tensor, Matrix] = WeakKeyDictionary()

    def sibling(self, precision: Precision) -> "CpuBackend":
        return self  # It queues nothing.

    def wait(self) -> None:
        pass

    def free_memory(self) -> int:
        """All of it: the system gives up its caches when asked."""
        return memory_limit()

    def can_hold(self, size: int) -> bool:
        return True  # Data is read where it lies.

    def for_feeding(self, values: NDArray[Any], dtype: DType) -> NDArray[Any]:
        return values

    def write(self, tensor: Tensor, values: NDArray[Any]) -> None:
        matrix = values.reshape(tensor.members * tensor.rows, tensor.columns)
        if tensor.life == "data":
            self.lasting[tensor] = np.ascontiguousarray(matrix, self._dtype(tensor))
        else:
            self._array(tensor)[...] = matrix

    def read(self, tensor: Tensor) -> NDArray[Any]:
        return self._array(tensor).reshape(tensor.host_shape).copy()

    def read_all(self, tensors: Sequence[Tensor], clear: bool = False) -> list[NDArray[Any]]:
        values = list(map(self.read, tensors))
        for tensor in tensors if clear else ():
            self._array(tensor).fill(0)
        return values

    def snapshots(self, tensors: Sequence[Tensor], cleared: Collection[Tensor]) -> Callable[[], Readable]:
        def take() -> Readable:
            copy = CpuBackend(self.real)
            copy.lasting = {tensor: self._array(tensor).copy() for tensor in tensors}
            self.read_all(list(cleared), clear=True)
            return copy

        return take

    def finish_compiling(self) -> None:
        pass

    def compile(self, plan: Plan, tune: bool = False) -> Program:
        operations = plan.operations()
        for tensor, values in plan.constants.items():
            self.write(tensor, values)
        sources = {op.out: op.source for op in operations if isinstance(op, Reshape)}
        arrays, copies = dict[Tensor, Matrix](), dict[Tensor, Matrix]()
        for tensor in tensors_of(operations):
            matrix, lasts = (tensor.rows, tensor.columns), tensor.life in ("state", "data")
            if tensor in sources:
                arrays[tensor] = arrays[sources[tensor]].reshape(matrix)
            elif lasts and tensor.members == 1:
                arrays[tensor] = self._array(tensor)
            else:
                arrays[tensor] = zeros(matrix, self._dtype(tensor))
                copies |= {tensor: self._array(tensor).reshape(tensor.members, *matrix)} if lasts else {}
        calls = Calls(arrays, self.real)
        for operation in operations:
            lower(operation, calls)
        seconds = plan.members * SPEED.seconds(operations)
        return CpuProgram(calls, feeds_of(operations), plan.members, copies, seconds)

    def _array(self, tensor: Tensor) -> Matrix:
        if tensor not in self.lasting:
            self.lasting[tensor] = zeros((tensor.members * tensor.rows, tensor.columns), self._dtype(tensor))
        return self.lasting[tensor]

    def _dtype(self, tensor: Tensor) -> np.dtype[Any]:
        return np.dtype(self.real if tensor.dtype in ("bf16", "float32") else tensor.dtype)
