"""Each operation of the plan, in NumPy."""

import math
from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from nettrain.backends.cpu.calls import Calls, Matrix, chunks, is_narrow
from nettrain.plan import Expr, Tensor
from nettrain.plan.operations import (
    AllReduce,
    Assign,
    ColumnSum,
    MatMul,
    Operation,
    Permute,
    Reshape,
    RowReduce,
    ScatterAdd,
    Watch,
)


@singledispatch
def lower(operation: Operation, calls: Calls) -> None:
    """Queues the calls that carry out the operation."""
    raise NotImplementedError(f"the CPU back end cannot run {type(operation).__name__}")


@lower.register
def _assign(operation: Assign, calls: Calls) -> None:
    view = operation.written
    target = calls.arrays[view.tensor][:, view.start : view.start + view.columns]
    # An update may work in its own tensor, unless it also reads that through a view.
    once = sum(read.tensor is view.tensor for read in operation.reads) == 1
    spent = operation.out if once and isinstance(operation.out, Tensor) else None
    for rows in chunks(view):
        if view.picks is None:
            calls.evaluate(operation.value, rows, target[rows], spent)
        else:
            picks = calls.evaluate(view.picks, rows).reshape(-1)
            calls.add(target.__setitem__, picks, calls.evaluate(operation.value, rows))
        calls.reclaim()


def _pieces(value: Expr, calls: Calls) -> Iterator[tuple[slice, Matrix]]:
    for rows in chunks(value):
        yield rows, calls.evaluate(value, rows).reshape(-1, value.columns)
        calls.reclaim()


@lower.register
def _row_reduce(operation: RowReduce, calls: Calls) -> None:
    out = calls.arrays[operation.written.tensor]
    combine = np.add if operation.how == "sum" else np.maximum
    for rows, piece in _pieces(operation.value, calls):
        if not is_narrow(piece.shape):
            calls.add(combine.reduce, piece, axis=1, dtype=out.dtype, out=out[rows, 0])
            continue
        calls.add(np.copyto, totals := out[rows, 0], piece[:, 0], casting="unsafe")
        for column in piece.T[1:]:
            calls.add(combine, totals, column, dtype=out.dtype, out=totals)


@lower.register
def _column_sum(operation: ColumnSum, calls: Calls) -> None:
    out = calls.arrays[operation.written.tensor][0]
    for rows, piece in _pieces(operation.value, calls):
        subtotal = calls.scratch(out.shape, out.dtype) if rows.start else out
        if is_narrow(piece.shape):  # A product would wake BLAS's threads, which then spin beside ours.
            for at, column in enumerate(piece.T):
                calls.add(np.add.reduce, column, dtype=out.dtype, out=subtotal[at, ...])
        else:  # A product with ones is many times faster than NumPy's sum over short rows.
            calls.add(np.matmul, np.ones(len(piece), out.dtype), piece, out=subtotal)
        if rows.start:
            calls.add(np.add, out, subtotal, out=out)


@lower.register
def _watch(operation: Watch, calls: Calls) -> None:
    flag = calls.arrays[operation.written.tensor]

    def watch(piece: Matrix) -> None:
        # The sum of squares is the quicker test, but it can overflow where no single number has.
        if not math.isfinite(np.vdot(piece, piece)) and not np.isfinite(piece).all():
            flag[...] = 1

    for _, piece in _pieces(operation.value, calls):
        calls.add(watch, piece)


@lower.register
def _reshape(operation: Reshape, calls: Calls) -> None:
    """Does nothing, since both sides already share their memory."""


@lower.register
def _permute(operation: Permute, calls: Calls) -> None:
    out, source = (
        calls.arrays[each].reshape(each.shape) for each in (operation.written.tensor, operation.source)
    )
    calls.add(np.copyto, out, source.transpose(operation.axes))


@lower.register
def _matmul(operation: MatMul, calls: Calls) -> None:
    a, b, out = (
        calls.arrays[tensor].reshape(operation.groups, -1, tensor.columns)
        for tensor in (operation.a, operation.b, operation.written.tensor)
    )
    calls.add(np.matmul, a.mT if operation.transpose_a else a, b.mT if operation.transpose_b else b, out=out)
    if operation.bias is not None:
        calls.add(np.add, out, calls.arrays[operation.bias], out=out)


@lower.register
def _scatter_add(operation: ScatterAdd, calls: Calls) -> None:
    out, picks = calls.arrays[operation.written.tensor], calls.arrays[operation.picks][:, 0]
    calls.add(np.add.at, out, picks, calls.arrays[operation.values])


@lower.register
def _all_reduce(operation: AllReduce, calls: Calls) -> None:
    calls.add(operation.ranks.sum, calls.arrays[operation.source], calls.arrays[operation.written.tensor])
