"""Lays a step's temporaries out in one block of memory, each in the place of some that are finished with.

That place is likely still in the cache. But a step must write every number of a temporary before it reads it.
"""

from collections.abc import Sequence

import numpy as np

from nettrain.backends.cpu.calls import CACHE_LINE
from nettrain.backends.fusion.memory import Aliases
from nettrain.plan import Tensor


def numpy_type(tensor: Tensor) -> np.dtype[np.generic]:
    return np.dtype("float32" if tensor.dtype == "bf16" else tensor.dtype)


def byte_count(tensor: Tensor) -> int:
    return tensor.size * numpy_type(tensor).itemsize


def lay_out(uses: Sequence[Sequence[Tensor]], aliases: Aliases) -> tuple[dict[Tensor, int], int]:
    """Each temporary's and feed's offset, and the bytes in all, given the tensors that each call uses."""
    touched = [[aliases[t] for t in used if aliases[t].life in ("temporary", "feed")] for used in uses]
    touched.insert(0, [base for used in touched for base in used if base.life == "feed"])  # as a step starts
    last_use = {base: place for place, used in enumerate(touched) for base in used}
    offsets: dict[Tensor, int] = {}
    taken: dict[Tensor, range] = {}
    total = 0
    for place, used in enumerate(touched):
        for base in used:
            if base not in offsets:
                # The spare line keeps tensors whose sizes are powers of two off the same sets of the cache.
                size, start = (byte_count(base) // CACHE_LINE + 2) * CACHE_LINE, 0
                for other in sorted(taken.values(), key=lambda span: span.start):
                    if start + size <= other.start:
                        break
                    start = other.stop
                offsets[base], taken[base], total = (
                    start,
                    range(start, start + size),
                    max(total, start + size),
                )
        taken = {base: span for base, span in taken.items() if last_use[base] > place}
    return offsets, total
