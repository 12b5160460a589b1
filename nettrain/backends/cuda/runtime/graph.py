"""Replays steps as CUDA graphs. The host's only work is one small copy and one launch for many steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nettrain.backends.base import Feeds
from nettrain.backends.cuda.fusion.groups import access_of
from nettrain.backends.cuda.layout import Homes, byte_count
from nettrain.backends.cuda.ordering import Access, dependencies
from nettrain.backends.cuda.runtime.feeding import FeedBuffer
from nettrain.backends.cuda.tasks import Exchange, Launch, Task
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.gpu import Gpu, Memory

# A longer graph hides the launch better, and takes longer to record.
GRAPH_SECONDS, GRAPH_NODES = 5e-3, 1024


@dataclass
class GraphProgram:
    gpu: Gpu
    launches: dict[Task, Launch]
    homes: Homes
    memory: dict[Tensor, Memory]
    feeds: list[Tensor]
    step_seconds: float
    path = "graph"

    def __post_init__(self) -> None:
        most_steps = min(math.ceil(GRAPH_SECONDS / self.step_seconds), GRAPH_NODES // len(self.launches))
        self._buffer = FeedBuffer(self.gpu, self.feeds, most_steps)
        # NCCL needs every rank to replay a graph of the same sums.
        if exchanges := [task for task in self.launches if isinstance(task, Exchange)]:
            self._buffer.steps = min(exchanges[0].operation.ranks.exchange(self._buffer.steps))
        self._graphs: dict[int, Callable[[], None]] = {}  # by their number of steps
        # Odd steps gather their batch into a second place, so they need not wait until the first is free.
        gathered = self._gathered() if self._buffer.steps > 1 else []
        self._spare = {tensor: self.gpu.zeros(byte_count(tensor)) for tensor in gathered}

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
        accesses = {(task, odd): self._access(task, odd) for task in self.launches for odd in (0, 1)}
        waits = dependencies(accesses[task, step % 2] for task, step in queue)
        return self.gpu.record(
            [
                (self.launches[task], [self._address(tensor, step) for tensor in task.tensors], earlier)
                for (task, step), earlier in zip(queue, waits, strict=True)
            ]
        )

    def _gathered(self) -> list[Tensor]:
        """The temporaries that are made from the data alone."""
        gathers = (task for task in self.launches if all(t.life in ("data", "feed") for t in task.reads))
        return [
            self.homes[tensor] for task in gathers for tensor in task.writes if tensor.life == "temporary"
        ]

    def _access(self, task: Task, step: int) -> Access:
        reads, writes = access_of([task], self.homes)
        return Access(*({self._memory(home, step) for home in homes} for homes in (reads, writes)))

    def _memory(self, home: Any, step: int) -> Any:
        """What has none, such as a feed, stands for itself."""
        return (step % 2 and self._spare.get(home)) or self.memory.get(home, home)

    def _address(self, tensor: Tensor, step: int) -> int:
        if tensor.life == "feed":
            return self._buffer.address(tensor, step)
        return int(self._memory(self.homes[tensor], step).ptr)
