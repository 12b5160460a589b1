"""Pooling: the routines of pooling.cuh."""

import math
from dataclasses import replace

from nettrain.backends.cuda.codegen.printer import STORED_AS
from nettrain.backends.cuda.fusion.epilogue_calls import EpilogueCall
from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.images.pool_reach import Uses, images_in, reach_of, through_relu
from nettrain.backends.cuda.layout import ALIGNMENT, pitch
from nettrain.backends.cuda.ready import Ready, blocks_for, by_eights, call, eights, template
from nettrain.plan import Tensor
from nettrain.plan.expressions import Call, substituted
from nettrain.plan.images import Pool
from nettrain.plan.operations import ColumnSum, Operation

HEADERS = ("windows.cuh", "pooling.cuh")

Rewrites = dict[Operation, list[Operation]]


def with_pools(operations: list[Operation]) -> list[Operation]:
    uses, rewrites = Uses(operations), Rewrites()
    for pool in operations:
        if isinstance(pool, Pool):
            rewrites |= (_max_pool if pool.how == "max" else _mean_pool)(pool, uses)
    return _with_late_gradients([new for each in operations for new in rewrites.get(each, [each])])


def _with_late_gradients(operations: list[Operation]) -> list[Operation]:
    """A max pool's gradient waits until it is read, so that what reads it can become its epilogue."""
    result, waiting = list[Operation](), dict[Tensor, Operation]()
    for operation in operations:
        result += [waiting.pop(view.tensor) for view in operation.reads if view.tensor in waiting]
        if isinstance(operation, Ready) and isinstance(operation.task, EpilogueCall):
            waiting[operation.task.out] = operation
        else:
            result.append(operation)
    return result


def _function(name: str, pool: Pool, *constants: object) -> str:
    return template(name, Geometry.of_window(pool.x, pool.window).windows(pool.x), *constants)


def _mean_pool(pool: Pool, uses: Uses) -> Rewrites:
    rewrites: Rewrites = {pool: [by_eights(_function("mean_pool", pool), pool.out, [pool.x], HEADERS)]}
    if gradient := uses.gradients.get(pool):
        rewrites[gradient] = [
            by_eights(_function("mean_pool_gradient", pool), gradient.out, [gradient.dy], HEADERS)
        ]
    return rewrites


def _max_pool(pool: Pool, uses: Uses) -> Rewrites:
    reach, gradient = reach_of(pool, uses), uses.gradients.get(pool)
    choices = Tensor(pool.out.shape, "uint8" if pool.window.area < 256 else "int32")
    chosen: Tensor | None = None
    rewrites: Rewrites = {operation: [] for operation in reach.absorbed}
    if gradient and reach.dx:
        rewrites[gradient] = [_max_pool_gradient(pool, reach.dx, gradient.dy, choices)]
        # Each number of dy goes to one place, so the sums for a bias or a norm can be taken before it does.
        passed = through_relu(pool.out, gradient.dy) if reach.relu else gradient.dy
        for total in (each for each in uses.readers[reach.dx] if isinstance(each, ColumnSum)):
            match total.value:
                case reach.dx:
                    rewrites[total] = [replace(total, value=passed)]
                case Call(primitive="multiply", arguments=(reach.dx, factor)) if images_in(factor) == [
                    reach.x
                ]:
                    chosen = chosen or Tensor(pool.out.shape, pool.out.dtype)
                    rewrites[total] = [replace(total, value=passed * substituted(factor, {reach.x: chosen}))]
    function = _function("max_pool", pool, reach.relu, STORED_AS[pool.out.dtype], STORED_AS[choices.dtype])
    written = [pool.out, choices if gradient else None, chosen]
    kernel = call(
        function, blocks_for(eights(pool.out)), written, [reach.x, reach.slope, reach.bias], HEADERS
    )
    return rewrites | {pool: [*reach.preparing, kernel]}


def _max_pool_gradient(pool: Pool, dx: Tensor, dy: Tensor, choices: Tensor) -> Ready:
    side = math.gcd(pool.window.stride, 2)
    blocks = blocks_for(Geometry.of_window(pool.x, pool.window).cells(side) * pitch(dx) // ALIGNMENT)
    function = _function("max_pool_gradient", pool, side)
    return Ready(dx, EpilogueCall(function, blocks, (dy, choices), dx, None, ALIGNMENT, HEADERS))
