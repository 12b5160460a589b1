"""From a plan's operations to the tasks of one step, and which of them must wait for which."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import singledispatch

from nettrain.backends.cuda.epilogues import with_products
from nettrain.backends.cuda.fusion import Fusable, Group, Reshaped, accesses, fuse
from nettrain.backends.cuda.layout import Homes, pitch
from nettrain.backends.cuda.routines import routine_of
from nettrain.backends.cuda.tasks import THREADS, Exchange, Kernel, Product, Routine, Task
from nettrain.plan import Precision, Tensor
from nettrain.plan.operations import AllReduce, Assign, Operation, Reshape, ScatterAdd

MOST_POINTERS = 256  # A kernel's arguments may take 4 KB.


def lower(
    operations: list[Operation], homes: Homes, precision: Precision, supported: Callable[[Product], bool]
) -> list[Task]:
    work: list[Fusable | Task] = []
    for item in with_products(operations, precision, supported):
        if isinstance(item, Reshape):
            if homes[item.written.tensor] is item.out:
                work.append(Assign(item.out, Reshaped(item.out.shape, item.source)))
        else:
            work.append(item if isinstance(item, Fusable | Task) else task_of(item))
    steps = fuse(work, homes)
    users = Counter(home for step in steps for home in _touched(step, homes))
    shared = {home for home, count in users.items() if count > 1}
    tasks = [Kernel([routine_of(step, shared)]) if isinstance(step, Group) else step for step in steps]
    return _side_by_side(tasks, homes)


@singledispatch
def task_of(operation: Operation) -> Task:
    """For an operation that is not fused."""
    raise NotImplementedError(f"the CUDA back end cannot run {type(operation).__name__}")


@task_of.register
def _scatter_add(operation: ScatterAdd) -> Task:
    out, values, picks = operation.written.tensor, operation.values, operation.picks
    body = f"    scatter_add<{values.rows}, {values.columns}, {pitch(values)}, {pitch(picks)}>(block, t0, t1, t2);"
    blocks = math.ceil(values.size / THREADS)
    return Kernel(
        [Routine(body, blocks, (out, values, picks), frozenset({out}), headers=("scatter_add.cuh",))]
    )


task_of.register(AllReduce, Exchange)


def _touched(step: Group | Task, homes: Homes) -> set[Tensor]:
    items: list[Fusable | Task] = [*step.operations] if isinstance(step, Group) else [step]
    return {home for item in items for touched in accesses(item, homes) for home in touched}


def _side_by_side(tasks: list[Task], homes: Homes) -> list[Task]:
    """Joins a kernel to the one before it where it is ready no later, as a bias's update is to its weight's."""
    joined: list[Task] = []
    ready = -1  # the last task that the latest kernel waits for
    for task, waits in zip(tasks, _conflicts(tasks, homes), strict=True):
        last, latest = joined[-1] if joined else None, max(waits, default=-1)
        fits = last is not None and len(last.tensors) + len(task.tensors) <= MOST_POINTERS
        if isinstance(task, Kernel) and isinstance(last, Kernel) and fits and latest <= ready:
            last.routines += task.routines
        else:
            joined.append(task)
            ready = latest
    return joined


def _conflicts(tasks: list[Task], homes: Homes) -> Iterator[set[int]]:
    """For each task, the earlier ones that write what it uses, or use what it writes."""
    writer: dict[Tensor, int] = {}
    readers: dict[Tensor, list[int]] = defaultdict(list)
    for place, task in enumerate(tasks):
        reads, writes = accesses(task, homes)
        waits = {writer[home] for home in reads | writes if home in writer}
        yield waits.union(*(readers.pop(home, []) for home in writes))
        writer.update(dict.fromkeys(writes, place))
        for home in reads - writes:
            readers[home].append(place)


def dependencies(tasks: list[Task], homes: Homes) -> list[list[int]]:
    """For each task, the fewest earlier ones that it must wait for. All else may run at the same time."""
    ancestors: list[int] = []  # as sets of bits
    result = []
    for waits in _conflicts(tasks, homes):
        direct, covered = [], 0
        for earlier in sorted(waits, reverse=True):
            if not covered >> earlier & 1:
                direct.append(earlier)
                covered |= ancestors[earlier] | 1 << earlier
        ancestors.append(covered)
        result.append(direct)
    return result
