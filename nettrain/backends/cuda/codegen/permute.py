"""A permutation of axes as device code, with a thread for each number."""

import math

from nettrain.backends.cuda.codegen.printer import indented
from nettrain.backends.cuda.layout import pitch
from nettrain.backends.cuda.tasks import THREADS, Routine
from nettrain.plan import Tensor
from nettrain.plan.operations import Permute

SIDE = (
    16  # Where the last axis moves, a block takes a square, so that it both reads and writes whole sectors.
)


def permute_routine(operation: Permute) -> Routine:
    out, source, axes = operation.written.tensor, operation.source, operation.axes
    last = len(axes) - 1
    squared = [axes[-1], last] if axes[-1] != last else []
    # The digits of a thread's number, lowest first: the source's axis, the digit's range, and its step there.
    digits = [(axis, SIDE, 1) for axis in squared]
    for axis in reversed(axes):
        step = SIDE if axis in squared else 1
        digits.append((axis, math.ceil(source.shape[axis] / step), step))
    threads = math.prod(size for _, size, _ in digits)
    index = "unsigned" if max(threads, *(t.rows * pitch(t) for t in (out, source))) < 1 << 31 else "long long"
    lines = [f"{index} rest = ({index})block * THREADS + threadIdx.x, at[{len(axes)}] = {{}};"]
    lines += [f"at[{axis}] += rest % {size} * {step}, rest /= {size};" for axis, size, step in digits]
    inside = " && ".join(["!rest", *(f"at[{axis}] < {source.shape[axis]}" for axis in squared)])
    lines.append(f"if ({inside}) t0[{_place(out, axes)}] = t1[{_place(source, tuple(sorted(axes)))}];")
    return Routine("\n".join(indented(lines)), math.ceil(threads / THREADS), (out, source), frozenset({out}))


def _place(tensor: Tensor, axes: tuple[int, ...]) -> str:
    sizes = (*tensor.shape[1:-1], pitch(tensor))
    return " + ".join(f"at[{axis}] * {math.prod(sizes[at:])}" for at, axis in enumerate(axes))
