"""How the values that change from step to step reach the card."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Picked, Shuffled
from nettrain.backends.cuda.dealing import Dealer
from nettrain.backends.cuda.layout import byte_count, numpy_type, round_up
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.conveyor import Conveyor
    from nettrain.backends.cuda.gpu import Gpu

LOAD_BYTES = 16 << 20  # The card idles while a block's first load is gathered, and between any two graphs.
DIRECT_BYTES = 64 << 10  # A larger copy from ordinary memory makes the host wait for the card.
PIECE_BYTES = 1 << 20
THREADS = min(os.cpu_count() or 1, 8)  # One alone cannot gather rows as fast as a card uses them.

Piece = tuple[Any, NDArray[np.int32], NDArray[Any]]  # an array, some of its row numbers, and where they go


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
        if steps * self.stride > DIRECT_BYTES or any(isinstance(feed, Picked) for feed in feeds.values()):
            with self._conveyor.loading(steps * self.stride) as pinned:
                self._fill(pinned.reshape(steps, self.stride), feeds, first)
        else:
            self._fill(self._records[:steps], feeds, first)
            self.gpu.upload(self.memory.ptr, self._records[:steps])

    @functools.cached_property
    def _conveyor(self) -> Conveyor:
        return self.gpu.conveyor(self.memory.ptr, self._records.nbytes)

    def _fill(self, records: NDArray[np.uint8], feeds: Mapping[Tensor, Any], first: int) -> None:
        steps, pieces = slice(first, first + len(records)), list[Piece]()
        for tensor, offset in self.offsets.items():
            out, feed = (
                records[:, offset : offset + byte_count(tensor)].view(numpy_type(tensor)),
                feeds[tensor],
            )
            if isinstance(feed, Picked):
                pieces += _pieces(feed.values, feed.rows[steps], out.reshape(len(out), *tensor.shape))
            else:
                out[...] = feed.reshape(-1, tensor.size)[steps]
        if len(pieces) > 1:
            list(_pool().map(_gather, (pieces[start::THREADS] for start in range(min(THREADS, len(pieces))))))
        else:
            _gather(pieces)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS)


def _pieces(values: Any, rows: NDArray[np.int32], out: NDArray[Any]) -> Iterator[Piece]:
    """Of about PIECE_BYTES each: several small batches, or a part of a large one."""
    (steps, batch), count = rows.shape, max(PIECE_BYTES // max(out[0, 0].nbytes, 1), 1)
    together, part = max(count // batch, 1), -(-batch // max(batch // count, 1))
    for step in range(0, steps, together):
        for start in range(0, batch, part):
            place = slice(step, step + together), slice(start, start + part)
            yield values, rows[place], out[place]


def _gather(pieces: list[Piece]) -> None:
    for values, rows, out in pieces:
        if isinstance(values, np.ndarray) and values.dtype == out.dtype and values.size:
            # As bytes, since NumPy would keep Python's lock for bf16. Mode "raise" would copy twice.
            values.view(np.uint8).take(rows, axis=0, out=out.view(np.uint8), mode="clip")
        else:
            out[...] = values[rows.ravel()].reshape(out.shape)
