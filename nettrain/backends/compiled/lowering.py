"""From a plan's operations to the calls of one step."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatch

from nettrain.backends.compiled.calls import InNumpy, KernelCall, cut, offsets
from nettrain.backends.compiled.loops import Group, Loop, printable
from nettrain.backends.compiled.one_step import one_step_calls
from nettrain.backends.compiled.pieces import in_pieces
from nettrain.backends.compiled.products import matmul_calls
from nettrain.backends.fusion.groups import Fusable, fuse
from nettrain.backends.fusion.memory import Aliases, access_of
from nettrain.plan import Tensor, tensors_of
from nettrain.plan.operations import MatMul, Operation, Permute, Reshape, ScatterAdd
from nettrain.plan.sequences import is_one_step

Step = list[KernelCall | InNumpy]


@dataclass(frozen=True)
class Context:
    operations: list[Operation]  # of the whole step
    threads: int
    kept: dict[Tensor, Tensor] = field(default_factory=dict)  # For a result, what its gradient will need.


def step_of(operations: list[Operation], aliases: Aliases, threads: int) -> Step:
    operations = [piece for operation in operations for piece in in_pieces(operation)]
    work = (
        InNumpy(operation) if isinstance(operation, Fusable) and not printable(operation) else operation
        for operation in operations
        if not isinstance(operation, Reshape)
    )
    fused = fuse(work, aliases, Group)
    accesses = (access_of(item.parts if isinstance(item, Group) else [item], aliases) for item in fused)
    users = Counter(base for access in accesses for base in access.touched)
    needed = {tensor for tensor in tensors_of(operations) if users[aliases[tensor]] > 1}
    step: Step = []
    context = Context(operations, threads)
    for item in fused:
        if isinstance(item, Group):
            step += Loop(item, needed).calls()
        elif isinstance(item, InNumpy):
            step.append(item)
        else:
            step += calls_of(item, context) if _in_float32(item) else [InNumpy(item)]
    return step


def _in_float32(operation: Operation) -> bool:
    """The kernels take no other numbers, besides picks and lengths in int32."""
    whole = {getattr(operation, name, None) for name in ("picks", "lengths")}
    return all(
        tensor.dtype == "int32" if tensor in whole else tensor.dtype in ("bf16", "float32")
        for tensor in tensors_of([operation])
    )


@singledispatch
def calls_of(operation: Operation, context: Context) -> Sequence[KernelCall | InNumpy]:
    """Returns the calls for an operation that is not fused."""
    return [InNumpy(operation)]


@calls_of.register
def _matmul(operation: MatMul, context: Context) -> list[KernelCall]:
    return one_step_calls(operation) if is_one_step(operation) else matmul_calls(operation, context.threads)


@calls_of.register
def _permute(operation: Permute, context: Context) -> list[KernelCall]:
    out, shape = operation.written.tensor, operation.source.shape
    *others, (columns, stride) = [(shape[axis], math.prod(shape[axis + 1 :])) for axis in operation.axes]
    while others and (columns == 1 or others[-1][1] == columns * stride):  # The two axes can be one.
        length, outer_stride = others.pop()
        columns, stride = columns * length, outer_stride if columns == 1 else stride
    starts = offsets(*others)
    units, each = cut(len(starts), columns, multiple=1 if stride == 1 else 16)
    sizes = [len(starts), columns, stride, each]
    return [KernelCall("copy_rows", units, [out, operation.source, starts, *sizes])]


@calls_of.register
def _scatter_add(operation: ScatterAdd, context: Context) -> list[KernelCall]:
    out, values = operation.written.tensor, operation.values
    # Each unit reads all the picks, so narrow rows are not worth sharing out.
    units = min(cut(values.rows, values.columns)[0], context.threads, math.ceil(values.columns / 8))
    sizes = [out.rows, values.rows, values.columns, units]
    return [KernelCall("scatter_add", units, [out, values, operation.picks, *sizes])]
