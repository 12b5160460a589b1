"""What the two ways to run have in common: the host sends some steps' feeds, and replays a recording."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nettrain.backends.base import Feeds
from nettrain.backends.cuda.layout import Aliases, Members
from nettrain.backends.cuda.runtime.feeding import FeedBuffer
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.capture import Node
    from nettrain.backends.cuda.runtime.gpu import Gpu, Memory


@dataclass
class ReplayedProgram:
    gpu: Gpu
    members: Members
    memory: dict[Tensor, Memory]  # by base
    feeds: list[Tensor]
    step_seconds: float
    _buffer: FeedBuffer = field(init=False)
    _replays: dict[int, Callable[[], None]] = field(init=False, default_factory=dict)  # by their steps

    @property
    def aliases(self) -> Aliases:
        return self.members.aliases

    def run(self, steps: int, feeds: Feeds) -> None:
        with self.gpu.working():
            for first in range(0, steps, self._buffer.steps):
                count = min(self._buffer.steps, steps - first)
                if count not in self._replays:
                    self._replays[count] = self.gpu.record(self._nodes(count))
                self._buffer.send(feeds, first, count)
                self._replays[count]()

    def _nodes(self, steps: int) -> list[Node]:
        raise NotImplementedError

    def _memory(self, base: Tensor, step: int) -> Memory:
        return self.memory[base]

    def _address(self, tensor: Tensor, step: int) -> int:
        if tensor.life == "feed":
            return self._buffer.address(tensor, step)
        return self._memory(self.aliases[tensor], step).ptr
