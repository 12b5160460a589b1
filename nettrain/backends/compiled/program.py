"""Runs a compiled plan: one network on all threads, or its members side by side."""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nettrain.backends.base import Picked, Speed, feeds_of
from nettrain.backends.compiled.arena import byte_count, lay_out, numpy_type
from nettrain.backends.compiled.binding import BoundStep
from nettrain.backends.compiled.calls import KernelCall
from nettrain.backends.compiled.compiler import RUN, Compiler
from nettrain.backends.compiled.lowering import step_of
from nettrain.backends.compiled.products import SCRATCH_NUMBERS
from nettrain.backends.cpu.backend import own_feed
from nettrain.backends.cpu.calls import Calls, Matrix, zeros
from nettrain.backends.fusion.memory import Aliases
from nettrain.plan import Plan, Tensor, Workspace

SPEED = Speed(multiplications=4e10, numbers=1e10, operations=2e6)  # of one thread
SCALING = 0.7  # Threads that share a step wait for one another: its speed is about this power of their count.
GATHERED_BYTES = 1 << 20  # of picked rows at a time, unless one step needs more


def teams(members: int, threads: int) -> tuple[int, int]:
    """How many members run side by side, and on how many threads each."""
    choices = ((count, threads // count) for count in range(1, min(members, threads) + 1))
    return max(choices, key=lambda choice: choice[0] * choice[1] ** SCALING)


class Arenas:
    """The memory for temporaries: a block for each team of threads. The plans of a workspace share it."""

    def __init__(self) -> None:
        self.size = 0  # the most bytes that any plan needs
        self._blocks: dict[int, tuple[Matrix, Matrix]] = {}

    def of(self, team: int) -> tuple[Matrix, Matrix]:
        """An arena and the scratch for products. A plan that has run keeps its own if they grow."""
        if team not in self._blocks or len(self._blocks[team][0]) < self.size:
            self._blocks[team] = zeros((self.size,), np.uint8), zeros((SCRATCH_NUMBERS,), np.float32)
        return self._blocks[team]


_shared_arenas: WeakKeyDictionary[Workspace, Arenas] = WeakKeyDictionary()


class Worker:
    """The memory that a team of threads needs for whichever member it runs."""

    def __init__(self, arena: Matrix, scratch: Matrix) -> None:
        self.arena, self.scratch = arena, scratch
        self.numpy = Calls({}, np.float32)
        self.steps: dict[int, BoundStep] = {}  # for each member that it has run


class CompiledProgram:
    path = "compiled"

    def __init__(
        self, plan: Plan, lasting: Callable[[Tensor], Matrix], compiler: Compiler, threads: int
    ) -> None:
        operations, self._members = plan.operations(), plan.members
        self._flushes = plan.may_flush
        workers, self._threads_a_member = teams(self._members, threads)
        self._aliases, self._feeds, self._compiler = Aliases(operations), feeds_of(operations), compiler
        self._step = step_of(operations, self._aliases, self._threads_a_member)
        self._calls = [call for call in self._step if isinstance(call, KernelCall)]
        compiler.request(self._calls)
        self._offsets, arena_bytes = lay_out([call.tensors for call in self._step], self._aliases)
        self._tensors = {tensor for call in self._step for tensor in call.tensors}
        bases = {self._aliases[tensor] for tensor in self._tensors}
        self._lasting = {base: lasting(base) for base in bases if base not in self._offsets}
        self._arenas = _shared_arenas.setdefault(plan.workspace, Arenas()) if plan.workspace else Arenas()
        self._arenas.size, self._teams = max(self._arenas.size, arena_bytes), workers
        speedup = workers * self._threads_a_member**SCALING
        self.step_seconds = SPEED.seconds(operations) * self._members / speedup

    @cached_property
    def _workers(self) -> list[Worker]:
        """Made for the first run, by when the workspace's other plans have said what they need."""
        return [Worker(*self._arenas.of(team)) for team in range(self._teams)]

    def wait(self) -> None:
        """Waits for the compiler. It may raise BuildError."""
        for call in (RUN, *self._calls):
            self._compiler.address(call)

    def run(self, steps: int, feeds: Mapping[Tensor, Any]) -> None:
        # Five members on two workers would leave one idle at the end. Ten halves do not.
        turns = len(self._workers) // math.gcd(self._members, len(self._workers))
        waiting = deque((member, 0) for member in range(self._members))
        stop = threading.Event()

        def work(worker: Worker, own: tuple[int, int]) -> None:
            member, first = own
            while not stop.is_set():
                end = min(first + math.ceil(steps / turns), steps)
                self._run_member(worker, member, range(first, end), feeds, stop.is_set)
                if end < steps:
                    waiting.append((member, end))
                try:
                    member, first = waiting.popleft()
                except IndexError:
                    return

        # A worker starts with the same member in every run, since binding it to another takes milliseconds.
        starts = [waiting.popleft() for _ in self._workers]
        if len(self._workers) == 1:
            return work(self._workers[0], starts[0])
        with ThreadPoolExecutor(len(self._workers)) as threads:
            try:
                list(threads.map(work, self._workers, starts))
            finally:
                stop.set()

    def _run_member(
        self,
        worker: Worker,
        member: int,
        steps: range,
        feeds: Mapping[Tensor, Any],
        stopped: Callable[[], bool],
    ) -> None:
        if member not in worker.steps:
            arrays = {tensor: self._array(tensor, worker, member) for tensor in self._tensors}
            worker.steps[member] = BoundStep(self._step, arrays, self._compiler, worker.numpy)
        picked = sum(byte_count(tensor) for tensor in self._feeds if isinstance(feeds[tensor], Picked))
        at_once = max(GATHERED_BYTES // picked if picked else len(steps), 1)
        for first in steps[::at_once]:
            some = slice(first, min(first + at_once, steps.stop))
            values = {
                tensor: _values(tensor, own_feed(tensor, feeds[tensor], member), some)
                for tensor in self._feeds
            }
            worker.steps[member].run(
                some.stop - first, values, self._threads_a_member, worker.scratch, self._flushes, stopped
            )

    def _array(self, tensor: Tensor, worker: Worker, member: int) -> Matrix:
        base, shape = self._aliases[tensor], (tensor.rows, tensor.columns)
        if base in self._offsets:
            return np.ndarray(shape, numpy_type(tensor), worker.arena.data, self._offsets[base])
        copy: Matrix = self._lasting[base].reshape(-1, *shape)[member % base.members]
        return copy


def _values(tensor: Tensor, feed: Any, some: slice) -> Matrix:
    """A feed's numbers for some steps, side by side in memory."""
    values = feed.values[feed.rows[some].ravel()] if isinstance(feed, Picked) else feed[some]
    return np.ascontiguousarray(values, numpy_type(tensor)).reshape(some.stop - some.start, tensor.size)
