"""How the values that change from step to step reach the card."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Picked, Shuffled
from nettrain.backends.cuda.layout import byte_count, numpy_type, round_up
from nettrain.backends.cuda.runtime.dealing import Dealer
from nettrain.backends.cuda.runtime.gathering import Gathering
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.conveyor import Conveyor
    from nettrain.backends.cuda.runtime.gpu import Gpu

# Each load costs the host some time, but the card waits for the copy of a block's first.
LOAD_BYTES = 32 << 20
# With just one, the threads would sleep between loads, and waking them takes as long as gathering.
LOADS_AHEAD = 3
DIRECT_BYTES = 64 << 10  # A larger copy from ordinary memory makes the host wait for the card.


class FeedBuffer:
    """A record for each step of a graph, holding that step's value of every feed."""

    def __init__(self, gpu: Gpu, tensors: list[Tensor], most_steps: int) -> None:
        *offsets, self.stride = accumulate(
            (round_up(byte_count(tensor), 32) for tensor in tensors), initial=0
        )
        self.gpu, self.offsets = gpu, dict(zip(tensors, offsets, strict=True))
        self.steps = max(1, min(most_steps, LOAD_BYTES // max(self.stride, 1)))
        self.memory = gpu.zeros(self.steps * self.stride)
        self._records = np.zeros((self.steps, self.stride), np.uint8)
        self._dealer: Dealer | None = None
        self._conveyor: Conveyor | None = None
        self._loads_ahead = 1
        self._ahead: deque[Gathering] = deque()
        self._sent: tuple[Feeds | None, int, int] = None, 0, 0

    def address(self, tensor: Tensor, step: int) -> int:
        return self.memory.ptr + step * self.stride + self.offsets[tensor]

    def send(self, feeds: Feeds, first: int, steps: int) -> None:
        """Queues the values of some steps behind the work that is still reading the last ones."""
        if feeds is self._sent[0] and (first, steps) == self._sent[1:]:
            return
        self._sent = feeds, first, steps
        for tensor, feed in feeds.items():
            if isinstance(feed, Shuffled):
                self._dealer = self._dealer or Dealer(self, tensor, len(feed.permutation))
                return self._dealer.send(feeds, first, steps)
        picked = {tensor: feed for tensor in self.offsets if isinstance(feed := feeds[tensor], Picked)}
        if not picked and steps * self.stride <= DIRECT_BYTES:
            self._fill(self._places(self._records), feeds, first, steps)
            self.gpu.upload(self.memory.ptr, self._records[:steps])
            return
        if not self._conveyor:  # Pinned memory is dear, so a program that runs once takes little.
            goes_on = any(feed.next_rows or len(feed.rows) > steps for feed in picked.values())
            self._loads_ahead = LOADS_AHEAD if goes_on else 1
            self._conveyor = self.gpu.conveyor(self.memory.ptr, self._records.nbytes, self._loads_ahead)
        self._fill(self._places(self._conveyor.buffer(0)), feeds, first, steps)
        if picked:
            self._deliver_picked(self._conveyor, picked, first, steps)
        else:
            self._conveyor.deliver(steps * self.stride)

    def _deliver_picked(
        self, conveyor: Conveyor, picked: Mapping[Tensor, Picked], first: int, steps: int
    ) -> None:
        parts = zip(*(feed.parts(first, self.steps) for feed in picked.values()), strict=True)
        load, *coming = (
            dict(zip(picked, each, strict=True)) for each in islice(parts, 1 + self._loads_ahead)
        )
        if not (self._ahead and self._ahead[0].starts_with(load)):
            while self._ahead:
                self._ahead.popleft().finish()  # Even a wrong guess must be done with its buffer.
            self._ahead.append(Gathering(load, self._places(conveyor.buffer(0))))
        self._ahead.popleft().finish()
        conveyor.deliver(steps * self.stride)
        for place in range(len(self._ahead), len(coming)):
            self._ahead.append(Gathering(coming[place], self._places(conveyor.buffer(place))))

    def _places(self, buffer: NDArray[np.uint8]) -> dict[Tensor, NDArray[Any]]:
        """For each tensor, steps × numbers."""
        records = buffer.reshape(self._records.shape)
        return {
            tensor: records[:, offset : offset + byte_count(tensor)].view(numpy_type(tensor))
            for tensor, offset in self.offsets.items()
        }

    def _fill(self, places: Mapping[Tensor, NDArray[Any]], feeds: Feeds, first: int, steps: int) -> None:
        for tensor, place in places.items():
            if isinstance(feed := feeds[tensor], np.ndarray):
                place[:steps] = feed.reshape(-1, tensor.size)[first : first + steps]
