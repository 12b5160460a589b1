"""Convolutions as products whose tables walk over the padded images, and pools."""

import numpy as np

from nettrain.backends.compiled.calls import Argument, KernelCall, Table, cut, offsets
from nettrain.backends.compiled.lowering import calls_of
from nettrain.backends.compiled.products import Factor, Product, matrix
from nettrain.plan import Tensor
from nettrain.plan.images import Convolve, InputGradient, Pair, Pool, PoolGradient, WeightGradient, Window


def _padded(images: Tensor, before: Pair, after: Pair) -> tuple[Tensor, list[KernelCall]]:
    if not any((*before, *after)):
        return images, []
    count, height, width, channels = images.shape
    out = Tensor((count, before[0] + height + after[0], before[1] + width + after[1], channels))
    lines, line = count * out.shape[1], out.shape[2] * channels
    units, each = cut(lines, line)
    sizes = [height, width * channels, out.shape[1], line, before[0], before[1] * channels, lines, each]
    return out, [KernelCall("pad", units, [out, images, *sizes])]


def _pixels(images: Tensor, places: Pair, stride: int) -> Table:
    """Where the pixels of a grid start, in every image."""
    count, height, width, channels = images.shape
    line = width * channels
    return offsets((count, height * line), (places[0], stride * line), (places[1], stride * channels))


def _taps(images: Tensor, size: Pair) -> Table:
    """Where the numbers under a window lie, from its corner."""
    _, _, width, channels = images.shape
    return offsets((size[0], width * channels), (size[1], channels), (channels, 1))


def _patches(x: Tensor, window: Window) -> tuple[Factor, list[KernelCall]]:
    """A row for each place of the window, with the numbers under it."""
    padded, padding = _padded(x, window.before, window.after)
    corners = _pixels(padded, window.places(x.shape[1:]), window.stride)
    return Factor(padded, corners, _taps(padded, window.size)), padding


@calls_of.register
def _convolve(operation: Convolve, threads: int) -> list[KernelCall]:
    out, (patches, padding) = operation.out, _patches(operation.x, operation.window)
    return padding + Product(out, matrix(out).rows, patches, matrix(operation.weight)).calls(threads)


@calls_of.register
def _weight_gradient(operation: WeightGradient, threads: int) -> list[KernelCall]:
    out, (patches, padding) = operation.out, _patches(operation.x, operation.window)
    transposed = Factor(patches.tensor, patches.columns, patches.rows)
    return padding + Product(out, matrix(out).rows, transposed, matrix(operation.dy)).calls(threads)


@calls_of.register
def _input_gradient(operation: InputGradient, threads: int) -> list[KernelCall]:
    """Pixels that lie a stride apart meet the same taps of the weight. Each such grid is one product."""
    dx, weight, window, stride = operation.out, operation.weight, operation.window, operation.window.stride
    sides, size, before = np.array(dx.shape[1:3]), np.array(window.size), np.array(window.before)
    above = (size - 1) // stride
    below = np.maximum((sides - 1 + before) // stride + 1 - operation.dy.shape[1:3], 0)
    dy, calls = _padded(operation.dy, tuple(above.tolist()), tuple(below.tolist()))
    channels, filters = weight.shape[2:]

    def start(images: Tensor, pixel: Table) -> int:
        return int(pixel[0] * images.shape[2] + pixel[1]) * images.columns

    for first in map(np.array, np.ndindex(*np.minimum(sides, stride))):
        places = tuple((sides - first + stride - 1) // stride)
        last_output, first_tap = np.divmod(first + before, stride)
        down, across = (size - first_tap + stride - 1) // stride  # taps
        # Each further tap of the weight meets an earlier pixel of dy.
        met = offsets((down, -dy.shape[2] * filters), (across, -filters), (filters, 1))
        a = Factor(dy, start(dy, last_output + above) + _pixels(dy, places, 1), met)
        tap = channels * filters
        taps = offsets((down, stride * size[1] * tap), (across, stride * tap), (filters, 1))
        b = Factor(weight, (first_tap[0] * size[1] + first_tap[1]) * tap + taps, offsets((channels, filters)))
        calls += Product(dx, start(dx, first) + _pixels(dx, places, stride), a, b).calls(threads)
    return calls


def _pooling(kernel: str, tensors: list[Argument], pool: Pool, multiple: int) -> list[KernelCall]:
    """A unit has a multiple of so many lines of the pool's result."""
    window, (count, down, across, channels) = pool.window, pool.out.shape
    axes = list(zip(pool.x.shape[1:3], (down, across), window.size, window.before, strict=True))
    tiled = all(
        (size, before, side) == (window.stride, 0, places * size) for side, places, size, before in axes
    )
    units, each = cut(count * down, across * window.area * channels, multiple)
    sizes = [*axes[0], *axes[1], window.stride, channels, pool.how == "mean", count * down, each, tiled]
    return [KernelCall(kernel, units, [*tensors, *sizes])]


@calls_of.register
def _pool(pool: Pool, threads: int) -> list[KernelCall]:
    return _pooling("pool_images", [pool.out, pool.x, 0], pool, multiple=1)


@calls_of.register
def _pool_gradient(operation: PoolGradient, threads: int) -> list[KernelCall]:
    pool = operation.pool
    return _pooling("pool_gradient", [operation.out, pool.x, operation.dy], pool, multiple=pool.out.shape[1])
