"""How the values that change from step to step reach the card."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from nettrain.backends.base import Feeds
from nettrain.backends.cuda.layout import byte_count, numpy_type, round_up
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.gpu import Gpu

GRAPH_FEED_BYTES = 32 << 20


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
