"""Carries load after load from the host to one place on the card, while the card works on the last."""

from collections import deque
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray


class Prefetcher:
    """The host fills some pinned buffers, a stream of its own copies another to a waiting place on the card,
    and the graph reads yet another load at the address that it was recorded with."""

    def __init__(self, stream: Any, destination: int, size: int, ahead: int) -> None:
        self._stream, self._destination = stream, destination
        self._copying, self._waiting = cupy.cuda.Stream(non_blocking=True), cupy.cuda.alloc(size)
        pinned = (cupy.cuda.alloc_pinned_memory(size) for _ in range(ahead + 1))
        self._buffers = deque(
            (np.frombuffer(memory, np.uint8, size), cupy.cuda.Event(disable_timing=True)) for memory in pinned
        )
        # The pool may have handed out memory that work already queued is still using.
        self._vacated = stream.record(cupy.cuda.Event(disable_timing=True))

    def buffer(self, place: int) -> NDArray[np.uint8]:
        """Returns the buffer to fill for the next delivery, at place 0, or for a later one, at a place below
        `ahead`."""
        buffer, arrived = self._buffers[place]
        arrived.synchronize()  # Its last load may not have left yet.
        return buffer

    def deliver(self, size: int) -> None:
        """Work that is queued afterwards finds so many of the buffer's bytes at the destination."""
        (buffer, arrived), waiting = self._buffers[0], self._waiting.ptr
        self._buffers.rotate(-1)
        self._copying.wait_event(self._vacated)
        runtime.memcpyAsync(waiting, buffer.ctypes.data, size, runtime.memcpyHostToDevice, self._copying.ptr)
        self._stream.wait_event(self._copying.record(arrived))
        runtime.memcpyAsync(self._destination, waiting, size, runtime.memcpyDeviceToDevice, self._stream.ptr)
        self._stream.record(self._vacated)
