"""The work before a max pool that can wait until after it.

The maximum of relu(x + bias) is relu(maximum of x + bias). So the kernel that pools also does both, on a
fraction of the numbers, and the full-size image is written and read once in each direction. It takes a batch
norm too, as a slope and a bias for each channel.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from nettrain.plan import Array, Expr, Tensor
from nettrain.plan.expressions import Call, as_expr, call, plain, walk
from nettrain.plan.images import Pool, PoolGradient
from nettrain.plan.operations import Assign, Operation


class Uses:
    def __init__(self, operations: list[Operation]) -> None:
        self.writers = {operation.out: operation for operation in operations}
        self.gradients = {op.pool: op for op in operations if isinstance(op, PoolGradient)}
        self.readers: dict[Expr, set[Operation]] = defaultdict(set)
        for operation in operations:
            for view in operation.reads:
                self.readers[view.tensor].add(operation)

    def call_behind(self, tensor: Tensor, primitive: str) -> tuple[Tensor, Expr] | None:
        """The arguments, if the tensor is `primitive(a temporary like it, anything)`."""
        match self.writers.get(tensor):
            case Assign(value=Call(primitive=found, arguments=(Tensor(life="temporary") as a, b))):
                if found == primitive and (a.shape, a.dtype) == (tensor.shape, tensor.dtype):
                    return a, b
        return None


@dataclass(frozen=True)
class Reach:
    """How far back a max pool's kernels go."""

    x: Tensor  # what is pooled
    dx: Tensor | None  # its gradient
    absorbed: tuple[Operation, ...] = ()
    relu: bool = False
    bias: Tensor | None = None
    slope: Tensor | None = None
    preparing: tuple[Operation, ...] = ()  # what works those two out


def reach_of(pool: Pool, uses: Uses) -> Reach:
    gradient = uses.gradients.get(pool)
    reach = Reach(pool.x, gradient.out if gradient else None, (pool,))
    return _past_norm(_past_bias(_past_relu(reach, uses), uses), uses)


def _past_relu(reach: Reach, uses: Uses) -> Reach:
    y = reach.x
    x, _ = uses.call_behind(y, "maximum") or (None, None)
    if x is None or not _assigns(uses.writers[y], _relu(x)):
        return reach
    backward = uses.readers[reach.dx] if reach.dx else set()
    if uses.readers[y] != {*reach.absorbed, *backward} or len(backward) > 1:
        return reach
    if not all(_assigns(operation, through_relu(y, reach.dx)) for operation in backward):
        return reach
    dx = next((operation.written.tensor for operation in backward), None)
    return Reach(x, dx, (*reach.absorbed, uses.writers[y], *backward), relu=True)


def _past_bias(reach: Reach, uses: Uses) -> Reach:
    match uses.call_behind(reach.x, "add"):
        case (x, Tensor(life="state", dtype="float32") as bias) if bias.shape == x.shape[-1:]:
            if uses.readers[reach.x] <= set(reach.absorbed):
                return replace(reach, x=x, bias=bias, absorbed=(*reach.absorbed, uses.writers[reach.x]))
    return reach


def _past_norm(reach: Reach, uses: Uses) -> Reach:
    """Only in bf16. A slope and a bias lose digits that float32 would keep, where the mean is large."""
    writer = uses.writers.get(reach.x)
    if reach.bias or not isinstance(writer, Assign) or not uses.readers[reach.x] <= set(reach.absorbed):
        return reach
    match images_in(writer.value):
        case [Tensor(life="temporary", dtype="bf16") as x] if x.shape == reach.x.shape and (
            line := _line(writer.value, x)
        ):
            slope, bias = Tensor((x.columns,)), Tensor((x.columns,))
            preparing = Assign(slope, line[0]), Assign(bias, line[1])
            return replace(
                reach, x=x, absorbed=(*reach.absorbed, writer), bias=bias, slope=slope, preparing=preparing
            )
    return reach


def images_in(value: Expr) -> list[Expr]:
    return [node for node in walk([value], into=Call) if node.rows > 1 and not isinstance(node, Call)]


def _line(value: Expr, x: Tensor) -> tuple[Expr, Expr] | None:
    """The slope and the bias, if the value is x with numbers for each channel added or multiplied."""
    match value:
        case Call(primitive=how, arguments=(inner, other)) if other.rows == 1 and (line := _line(inner, x)):
            if how in ("add", "subtract"):
                return line[0], call(how, line[1], other)
            if how == "multiply":
                return call(how, line[0], other), call(how, line[1], other)
    return (as_expr(1), as_expr(0)) if value is x else None


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


def through_relu(y: Array, dy: Array) -> Array:
    return np.where(y > 0, dy, 0)


def _assigns(operation: Operation, value: Array) -> bool:
    """Whether it writes just this into the whole of a temporary."""
    match operation:
        case Assign(out=Tensor(life="temporary")):
            return plain(operation.value) is value
    return False
