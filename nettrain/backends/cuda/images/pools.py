"""Pooling, and the work before a max pool that can wait until after it.

The maximum of relu(x + bias) is relu(maximum of x + bias). So the kernel that pools also does both, on a
fraction of the numbers, and the full-size image is written and read once in each direction.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from nettrain.backends.cuda.images.calling import by_kernel, windows_of
from nettrain.backends.cuda.ready import Ready
from nettrain.plan import Array, Expr, Tensor
from nettrain.plan.expressions import Call, plain
from nettrain.plan.images import Pool, PoolGradient
from nettrain.plan.operations import Assign, ColumnSum, Operation

Rewrites = dict[Operation, list[Operation]]


class _Uses:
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
class _Reach:
    """How far back a max pool's kernels go."""

    x: Tensor  # what is pooled
    dx: Tensor | None  # its gradient
    absorbed: tuple[Operation, ...] = ()
    relu: bool = False
    bias: Tensor | None = None


def with_pools(operations: list[Operation]) -> list[Operation]:
    uses, rewrites = _Uses(operations), Rewrites()
    for pool in operations:
        if isinstance(pool, Pool):
            rewrites |= (_max_pool if pool.how == "max" else _mean_pool)(pool, uses)
    return [new for operation in operations for new in rewrites.get(operation, [operation])]


def _kernel(name: str, pool: Pool, out: Tensor, *others: Tensor) -> Ready:
    return by_kernel("pooling.cuh", name, [windows_of(pool.x, pool.window)], out, *others)


def _mean_pool(pool: Pool, uses: _Uses) -> Rewrites:
    rewrites: Rewrites = {pool: [_kernel("mean_pool", pool, pool.out, pool.x)]}
    if gradient := uses.gradients.get(pool):
        rewrites[gradient] = [_kernel("mean_pool_gradient", pool, gradient.out, gradient.dy)]
    return rewrites


def _max_pool(pool: Pool, uses: _Uses) -> Rewrites:
    gradient = uses.gradients.get(pool)
    reach = _Reach(pool.x, gradient.out if gradient else None, (pool,))
    reach = _past_bias(_past_relu(reach, uses), uses)
    choices = Tensor(pool.out.shape, "uint8" if pool.window.area < 256 else "int32") if gradient else None
    constants = [windows_of(pool.x, pool.window), int(reach.relu)]
    tensors = (pool.out, reach.x, reach.bias, choices)
    rewrites: Rewrites = {operation: [] for operation in reach.absorbed}
    rewrites[pool] = [by_kernel("pooling.cuh", "max_pool", constants, *tensors, also_writes=choices)]
    if gradient and choices and reach.dx:
        rewrites[gradient] = [_kernel("max_pool_gradient", pool, reach.dx, gradient.dy, choices)]
        # Each number of dy goes to one place, so a bias's gradient can be summed before they are spread out.
        passed = _through_relu(pool.out, gradient.dy) if reach.relu else gradient.dy
        for total in uses.readers[reach.dx]:
            if isinstance(total, ColumnSum) and total.value is reach.dx:
                rewrites[total] = [replace(total, value=passed)]
    return rewrites


def _past_relu(reach: _Reach, uses: _Uses) -> _Reach:
    y = reach.x
    x, _ = uses.call_behind(y, "maximum") or (None, None)
    if x is None or not _assigns(uses.writers[y], _relu(x)):
        return reach
    backward = uses.readers[reach.dx] if reach.dx else set()
    if uses.readers[y] != {*reach.absorbed, *backward} or len(backward) > 1:
        return reach
    if not all(_assigns(operation, _through_relu(y, reach.dx)) for operation in backward):
        return reach
    dx = next((operation.written.tensor for operation in backward), None)
    return _Reach(x, dx, (*reach.absorbed, uses.writers[y], *backward), relu=True)


def _past_bias(reach: _Reach, uses: _Uses) -> _Reach:
    match uses.call_behind(reach.x, "add"):
        case (x, Tensor(life="state", dtype="float32") as bias) if bias.shape == x.shape[-1:]:
            if uses.readers[reach.x] <= set(reach.absorbed):
                return replace(reach, x=x, bias=bias, absorbed=(*reach.absorbed, uses.writers[reach.x]))
    return reach


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


def _through_relu(y: Array, dy: Array) -> Array:
    return np.where(y > 0, dy, 0)


def _assigns(operation: Operation, value: Array) -> bool:
    """Whether it writes just this into the whole of a temporary."""
    match operation:
        case Assign(out=Tensor(life="temporary")):
            return plain(operation.value) is value
    return False
