"""The operations on images, in NumPy. A convolution multiplies the patches of a few images at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.backends.cpu.operations import lower
from nettrain.plan import Tensor
from nettrain.plan.images import (
    Convolution,
    Convolve,
    InputGradient,
    Pool,
    PoolGradient,
    Warp,
    WeightGradient,
    Window,
)

CHUNK = 1 << 18  # numbers of scratch, unless one image alone needs more


def _chunks(images: int, numbers_each: int) -> Iterator[slice]:
    step = max(CHUNK // numbers_each, 1)
    return (slice(start, min(start + step, images)) for start in range(0, images, step))


def _images(calls: Calls, tensor: Tensor) -> Matrix:
    return calls.arrays[tensor].reshape(tensor.shape)


def _windows(images: Matrix, window: Window) -> Matrix:
    """A view of (image, place down, place across, row of the window, its column, channel)."""
    every = sliding_window_view(images, window.size, axis=(1, 2), writeable=True)
    return np.moveaxis(every[:, :: window.stride, :: window.stride], 3, 5)


def _taps(images: Matrix, window: Window) -> list[Matrix]:
    """Returns, for each pixel of the window, a view of what it passes over."""
    windows = _windows(images, window)
    return [windows[:, :, :, row, column] for row, column in np.ndindex(window.size)]


class _Piece:
    """Some images of a convolution, with scratch for them between their padding and for their patches."""

    def __init__(self, operation: Convolution, calls: Calls, some: slice) -> None:
        (x, weight, y), window = operation.sides, operation.window
        self.calls, self.window, self.x = calls, window, _images(calls, x)[some]
        self.weight, self.y = calls.arrays[weight], _images(calls, y)[some].reshape(-1, y.columns)
        (count, height, width, channels), (top, left) = self.x.shape, window.before
        padded = (count, top + height + window.after[0], left + width + window.after[1], channels)
        self.padded = calls.scratch(padded, calls.real)
        self.inside = self.padded[:, top : top + height, left : left + width]
        self.patches = calls.scratch((len(self.y), weight.rows), calls.real)
        calls.add(self.padded.fill, 0)

    def unfold(self) -> Matrix:
        windows = _windows(self.padded, self.window)
        self.calls.add(np.copyto, self.inside, self.x)
        self.calls.add(np.copyto, self.patches.reshape(windows.shape), windows)
        return self.patches


def _pieces(operation: Convolution, calls: Calls) -> Iterator[_Piece]:
    x, weight, y = operation.sides
    for some in _chunks(x.shape[0], max(y.rows * weight.rows, x.size) // x.shape[0]):
        yield _Piece(operation, calls, some)
        calls.reclaim()


@lower.register
def _convolve(operation: Convolve, calls: Calls) -> None:
    for piece in _pieces(operation, calls):
        calls.add(np.matmul, piece.unfold(), piece.weight, out=piece.y)


@lower.register
def _weight_gradient(operation: WeightGradient, calls: Calls) -> None:
    calls.add(calls.arrays[operation.out].fill, 0)
    for piece in _pieces(operation, calls):
        share = calls.scratch(piece.weight.shape, calls.real)
        calls.add(np.matmul, piece.unfold().T, piece.y, out=share)
        calls.add(np.add, piece.weight, share, out=piece.weight)


@lower.register
def _input_gradient(operation: InputGradient, calls: Calls) -> None:
    for piece in _pieces(operation, calls):
        # Tap by tap, so that each sum reads contiguous memory.
        taps = _taps(piece.padded, operation.window)
        shares = piece.patches.reshape(len(taps), len(piece.y), -1)
        weights = piece.weight.reshape(len(taps), -1, piece.weight.shape[1])
        calls.add(np.matmul, piece.y, weights.swapaxes(1, 2), out=shares)
        for tap, share in zip(taps, shares, strict=True):
            calls.add(np.add, tap, share.reshape(tap.shape), out=tap)
        calls.add(np.copyto, piece.x, piece.inside)


def _surrounded(images: Matrix, window: Window, value: float) -> tuple[Matrix, tuple[slice, ...]]:
    """The images with `value` in the window's padding, and where they lie in that."""
    borders = [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)]
    inside = tuple(
        slice(before, before + side) for (before, _), side in zip(borders, images.shape, strict=True)
    )
    return (np.pad(images, borders, constant_values=value) if np.any(borders) else images), inside


@lower.register
def _pool(pool: Pool, calls: Calls) -> None:
    x, y = _images(calls, pool.x), _images(calls, pool.out)
    for some in _chunks(len(x), x[0].size):
        calls.add(_mean if pool.how == "mean" else _maximum, x[some], pool.window, y[some])


def _mean(x: Matrix, window: Window, out: Matrix) -> None:
    np.einsum("nijrsc->nijc", _windows(_surrounded(x, window, 0)[0], window), out=out)
    out /= window.area


def _maximum(x: Matrix, window: Window, out: Matrix) -> None:
    first, *others = _taps(_surrounded(x, window, -np.inf)[0], window)
    out[...] = first
    for tap in others:
        np.maximum(out, tap, out=out)


@lower.register
def _pool_gradient(operation: PoolGradient, calls: Calls) -> None:
    pool = operation.pool
    x, y, dx, dy = (_images(calls, tensor) for tensor in (pool.x, pool.out, operation.out, operation.dy))
    for some in _chunks(len(x), x[0].size):
        calls.add(dx[some].fill, 0)
        if pool.how == "mean":
            calls.add(_share_evenly, dy[some], dx[some], pool.window)
        else:
            calls.add(_give_to_maximum, x[some], y[some], dy[some], dx[some], pool.window)


def _share_evenly(dy: Matrix, dx: Matrix, window: Window) -> None:
    share, (padded, inside) = dy / window.area, _surrounded(dx, window, 0)
    if window.stride >= max(window.size):  # No overlap, and perhaps a whole image of taps.
        _windows(padded, window)[...] = share[:, :, :, None, None]
    else:
        for tap in _taps(padded, window):
            tap += share
    dx[...] = padded[inside]


def _give_to_maximum(x: Matrix, y: Matrix, dy: Matrix, dx: Matrix, window: Window) -> None:
    padded, inside = _surrounded(dx, window, 0)
    taps, waiting = _taps(padded, window), np.ones(y.shape, bool)
    # Padding of NaN equals no maximum, and padding of 0 is no NaN.
    hits = [
        (tap == y, to) for tap, to in zip(_taps(_surrounded(x, window, np.nan)[0], window), taps, strict=True)
    ]
    if np.isnan(y).any():
        nans = _taps(np.isnan(_surrounded(x, window, 0)[0]), window)
        hits += [(tap.copy(), to) for tap, to in zip(nans[::-1], taps[::-1], strict=True)]
    for hit, to in hits:
        hit &= waiting
        waiting ^= hit
        to += dy * hit
    dx[...] = padded[inside]


@lower.register
def _warp(warp: Warp, calls: Calls) -> None:
    images, out = (calls.arrays[tensor].reshape(-1, *warp.shape) for tensor in (warp.images, warp.out))
    for some in _chunks(len(images), 8 * images[0].size):
        calls.add(_resample, images[some], calls.arrays[warp.maps][some], out[some], warp.nearest)


def _resample(images: Matrix, maps: Matrix, out: Matrix, nearest: bool) -> None:
    count, height, width, channels = images.shape
    down, across = (np.arange(side, dtype=maps.dtype) - (side - 1) / 2 for side in (height, width))

    def source(terms: Matrix, side: int) -> tuple[Matrix, Matrix, Matrix]:
        """Along one axis: the pixels before and after, and how near the second is."""
        a, b, c = terms.T[:, :, None, None]
        place = np.clip(a * down[:, None] + b * across + (c + (side - 1) / 2), 0, side - 1)
        place = np.floor(place + 0.5) if nearest else place
        before = np.floor(place)
        return before.astype(np.intp), np.ceil(place).astype(np.intp), (place - before)[..., None]

    (top, bottom, lower), (left, right, further) = source(maps[:, :3], height), source(maps[:, 3:], width)
    pixels, first_rows = images.reshape(-1, channels), np.arange(count)[:, None, None] * height

    def along(row: Matrix) -> Matrix:
        a, b = (pixels.take((first_rows + row) * width + column, axis=0) for column in (left, right))
        between: Matrix = a + (b - a) * further
        return between

    above = along(top)
    out[...] = above + (along(bottom) - above) * lower
