"""Where the feeds of several steps lie on the card."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

from nettrain.backends.cuda.layout import byte_count, round_up
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.gpu import Gpu

# Each load costs the host some time, but the card waits for the copy of a block's first.
LOAD_BYTES = 32 << 20


class Records:
    """A record for each step of a graph, holding that step's value of every feed."""

    def __init__(self, gpu: Gpu, tensors: list[Tensor], most_steps: int) -> None:
        sizes = (round_up(tensor.members * byte_count(tensor), 32) for tensor in tensors)
        *offsets, self.stride = accumulate(sizes, initial=0)
        self.offsets = dict(zip(tensors, offsets, strict=True))
        self.steps = max(1, min(most_steps, LOAD_BYTES // max(self.stride, 1)))
        self._memory = gpu.zeros(self.steps * self.stride)
        self.start = self._memory.ptr

    def address(self, tensor: Tensor, step: int) -> int:
        return self.start + step * self.stride + self.offsets[tensor]
