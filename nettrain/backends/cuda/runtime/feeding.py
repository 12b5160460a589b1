"""How the values that change from step to step reach the card."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Picked, Shuffled
from nettrain.backends.cuda.layout import byte_count, numpy_type
from nettrain.backends.cuda.runtime.gathering import Gathering
from nettrain.backends.cuda.runtime.records import Records
from nettrain.backends.cuda.runtime.shuffling import Shuffler
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.gpu import Gpu
    from nettrain.backends.cuda.runtime.prefetch import Prefetcher

# With just one, the threads would sleep between loads, and waking them takes as long as gathering.
LOADS_AHEAD = 3
DIRECT_BYTES = 64 << 10  # A larger copy from ordinary memory makes the host wait for the card.


class FeedBuffer(Records):
    """Sends the host's values into the records."""

    def __init__(self, gpu: Gpu, tensors: list[Tensor], most_steps: int) -> None:
        super().__init__(gpu, tensors, most_steps)
        self.gpu = gpu
        self._records = np.zeros((self.steps, self.stride), np.uint8)
        self._shuffler: Shuffler | None = None
        self._prefetcher: Prefetcher | None = None
        self._loads_ahead = 1
        self._ahead: deque[Gathering] = deque()
        self._sent: tuple[Feeds | None, int, int] = None, 0, 0

    def send(self, feeds: Feeds, first: int, steps: int) -> None:
        """Queues the values of some steps behind the work that is still reading the last ones."""
        if feeds is self._sent[0] and (first, steps) == self._sent[1:]:
            return
        self._sent = feeds, first, steps
        for tensor, feed in feeds.items():
            if isinstance(feed, Shuffled):
                self._shuffler = self._shuffler or Shuffler(self.gpu, self, tensor, len(feed.permutation))
                return self._shuffler.send(feeds, first, steps)
        picked = {tensor: feed for tensor in self.offsets if isinstance(feed := feeds[tensor], Picked)}
        if not picked and steps * self.stride <= DIRECT_BYTES:
            self._fill(self._places(self._records), feeds, first, steps)
            self.gpu.upload(self.start, self._records[:steps])
            return
        if not self._prefetcher:  # Pinned memory is dear, so a program that runs once takes little.
            goes_on = any(feed.next_rows or len(feed.rows) > steps for feed in picked.values())
            self._loads_ahead = LOADS_AHEAD if goes_on else 1
            self._prefetcher = self.gpu.prefetcher(self.start, self._records.nbytes, self._loads_ahead)
        self._fill(self._places(self._prefetcher.buffer(0)), feeds, first, steps)
        if picked:
            self._deliver_picked(self._prefetcher, picked, first, steps)
        else:
            self._prefetcher.deliver(steps * self.stride)

    def _deliver_picked(
        self, prefetcher: Prefetcher, picked: Mapping[Tensor, Picked], first: int, steps: int
    ) -> None:
        parts = zip(*(feed.parts(first, self.steps) for feed in picked.values()), strict=True)
        load, *coming = (
            dict(zip(picked, each, strict=True)) for each in islice(parts, 1 + self._loads_ahead)
        )
        if not (self._ahead and self._ahead[0].starts_with(load)):
            while self._ahead:
                self._ahead.popleft().finish()  # Even a wrong guess must be done with its buffer.
            self._ahead.append(Gathering(load, self._places(prefetcher.buffer(0))))
        self._ahead.popleft().finish()
        prefetcher.deliver(steps * self.stride)
        for place in range(len(self._ahead), len(coming)):
            self._ahead.append(Gathering(coming[place], self._places(prefetcher.buffer(place))))

    def _places(self, buffer: NDArray[np.uint8]) -> dict[Tensor, NDArray[Any]]:
        """Returns each tensor's part of a buffer, as steps × numbers."""
        records = buffer.reshape(self._records.shape)
        return {
            tensor: records[:, offset : offset + tensor.members * byte_count(tensor)].view(numpy_type(tensor))
            for tensor, offset in self.offsets.items()
        }

    def _fill(self, places: Mapping[Tensor, NDArray[Any]], feeds: Feeds, first: int, steps: int) -> None:
        for tensor, place in places.items():
            if isinstance(feed := feeds[tensor], np.ndarray):
                place[:steps] = feed.reshape(-1, place.shape[1])[first : first + steps]
