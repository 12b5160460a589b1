"""A call of one of the hand-written routines on images."""

import math
from collections.abc import Sequence

from nettrain.backends.cuda.layout import ALIGNMENT, pitch
from nettrain.backends.cuda.ready import Ready
from nettrain.backends.cuda.tasks import THREADS, Kernel, Routine
from nettrain.plan import Tensor
from nettrain.plan.images import Window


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
