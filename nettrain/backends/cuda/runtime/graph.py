"""Replays steps as CUDA graphs. The host's only work is one small copy and one launch for many steps."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nettrain.backends.cuda.layout import byte_count
from nettrain.backends.cuda.runtime.feeding import FeedBuffer
from nettrain.backends.cuda.runtime.replaying import ReplayedProgram
from nettrain.backends.cuda.tasks import Exchange, Launch, Task
from nettrain.backends.fusion.memory import access_of
from nettrain.backends.fusion.ordering import Access, dependencies
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.capture import Node
    from nettrain.backends.cuda.runtime.gpu import Memory

# A longer graph hides the launch better, and takes longer to record.
GRAPH_SECONDS, GRAPH_NODES = 0.02, 1024


@dataclass
class GraphProgram(ReplayedProgram):
    launches: dict[Task, Launch]
    path = "graph"

    def __post_init__(self) -> None:
        most_steps = min(math.ceil(GRAPH_SECONDS / self.step_seconds), GRAPH_NODES // len(self.launches))
        self._buffer = FeedBuffer(self.gpu, self.feeds, most_steps)
        # NCCL needs every rank to replay a graph of the same sums.
        if exchanges := [task for task in self.launches if isinstance(task, Exchange)]:
            self._buffer.steps = min(exchanges[0].operation.ranks.exchange(self._buffer.steps))
        # Odd steps gather their batch into a second place, so they need not wait until the first is free.
        gathered = self._gathered() if self._buffer.steps > 1 else []
        self._spare = {tensor: self.gpu.zeros(self.members.count * byte_count(tensor)) for tensor in gathered}

    def seconds_by_task(self) -> dict[Task, float]:
        """Each launch timed by itself. It runs out of turn, so the weights are of no use afterwards."""
        with self.gpu.working():
            nodes = zip(self.launches, self._nodes(1), strict=True)
            return {task: self.gpu.seconds(launch, addresses) for task, (launch, addresses, _) in nodes}

    def _nodes(self, steps: int) -> list[Node]:
        """Steps overlap too: the next batch is gathered while the last weights are still being updated."""
        queue = [(task, step) for step in range(steps) for task in self.launches]
        accesses = {(task, odd): self._access(task, odd) for task in self.launches for odd in (0, 1)}
        waits = dependencies(accesses[task, step % 2] for task, step in queue)
        return [
            (self.launches[task], [self._address(tensor, step) for tensor in task.tensors], earlier)
            for (task, step), earlier in zip(queue, waits, strict=True)
        ]

    def _gathered(self) -> list[Tensor]:
        """The temporaries that are made from the data alone."""
        gathers = (task for task in self.launches if all(t.life in ("data", "feed") for t in task.reads))
        return [
            self.aliases[tensor] for task in gathers for tensor in task.writes if tensor.life == "temporary"
        ]

    def _access(self, task: Task, step: int) -> Access:
        def place(base: object) -> object:
            """What has no memory, such as a feed, stands for itself."""
            return self._memory(base, step) if isinstance(base, Tensor) and base in self.memory else base

        return Access(*(set(map(place, aliases)) for aliases in access_of([task], self.aliases)))

    def _memory(self, base: Tensor, step: int) -> Memory:
        return self._spare[base] if step % 2 and base in self._spare else self.memory[base]
