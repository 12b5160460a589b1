"""Reading tensors as they were at one point of the queue, while the card works on past it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.cuda.layout import numpy_type, pitch
from nettrain.backends.cuda.tasks import THREADS, source_file
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.gpu import Gpu, Memory

BLOCKS = 32
SOURCE = f"constexpr int THREADS = {THREADS}, BLOCKS = {BLOCKS};\n{source_file('snapshot.cuh')}"
WORD = 4


@dataclass
class Snapshot:
    views: dict[Tensor, NDArray[Any]]  # into pinned memory
    wait: Callable[[], None] | None

    def read_all(self, tensors: Sequence[Tensor], clear: bool = False) -> list[NDArray[Any]]:
        if self.wait:
            self.wait()
            self.wait = None
        return [self.views[tensor].copy().reshape(tensor.shape) for tensor in tensors]


class Snapshots:
    """Each call queues one, into the older of two buffers."""

    def __init__(self, gpu: Gpu, memory: Mapping[Tensor, Memory], cleared: Collection[Tensor]) -> None:
        self._gpu, self._memory = gpu, memory
        sizes = [tensor.rows * pitch(tensor) * numpy_type(tensor).itemsize for tensor in memory]
        parts = [(memory[t].ptr, size // WORD, t in cleared) for t, size in zip(memory, sizes, strict=True)]
        table = np.array([*parts, (0, 0, 0)], np.int64)
        self._table = gpu.zeros(table.nbytes)
        gpu.upload(self._table.ptr, table)
        self._launch = gpu.compile(SOURCE, exact=True)("kernel0", BLOCKS, 0)
        self._buffers = cycle([self._buffer(sizes) for _ in range(2)])

    def __call__(self) -> Snapshot:
        replay, views = next(self._buffers)
        with self._gpu.working():
            replay()
            return Snapshot(views, self._gpu.marker())

    def _buffer(self, sizes: list[int]) -> tuple[Callable[[], None], dict[Tensor, NDArray[Any]]]:
        pinned = self._gpu.pinned(sum(sizes))
        parts = np.split(pinned, list(accumulate(sizes[:-1])))
        views = {
            tensor: part.view(numpy_type(tensor)).reshape(tensor.rows, pitch(tensor))[:, : tensor.columns]
            for tensor, part in zip(self._memory, parts, strict=True)
        }
        return self._gpu.record([(self._launch, [self._table.ptr, pinned.ctypes.data], [])]), views
