"""A step's calls with the addresses of their tensors filled in, as kernels/threads.c runs them."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.compiled.calls import Address, Argument, InNumpy, KernelCall
from nettrain.backends.compiled.compiler import RUN, Compiler
from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.backends.cpu.operations import lower
from nettrain.plan import Tensor

SLICE_SECONDS = 0.1  # in C, where Python sees no signal

_Run = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_long, ctypes.c_long, ctypes.c_double)


class BoundStep:
    def __init__(
        self,
        step: Sequence[KernelCall | InNumpy],
        arrays: dict[Tensor, Matrix],
        compiler: Compiler,
        numpy: Calls,
    ) -> None:
        """`numpy` lends its scratch to the operations that have no kernel."""
        self._arrays, self._run = arrays, _Run(compiler.address(RUN))
        self._addresses = {tensor: array.ctypes.data for tensor, array in arrays.items()}
        self._in_numpy: dict[int, list[Callable[[], object]]] = {}
        self._arguments: list[NDArray[np.int64]] = []
        self._calls = np.zeros((len(step), 3), np.int64)
        for place, call in enumerate(step):
            if isinstance(call, InNumpy):
                numpy.arrays, numpy.queue = arrays, self._in_numpy.setdefault(place, [])
                lower(call.operation, numpy)
            else:
                self._arguments.append(np.array(list(map(self._word, call.arguments)), np.int64))
                self._calls[place] = (
                    compiler.address(call),
                    self._arguments[-1].ctypes.data,
                    call.units,
                )

    def run(
        self,
        steps: int,
        feeds: Mapping[Tensor, Any],
        threads: int,
        scratch: Matrix,
        flushes: bool,
        stopped: Callable[[], bool],
    ) -> None:
        """Each feed has a row for each step."""
        fed = [
            (self._addresses[tensor], values.ctypes.data, self._arrays[tensor].nbytes)
            for tensor, values in feeds.items()
        ]
        table, count = np.array(fed, np.int64), len(self._calls)
        calls = self._calls.ctypes.data
        job = np.array([calls, count, table.ctypes.data, len(fed), threads, scratch.ctypes.data, flushes])
        address, position, end = job.ctypes.data, 0, steps * count
        # A branch that is not taken may overflow; divergence has its own check.
        with np.errstate(all="ignore"):
            while position < end and not stopped():
                position = self._run(address, position, end, SLICE_SECONDS)
                if position < 0:
                    position = -position
                    for call in self._in_numpy[(position - 1) % count]:
                        call()

    def _word(self, argument: Argument) -> int:
        if isinstance(argument, Tensor):
            return self._addresses[argument]
        if isinstance(argument, Address):
            return self._addresses[argument.tensor] + argument.offset * self._arrays[argument.tensor].itemsize
        if isinstance(argument, np.ndarray):
            return argument.ctypes.data
        return int(np.float64(argument).view(np.int64) if isinstance(argument, float) else argument)
