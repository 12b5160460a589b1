"""The card, through CuPy: memory, kernels and graphs. All work is queued on one stream."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate
from typing import Any, Protocol

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.driver import describe
from nettrain.backends.cuda.runtime import modules
from nettrain.backends.cuda.runtime.capture import Node, Recorder, clocking, mark
from nettrain.backends.cuda.runtime.prefetch import Prefetcher
from nettrain.backends.cuda.tasks import Launch
from nettrain.errors import RunError
from nettrain.plan.operations import AllReduce

STAGING_BYTES = 1 << 20
TRIES = 5


class Memory(Protocol):
    """Freed when the last reference to it goes."""

    ptr: int


def _report(error: BaseException | None) -> None:
    """Turns the libraries' faults into ours."""
    if isinstance(error, cupy.cuda.memory.OutOfMemoryError):
        advice = "Lower batch_size, make the network smaller, or free the card of other work."
        raise RunError(f"the GPU ran out of memory. {error} {advice}") from error
    if type(error).__module__.startswith(("cupy", "nvmath", "cuda", "cudnn")):
        raise RunError(f"the GPU failed: {error}\nTo run without it, pass --device cpu.") from error


class Working:
    """A context in which the stream is the current one, and faults are reported.

    A sweep enters it thousands of times a second, which is too often for `contextmanager`.
    """

    def __init__(self, stream: Any = None) -> None:
        self._stream = stream or nullcontext()

    def __enter__(self) -> None:
        self._stream.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stream.__exit__(None, None, None)
        if error:
            _report(error)


class Gpu:
    kernels_a_module = 10  # NVRTC takes about a second over so many, on one core.

    def __init__(self, number: int = 0) -> None:
        runtime.setDevice(number % runtime.getDeviceCount())
        self.name, self._described = describe(number)
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._recorder = Recorder(self.stream)

    def warm_up(self) -> None:
        """Starts NVRTC in the background."""
        self.compile(modules.EMPTY_KERNEL, exact=True)

    @functools.cached_property
    def card(self) -> Card:
        """The card, with its largest cluster. Only a compiled kernel can be asked how large that may be."""
        card = self._described
        blocks = modules.largest_cluster(card) if card.has_clusters else None
        return card if blocks is None else replace(card, cluster_blocks=blocks)

    def working(self) -> Working:
        return Working(self.stream)

    def wait(self) -> None:
        self.stream.synchronize()

    def free_memory(self) -> int:
        return int(runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())

    def zeros(self, size: int) -> Memory:
        memory: Memory = cupy.cuda.alloc(max(size, 1))
        self.clear(memory.ptr, size)
        return memory

    def clear(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0, size, self.stream.ptr)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """The array may be reused at once: the driver copies ordinary memory before it returns."""
        runtime.memcpyAsync(
            address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice, self.stream.ptr
        )

    def prefetcher(self, address: int, size: int, ahead: int) -> Prefetcher:
        return Prefetcher(self.stream, address, size, ahead)

    def download(self, places: Sequence[tuple[int, int]]) -> Iterator[NDArray[np.uint8]]:
        """The bytes at each address and size. Small ones share pinned memory, and one wait."""
        *starts, total = accumulate((size for _, size in places), initial=0)
        if total <= STAGING_BYTES:
            pinned, staged = self._staging
            for start, (address, size) in zip(starts, places, strict=True):
                runtime.memcpyAsync(
                    pinned + start, address, size, runtime.memcpyDeviceToHost, self.stream.ptr
                )
            self.wait()
            yield from [staged[at : at + size].copy() for at, (_, size) in zip(starts, places, strict=True)]
            return
        for address, size in places:
            array = np.empty(size, np.uint8)
            runtime.memcpyAsync(array.ctypes.data, address, size, runtime.memcpyDeviceToHost, self.stream.ptr)
            self.wait()
            yield array

    @functools.cached_property
    def _staging(self) -> tuple[int, NDArray[np.uint8]]:
        pinned = self.pinned(STAGING_BYTES)
        return pinned.ctypes.data, pinned

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """The host's memory, which kernels can reach at the same address."""
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def marker(self) -> Callable[[], None]:
        """Gives a function that waits for all that has been queued so far."""
        return functools.partial(_await, mark(self.stream))

    def compile(self, source: str, exact: bool) -> Callable[..., Launch]:
        """Gives the launch of a kernel by its name and its shape."""
        return modules.Module(source, exact, self._described).launch_of

    def finish_compiling(self) -> None:
        modules.finish_compiling()

    def all_reduce(self, operation: AllReduce, addresses: Sequence[int]) -> Launch:
        from nettrain.backends.cuda.runtime import nccl

        launch = nccl.launch_of(operation)
        launch(addresses)  # NCCL connects the ranks at first use, which must not be within a capture.
        return launch

    def record(self, nodes: Sequence[Node]) -> Callable[[], None]:
        """A graph with just these dependencies. Gives the function that replays it."""
        self.finish_compiling()  # No code may be loaded within a capture.
        return self._recorder.record(nodes)

    def seconds(self, launch: Launch, addresses: Sequence[int], repeats: int = 4) -> float:
        """The time of one launch. It is kept for good, so it must not depend on the host's pace: the clock
        is read within a graph. And the quickest of several tries is one that other work did not cut into."""
        launch(addresses)  # The first loads its code.
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        launches = [launch, clocking(start), *[launch] * repeats, clocking(end)]
        replay = self.record(
            [(each, addresses, ([at - 1] if at > 0 else [])) for at, each in enumerate(launches)]
        )
        times = []
        for _ in range(TRIES):
            replay()
            self.wait()
            times.append(cupy.cuda.get_elapsed_time(start, end))
        return float(min(times)) / 1e3 / repeats


def _await(event: Any) -> None:
    with Working():
        event.synchronize()
