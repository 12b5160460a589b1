"""Records launches as a CUDA graph that has just the edges asked for."""

import gc
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cupy
from cuda.bindings import driver

from nettrain.backends.cuda.runtime.modules import check
from nettrain.backends.cuda.tasks import Launch
from nettrain.backends.fusion.ordering import urgencies

Node = tuple[Launch, Sequence[int], list[int]]  # and the earlier nodes that it waits for

PRIORITIES = 6  # as many as Hopper has. A card with fewer merges the highest.


class Graph:
    """Calling it queues a replay. CuPy's own graphs would ignore their nodes' priorities."""

    def __init__(self, recorded: Any, stream: Any) -> None:
        flags = driver.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
        status, self._executable = driver.cuGraphInstantiate(recorded, flags)
        driver.cuGraphDestroy(recorded)
        check(status)
        # At exit too: NCCL would wait for ever to close, while a graph still holds one of its sums.
        weakref.finalize(self, driver.cuGraphExecDestroy, self._executable)
        self._stream, self._handle = stream, driver.CUstream(stream.ptr)

    def __call__(self) -> None:
        check(*driver.cuGraphLaunch(self._executable, self._handle))


class Recorder:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._branches: dict[int, list[Any]] = defaultdict(list)  # by priority

    def record(self, nodes: Sequence[Node]) -> Graph:
        with _no_collection():
            self._stream.begin_capture()
            try:
                self._queue(nodes)
            finally:
                status, recorded = driver.cuStreamEndCapture(self._stream.ptr)
        check(status)
        return Graph(recorded, self._stream)

    def _queue(self, nodes: Sequence[Node]) -> None:
        # A capture takes its edges from streams and events, and its priorities from streams. A node joins a
        # stream only behind one of its ancestors, so that the stream's order adds no edge of its own.
        start, done = mark(self._stream), list[Any]()
        last_nodes: dict[int, list[int]] = defaultdict(list)  # of each branch
        ancestors: list[int] = []  # as sets of bits
        priorities = urgencies([waits for _, _, waits in nodes], PRIORITIES)
        for place, (launch, addresses, waits) in enumerate(nodes):
            ancestors.append(0)
            for earlier in waits:
                ancestors[place] |= ancestors[earlier] | 1 << earlier
            tails, branches = last_nodes[priorities[place]], self._branches[priorities[place]]
            usable = [tail for tail in tails if ancestors[place] >> tail & 1]
            if not usable:
                tails.append(-1)
            lane = tails.index(max(usable, key=lambda tail: (tail in waits, tail), default=-1))
            if lane == len(branches):
                branches.append(cupy.cuda.Stream(non_blocking=True, priority=-priorities[place]))
            with branches[lane] as stream:
                events = [done[earlier] for earlier in waits if earlier != tails[lane]]
                for event in events if waits else [start]:
                    stream.wait_event(event)
                launch(addresses)
                done.append(mark(stream))
            tails[lane] = place
        for tails in last_nodes.values():
            for tail in tails:
                self._stream.wait_event(done[tail])


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an earlier run's handles waits for the card, which would ruin a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def mark(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))


def clocking(event: Any) -> Launch:
    """A node that gives the event the time at which a replay reaches it."""

    def launch(addresses: Sequence[int]) -> None:
        as_node = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        check(*driver.cuEventRecordWithFlags(event.ptr, cupy.cuda.get_current_stream().ptr, as_node))

    return launch
