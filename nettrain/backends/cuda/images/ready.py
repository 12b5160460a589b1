"""Hand-written kernels as operations, so that they can stand in a plan among those still to be fused."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nettrain.backends.cuda.layout import ALIGNMENT, pitch
from nettrain.backends.cuda.tasks import THREADS, Kernel, Routine, Task
from nettrain.plan import Tensor, View
from nettrain.plan.expressions import as_view
from nettrain.plan.images import Window
from nettrain.plan.operations import Operation


@dataclass(frozen=True, eq=False)
class Ready(Operation):
    """An operation whose task is already chosen."""

    task: Task

    @cached_property
    def reads(self) -> list[View]:
        return [as_view(tensor) for tensor in self.task.reads]


def by_kernel(
    header: str,
    name: str,
    constants: Sequence[object],
    out: Tensor,
    *others: Tensor | None,
    also_writes: Tensor | None = None,
) -> Ready:
    """Calls `name<constants>(block, out, others…)` with a thread for every eight numbers of `out`."""
    tensors = (out, *filter(None, others))
    pointers = [f"t{tensors.index(tensor)}" if tensor else "(float*)nullptr" for tensor in (out, *others)]
    body = f"    {name}<{', '.join(map(str, constants))}>(block, {', '.join(pointers)});"
    blocks = math.ceil(out.rows * pitch(out) / ALIGNMENT / THREADS)
    written = frozenset(filter(None, [out, also_writes]))
    return Ready(out, Kernel([Routine(body, blocks, tensors, written, headers=("windows.cuh", header))]))


def windows_of(images: Tensor, window: Window) -> str:
    """The type in windows.cuh."""
    sizes = (*images.shape, *window.size, window.stride, *window.before, *window.places(images.shape[1:]))
    return f"Windows<{', '.join(map(str, sizes))}>"
