"""The gradient of each operation: from that of what it writes, those of the values that it reads."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import Array, ColumnNumber, Expr, Tensor
from nettrain.plan.images import Convolve, InputGradient, Pool, PoolGradient, WeightGradient
from nettrain.plan.operations import AllReduce, ColumnSum, MatMul, Operation, Permute, Reshape, RowReduce

Gradients = Iterator[tuple[Expr, Array]]


@singledispatch
def gradients_of(operation: Operation, plan: Plan, dy: Tensor) -> Gradients:
    """Each gradient has the shape of its value, or broadcasts to it."""
    raise NotImplementedError(f"{type(operation).__name__} has no gradient")


@gradients_of.register
def _row_reduce(operation: RowReduce, plan: Plan, dy: Array) -> Gradients:
    value = operation.value
    if operation.how == "sum":
        yield value, dy
    else:  # Of equal maxima the first takes it all.
        columns: Array = ColumnNumber((value.columns,))
        yield value, np.where(np.equal(columns, plan.row_argmax(value, operation.out)), dy, 0)


@gradients_of.register
def _column_sum(operation: ColumnSum, plan: Plan, dy: Tensor) -> Gradients:
    yield operation.value, dy


@gradients_of.register
def _reshape(operation: Reshape, plan: Plan, dy: Tensor) -> Gradients:
    yield operation.source, plan.reshape(dy, operation.source.shape)


@gradients_of.register
def _permute(operation: Permute, plan: Plan, dy: Tensor) -> Gradients:
    yield operation.source, plan.permute(dy, tuple(np.argsort(operation.axes).tolist()))


@gradients_of.register
def _matmul(operation: MatMul, plan: Plan, dy: Tensor) -> Gradients:
    a, b, unflattened = operation.a, operation.b, dy
    if len(a.shape) > len(b.shape):  # b's gradient is a sum over all of a's rows.
        a, dy = plan.reshape(a, (a.rows, a.columns)), plan.reshape(dy, (dy.rows, dy.columns))
    if operation.transpose_a:
        da, db = plan.matmul(b, dy, transpose_b=True), plan.matmul(a, dy)
    elif operation.transpose_b:
        da, db = plan.matmul(dy, b), plan.matmul(dy, a, transpose_a=True)
    else:
        da, db = plan.matmul(dy, b, transpose_b=True), plan.matmul(a, dy, transpose_a=True)
    yield operation.a, plan.reshape(da, operation.a.shape)
    yield b, db
    if operation.bias:
        yield operation.bias, plan.column_sum(unflattened, operation.bias.dtype)


@gradients_of.register
def _all_reduce(operation: AllReduce, plan: Plan, dy: Tensor) -> Gradients:
    yield operation.source, plan.all_reduce(dy)


@gradients_of.register
def _convolve(operation: Convolve, plan: Plan, dy: Tensor) -> Gradients:
    x, weight, window = operation.x, operation.weight, operation.window
    yield x, plan.append(InputGradient(plan.temporary(x.shape), window, weight, dy))
    yield weight, plan.append(WeightGradient(plan.temporary(weight.shape), window, x, dy))


@gradients_of.register
def _transposed_convolution(operation: InputGradient, plan: Plan, dy: Tensor) -> Gradients:
    x, weight, window = operation.dy, operation.weight, operation.window
    yield x, plan.append(Convolve(plan.temporary(x.shape), window, dy, weight))
    yield weight, plan.append(WeightGradient(plan.temporary(weight.shape), window, dy, x))


@gradients_of.register
def _pool(operation: Pool, plan: Plan, dy: Tensor) -> Gradients:
    yield operation.x, plan.append(PoolGradient(plan.temporary(operation.x.shape), operation, dy))
