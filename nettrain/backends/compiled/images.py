"""Convolutions as products whose tables walk over the padded images, pools and warps."""

from dataclasses import replace

import numpy as np

from nettrain.backends.compiled.calls import Argument, KernelCall, Table, cut, offsets
from nettrain.backends.compiled.lowering import Context, calls_of
from nettrain.backends.compiled.products import Factor, Product, matrix
from nettrain.plan import Tensor
from nettrain.plan.images import (
    Convolve,
    InputGradient,
    Pair,
    Pool,
    PoolGradient,
    Warp,
    WeightGradient,
    Window,
)

MANY_CHANNELS = 256  # With fewer, adding to the result for each tap costs more than the padding does.


def _padded(images: Tensor, before: Pair, after: Pair) -> tuple[Tensor, list[KernelCall]]:
    if not any((*before, *after)):
        return images, []
    count, height, width, channels = images.shape
    out = Tensor((count, before[0] + height + after[0], before[1] + width + after[1], channels))
    lines, line = count * out.shape[1], out.shape[2] * channels
    units, each = cut(lines, line)
    sizes = [height, width * channels, out.shape[1], line, before[0], before[1] * channels, lines, each]
    return out, [KernelCall("pad", units, [out, images, *sizes], library="images")]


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
def _convolve(operation: Convolve, context: Context) -> list[KernelCall]:
    if operation.x.columns >= MANY_CHANNELS and (products := _tap_by_tap(operation)):
        return [call for product in products for call in product.calls(context.threads)]
    out, (patches, padding) = operation.out, _patches(operation.x, operation.window)
    return padding + Product(out, matrix(out).rows, patches, matrix(operation.weight)).calls(context.threads)


def _tap_by_tap(operation: Convolve) -> list[Product]:
    """Returns a product for each pixel of the window, over just the places where it is not on the padding.

    On an image of 7 × 7 that saves a fifth. There are none unless one of them can fill the whole result.
    """
    (x, weight, out), window = operation.sides, operation.window
    count, height, width, channels = x.shape
    places, filters = np.indices((count, *out.shape[1:3])).reshape(3, -1), matrix(weight)
    products = []
    for tap, (row, column) in enumerate(np.ndindex(window.size)):
        down = places[1] * window.stride + row - window.before[0]
        across = places[2] * window.stride + column - window.before[1]
        inside = np.flatnonzero((down >= 0) & (down < height) & (across >= 0) & (across < width))
        a = Factor(
            x, ((places[0] * height + down) * width + across)[inside] * channels, offsets((channels, 1))
        )
        b = Factor(weight, filters.rows[tap * channels :][:channels], filters.columns)
        products += [Product(out, inside * out.columns, a, b, adds=True)] if len(inside) else []
    products.sort(key=lambda product: -len(product.out_rows))
    covers = products and len(products[0].out_rows) == out.rows
    return [replace(products[0], adds=False), *products[1:]] if covers else []


@calls_of.register
def _weight_gradient(operation: WeightGradient, context: Context) -> list[KernelCall]:
    out, (patches, padding) = operation.out, _patches(operation.x, operation.window)
    transposed = Factor(patches.tensor, patches.columns, patches.rows)
    return padding + Product(out, matrix(out).rows, transposed, matrix(operation.dy)).calls(context.threads)


@calls_of.register
def _input_gradient(operation: InputGradient, context: Context) -> list[KernelCall]:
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
        calls += Product(dx, start(dx, first) + _pixels(dx, places, stride), a, b).calls(context.threads)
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
    return [KernelCall(kernel, units, [*tensors, *sizes], library="images")]


@calls_of.register
def _pool(pool: Pool, context: Context) -> list[KernelCall]:
    return _pooling("pool_images", [pool.out, pool.x, 0], pool, multiple=1)


@calls_of.register
def _pool_gradient(operation: PoolGradient, context: Context) -> list[KernelCall]:
    pool = operation.pool
    return _pooling("pool_gradient", [operation.out, pool.x, operation.dy], pool, multiple=pool.out.shape[1])


@calls_of.register
def _warp(warp: Warp, context: Context) -> list[KernelCall]:
    count = warp.maps.rows
    units, each = cut(count, warp.out.size // count)
    return [
        KernelCall(
            "warp",
            units,
            [warp.out, warp.images, warp.maps, count, *warp.shape, each, warp.nearest],
            library="images",
        )
    ]
