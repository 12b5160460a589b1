"""One table of the plan's operations at awkward shapes. A row's code runs on a plan and on NumPy."""

import numpy as np

from nettrain.plan import Plan, Tensor
from nettrain.plan.gradients import backpropagate
from nettrain.plan.stacking import Outline, Stack
from tests.backends.convolution_operations import convolution_rows
from tests.backends.sequence_operations import sequence_rows

SHAPES = [(1, 1), (1, 33), (31, 1), (7, 9), (33, 130), (2, 3, 5), (3, 8, 16)]
PRODUCTS = [(1, 1, 1), (7, 9, 5), (33, 17, 40), (16, 8, 24)]  # rows, depth, columns


class Numpy:
    """Does at once what a plan's methods put off."""

    reshape, permute = staticmethod(np.reshape), staticmethod(np.transpose)

    def row_sum(self, x):
        return x.sum(-1, keepdims=True)

    def row_max(self, x):
        return x.max(-1, keepdims=True)

    def column_sum(self, x):
        return x.reshape(-1, x.shape[-1]).sum(0)

    def matmul(self, a, b, transpose_a=False, transpose_b=False, bias=0):
        return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b) + bias


def part(x, start, stop):
    return x[..., start:stop] if isinstance(x, np.ndarray) else x.part(start, stop)


def pick(on, x, rows):
    return x.pick(on.constant(np.c_[rows], "int32")) if isinstance(x, Tensor) else x[rows]


def _table():
    """For each row, what it computes and the shapes of its inputs."""
    for shape in SHAPES:
        row, column = shape[-1:], (*shape[:-1], 1)
        yield (
            "broadcast",
            (lambda on, x, a, b, c: np.tanh(x * a) / (2 + b * b) - c),
            [shape, row, column, (1,)],
        )
        yield "row sum", (lambda on, x: on.row_sum(np.sin(x))), [shape]
        yield "row max", (lambda on, x: x - on.row_max(x * x)), [shape]
        yield "column sum", (lambda on, x: x * on.column_sum(np.exp(x))), [shape]
        yield "reshape", (lambda on, x: on.reshape(x, x.shape[::-1])), [shape]
    yield "outer", (lambda on, a, b: a * b), [(7, 1), (9,)]
    yield "parts", (lambda on, x: part(x, 1, 6) * part(x, 3, 8) + part(x, 9, 14) * on.row_sum(x)), [(7, 15)]
    yield "picks", (lambda on, x: part(pick(on, x, [4, 0, 4, 8, 4]), 2, 9)), [(9, 11)]
    for count, width in (301, 221), (2100, 33):  # On a GPU, each adds up its gradient in another way.
        rows = np.random.default_rng(0).integers(400, size=count)
        yield "many picks", (lambda on, x, rows=rows: pick(on, x, rows)), [(400, width)]
    for shape, axes in [
        ((33, 17), (1, 0)),
        ((3, 9, 5), (1, 0, 2)),
        ((3, 18, 5), (2, 0, 1)),
        ((2, 3, 1, 8), (0, 2, 3, 1)),
    ]:
        yield f"permute {axes}", (lambda on, x, axes=axes: on.permute(x, axes)), [shape]
    for rows, depth, columns in PRODUCTS:
        for groups in (), (3,), (2, 2):
            a, b = (*groups, rows, depth), (*groups, depth, columns)
            yield "a b", (lambda on, a, b: on.matmul(a, b)), [a, b]
            yield "aT b", (lambda on, a, b: on.matmul(a, b, transpose_a=True)), [(*groups, depth, rows), b]
            yield "a bT", (lambda on, a, b: on.matmul(a, b, transpose_b=True)), [a, (*groups, columns, depth)]
        shapes = [(2, rows, depth), (depth, columns), (columns,)]
        yield "a b + bias", (lambda on, a, b, bias: on.matmul(a, b, bias=bias)), shapes
    yield "a reshaped", (lambda on, a, b: on.matmul(a, on.reshape(b, (1, 64)))), [(3, 1), (8, 8)]
    yield from sequence_rows()
    yield from convolution_rows()


OPERATIONS = {f"{name} of {shapes}": (compute, shapes) for name, compute, shapes in _table()}


def inputs_of(name, member=0):
    """With few enough digits that bf16 holds them, and no two of a row alike in size."""
    generator = np.random.default_rng(member)
    sizes = (
        generator.permuted(np.ones(shape).cumsum(-1), axis=-1) / 2 ** shape[-1].bit_length()
        for shape in OPERATIONS[name][1]
    )
    return [size * generator.choice([-1, 1], size.shape) for size in sizes]


def weights_of(shape):
    """The gradients are those of the sum of the result times these."""
    return 0.5 + np.cos(np.arange(np.prod(shape))).reshape(shape)


def run(backend, members=1, names=OPERATIONS):
    """For each row, its result and its inputs' gradients, each with a first axis of members."""
    plan, stack, given, kept = Plan(backend.precision), Stack(1, members), {}, {}
    for name in names:
        compute, shapes = OPERATIONS[name]
        given[name] = inputs = [Tensor(shape, plan.dtype, "state") for shape in shapes]
        own = Plan(backend.precision)
        y = own.compute(compute(own, *map(own.compute, inputs)))
        gradients = dict(backpropagate(own, y, inputs, own.constant(weights_of(y.shape))))
        results = (y, *map(gradients.get, inputs))
        kept[name] = [own.assign(Tensor(value.shape, life="state"), value) for value in results]
        plan.written += own.written
        plan.constants |= own.constants
    for name, inputs in given.items():
        for tensor, *copies in zip(
            inputs, *(inputs_of(name, member) for member in range(members)), strict=True
        ):
            backend.write(stack[tensor], np.float32(copies).reshape(stack[tensor].host_shape))
    backend.compile(stack.plan([Outline(plan)])).run(1, {})
    return {
        name: [backend.read(stack[tensor]).reshape(members, *tensor.shape) for tensor in tensors]
        for name, tensors in kept.items()
    }
