"""Hand-written kernels as operations, so that they can stand in a plan among those still to be fused."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nettrain.backends.cuda.layout import ALIGNMENT, pitch
from nettrain.backends.cuda.tasks import THREADS, Kernel, Routine, Task
from nettrain.plan import Tensor, View
from nettrain.plan.expressions import as_view
from nettrain.plan.operations import Operation


@dataclass(frozen=True, eq=False)
class Ready(Operation):
    """An operation whose task is already chosen."""

    task: Task

    @cached_property
    def reads(self) -> list[View]:
        return [as_view(tensor) for tensor in self.task.reads]


def template(name: str, *arguments: object) -> str:
    texts = (str(each).lower() if isinstance(each, bool) else str(each) for each in arguments)
    return f"{name}<{', '.join(texts)}>"


def blocks_for(threads: int) -> int:
    return math.ceil(threads / THREADS)


def call(
    function: str,
    blocks: int,
    written: Sequence[Tensor | None],
    read: Sequence[Tensor | None],
    headers: tuple[str, ...] = (),
    shared_bytes: int = 0,
    cluster: int = 0,
) -> Ready:
    """`function(block, written…, read…)`, with nullptr for a tensor that is absent."""
    tensors, outputs = tuple(dict.fromkeys(filter(None, [*written, *read]))), list(filter(None, written))
    pointers = (f"t{tensors.index(tensor)}" if tensor else "nullptr" for tensor in (*written, *read))
    body = f"    {function}(block, {', '.join(pointers)});"
    routine = Routine(
        body,
        blocks,
        tensors,
        frozenset(outputs),
        headers=("steps.cuh", *headers),
        shared_bytes=shared_bytes,
        cluster=cluster,
    )
    return Ready(outputs[0], Kernel([routine]))


def by_eights(function: str, out: Tensor, read: Sequence[Tensor | None], headers: tuple[str, ...]) -> Ready:
    """A call with a thread for every eight numbers of `out`."""
    return call(function, blocks_for(eights(out)), [out], read, headers)


def eights(tensor: Tensor) -> int:
    return tensor.rows * pitch(tensor) // ALIGNMENT
