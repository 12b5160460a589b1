from __future__ import annotations

from collections.abc import Callable, Collection, MutableMapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Program, Readable, Speed, Traits, feeds_of
from nettrain.backends.cuda.codegen.source import CudaSource, dealt
from nettrain.backends.cuda.images import CudnnCall
from nettrain.backends.cuda.layout import Aliases, Members, byte_count, numpy_type, padded, pitch, unpadded
from nettrain.backends.cuda.lowering import steps_of, tasks_of
from nettrain.backends.cuda.recycling import owners_of, slots_of
from nettrain.backends.cuda.runtime.graph import GraphProgram
from nettrain.backends.cuda.runtime.persistent import PersistentProgram, persistent_phases
from nettrain.backends.cuda.runtime.snapshots import Snapshots
from nettrain.backends.cuda.runtime.tuning import Tuning
from nettrain.backends.cuda.tasks import Exchange, Kernel, Launch, Product, Task
from nettrain.plan import DType, Plan, Precision, Tensor, Workspace

if TYPE_CHECKING:
    from nettrain.backends.cuda.images.cudnn import Cudnn
    from nettrain.backends.cuda.runtime.cublas import Cublas
    from nettrain.backends.cuda.runtime.gpu import Gpu, Memory

SPEED = Speed(multiplications=2e14, numbers=2e12, operations=3e6)
PIECE_BYTES = 64 << 20  # Large arrays are converted piece by piece, so that the host needs no second copy.


class CudaBackend:
    name = "cuda"
    traits = Traits(accelerator=True, batch_bytes=256 << 20, product_rows=4096, compile_cost=1000)

    def __init__(self, connect: Callable[[Tuning], Cublas], precision: Precision) -> None:
        """Each call of `connect` opens a new queue on the card. That is put off until there is work."""
        self._connect, self._tuning, self.precision = connect, Tuning(), precision
        self.tuning = self._tuning.choices
        self.lasting: MutableMapping[Tensor, Memory] = WeakKeyDictionary()
        self._workspaces: MutableMapping[Workspace, dict[object, Memory]] = WeakKeyDictionary()

    @cached_property
    def cublas(self) -> Cublas:
        return self._connect(self._tuning)

    @cached_property
    def gpu(self) -> Gpu:
        return self.cublas.gpu

    @cached_property
    def cudnn(self) -> Cudnn:
        """Loaded by the first plan that needs it."""
        from nettrain.backends.cuda.images.cudnn import Cudnn

        return Cudnn(self.gpu, self._tuning)

    def sibling(self, precision: Precision) -> CudaBackend:
        sibling = CudaBackend(self._connect, self.gpu.card.usable(precision))
        sibling.lasting = self.lasting
        sibling.tuning.update(self.tuning)
        return sibling

    def wait(self) -> None:
        with self.gpu.working():
            self.gpu.wait()

    def free_memory(self) -> int:
        with self.gpu.working():
            return self.gpu.free_memory()

    def can_hold(self, size: int) -> bool:
        return size < self.free_memory() // 2

    def for_feeding(self, values: NDArray[Any], dtype: DType) -> NDArray[Any]:
        return np.ascontiguousarray(values, numpy_type(Tensor((), dtype)))

    def write(self, tensor: Tensor, values: NDArray[Any]) -> None:
        if tensor.members > 1:
            with self.gpu.working():
                return self.gpu.upload(self._memory(tensor).ptr, padded(tensor, values))
        shape, dtype = (tensor.rows, tensor.columns), numpy_type(tensor)
        matrix = values if values.shape == shape else values.reshape(shape)  # Stored rows can only be sliced.
        row_bytes, padding = pitch(tensor) * dtype.itemsize, pitch(tensor) - tensor.columns
        rows = max(PIECE_BYTES // max(row_bytes, 1), 1)
        with self.gpu.working():
            for first in range(0, tensor.rows, rows):
                piece = np.ascontiguousarray(matrix[first : first + rows], dtype)
                if padding:
                    piece = np.hstack([piece, np.zeros((len(piece), padding), dtype)])
                self.gpu.upload(self._memory(tensor).ptr + first * row_bytes, piece)

    def read(self, tensor: Tensor) -> NDArray[Any]:
        return self.read_all([tensor])[0]

    def read_all(self, tensors: Sequence[Tensor], clear: bool = False) -> list[NDArray[Any]]:
        with self.gpu.working():
            places = [(self._memory(t).ptr, t.members * byte_count(t)) for t in tensors]
            values = list(map(unpadded, tensors, self.gpu.download(places)))
            for address, size in places if clear else ():
                self.gpu.clear(address, size)
        return values

    def snapshots(self, tensors: Sequence[Tensor], cleared: Collection[Tensor]) -> Callable[[], Readable]:
        with self.gpu.working():
            return Snapshots(self.gpu, {tensor: self._memory(tensor) for tensor in tensors}, cleared)

    def finish_compiling(self) -> None:
        self.gpu.finish_compiling()

    def compile(self, plan: Plan, tune: bool = False) -> Program:
        operations = plan.operations()
        members = Members(plan.members, aliases := Aliases(operations))
        for tensor, values in plan.constants.items():
            self.write(tensor, values)
        with self.gpu.working():
            card = self.gpu.card
            steps = steps_of(operations, members, plan.precision, card, self.cublas.supports)
            phases = persistent_phases(steps, aliases, card) if members.count == 1 else []
            tasks = phases or tasks_of(steps, aliases, card, max(card.multiprocessors // members.count, 1))
            owners = owners_of(tasks, aliases)
            allocated = self._allocate(list(dict.fromkeys(owners.values())), plan)
            memory = {base: allocated[owner] for base, owner in owners.items()}
            common = self.gpu, members, memory, feeds_of(operations), SPEED.seconds(operations, members.count)
            if phases:
                return PersistentProgram(*common, phases)
            launches = self._kernel_launches(tasks, members, exact=plan.precision == "float32")
            for task in tasks:
                if task not in launches:
                    addresses = [memory[aliases[tensor]].ptr for tensor in task.tensors]
                    launches[task] = self._library_launch(task, members, addresses, tune)
            return GraphProgram(*common, {task: launches[task] for task in tasks})

    def _kernel_launches(self, tasks: Sequence[Task], members: Members, exact: bool) -> dict[Task, Launch]:
        launches = dict[Task, Launch]()
        for kernels in dealt([task for task in tasks if isinstance(task, Kernel)], self.gpu.kernels_a_module):
            source = CudaSource(exact)
            names = {kernel: source.add_kernel(kernel, members) for kernel in kernels}
            launch_of = self.gpu.compile(source.text, exact)
            for kernel, name in names.items():
                launches[kernel] = launch_of(name, kernel.blocks * members.count, kernel.shared_bytes)
        return launches

    def _library_launch(self, task: Task, members: Members, addresses: list[int], tune: bool) -> Launch:
        if isinstance(task, Exchange):
            return self.gpu.all_reduce(task.operation, addresses)
        if isinstance(task, CudnnCall):
            return _one_by_one(self.cudnn.launch_of(task, addresses, tune), task, members)
        assert isinstance(task, Product)
        if batched := task.for_all(members):
            return self.cublas.launch_of(batched, addresses, tune)
        return _one_by_one(self.cublas.launch_of(task, addresses, tune), task, members)

    def _allocate(self, tensors: Sequence[Tensor], plan: Plan) -> dict[Tensor, Memory]:
        shared = self._workspaces.setdefault(plan.workspace, {}) if plan.workspace else {}
        slots = slots_of(tensors)
        for tensor, slot in slots.items():
            if slot not in shared:
                shared[slot] = self._memory(tensor, plan.members)
        return {t: shared[slots[t]] if t in slots else self._memory(t, plan.members) for t in tensors}

    def _memory(self, tensor: Tensor, members: int = 1) -> Memory:
        if tensor.life == "temporary":
            return self.gpu.zeros(members * byte_count(tensor))
        if tensor not in self.lasting:
            self.lasting[tensor] = self.gpu.zeros(tensor.members * byte_count(tensor))
        return self.lasting[tensor]


def _one_by_one(launch: Launch, task: Task, members: Members) -> Launch:
    """Launches a library call for each member in turn, where it cannot take them all at once."""

    def launch_each(addresses: Sequence[int]) -> None:
        for member in range(members.count):
            launch(
                [at + members.offset(each, member) for at, each in zip(addresses, task.tensors, strict=True)]
            )

    return launch_each
