"""Replays steps as CUDA graphs. The host's only work is one small copy and one launch for many steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from nettrain.backends.base import Feeds
from nettrain.backends.cuda.layout import Homes, byte_count, numpy_type, round_up
from nettrain.backends.cuda.lowering import dependencies
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.gpu import Gpu, Launch, Memory

# A longer graph hides the launch better, and takes longer to record.
GRAPH_SECONDS, GRAPH_NODES, GRAPH_FEED_BYTES = 5e-3, 1024, 32 << 20


class FeedBuffer:
    """A record for each step of a graph, holding that step's value of every feed."""

    def __init__(self, gpu: Gpu, tensors: list[Tensor], most_steps: int) -> None:
        *offsets, self.stride = accumulate(
            (round_up(byte_count(tensor), 32) for tensor in tensors), initial=0
        )
        self.gpu, self.offsets = gpu, dict(zip(tensors, offsets, strict=True))
        self.steps = max(1, min(most_steps, GRAPH_FEED_BYTES // max(self.stride, 1)))
        self.memory = gpu.zeros(self.steps * self.stride)
        self.records = np.zeros((self.steps, self.stride), np.uint8)

    def address(self, tensor: Tensor, step: int) -> int:
        return self.memory.ptr + step * self.stride + self.offsets[tensor]

    def send(self, feeds: Feeds, first: int, steps: int) -> None:
        for tensor, offset in self.offsets.items():
            values = self.records[:steps, offset : offset + byte_count(tensor)].view(numpy_type(tensor))
            values[...] = feeds[tensor].reshape(-1, tensor.size)[first : first + steps]
        self.gpu.upload(self.memory.ptr, self.records[:steps])


@dataclass
class GraphProgram:
    gpu: Gpu
    launches: dict[Task, Launch]
    homes: Homes
    memory: dict[Tensor, Memory]
    feeds: list[Tensor]
    step_seconds: float

    def __post_init__(self) -> None:
        most_steps = min(math.ceil(GRAPH_SECONDS / self.step_seconds), GRAPH_NODES // len(self.launches))
        self._buffer = FeedBuffer(self.gpu, self.feeds, most_steps)
        self._graphs: dict[int, Callable[[], None]] = {}  # by their number of steps

    def run(self, steps: int, feeds: Feeds) -> None:
        with self.gpu.working():
            for first in range(0, steps, self._buffer.steps):
                count = min(self._buffer.steps, steps - first)
                if count not in self._graphs:
                    self._graphs[count] = self._record(count)
                self._buffer.send(feeds, first, count)
                self._graphs[count]()

    def _record(self, steps: int) -> Callable[[], None]:
        """Steps overlap too: the next batch is gathered while the last weights are still being updated."""
        queue = [(task, step) for step in range(steps) for task in self.launches]
        waits = dependencies([task for task, _ in queue], self.homes)
        return self.gpu.record(
            [
                (self.launches[task], [self._address(tensor, step) for tensor in task.tensors], earlier)
                for (task, step), earlier in zip(queue, waits, strict=True)
            ]
        )

    def _address(self, tensor: Tensor, step: int) -> int:
        return (
            self._buffer.address(tensor, step)
            if tensor.life == "feed"
            else self.memory[self.homes[tensor]].ptr
        )
