"""What moves a span along the steps: unfolding and pooling."""

from collections.abc import Iterator

import numpy as np

from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.backends.cpu.operations import lower
from nettrain.backends.cpu.sequences.arrays import lengths_of, shaped
from nettrain.plan.sequences import Fold, PoolSteps, PoolStepsGradient, Reduction, Span, Unfold


def _taps(span: Span, steps: int) -> Iterator[tuple[int, slice, slice]]:
    """Each tap, with the places at which it lies inside the tensor and the steps that it lies on there."""
    for tap in range(span.size):
        offset = tap * span.dilation - span.before
        first = max(-(offset // span.stride), 0)
        end = max(min((steps - 1 - offset) // span.stride + 1, span.places(steps)), first)
        start = first * span.stride + offset
        yield tap, slice(first, end), slice(start, start + (end - first) * span.stride, span.stride)


def _nearest(span: Span, steps: int, lengths: Matrix) -> tuple[Matrix, Matrix]:
    """An index into (batch, steps) for each row, place and tap."""
    under = np.arange(span.places(steps))[:, None] + np.arange(span.size) * span.dilation - span.before
    return np.arange(len(lengths))[:, None, None], np.clip(under, 0, lengths[:, None] - 1)


def _by_tap(unfolded: Matrix, span: Span) -> Matrix:
    return unfolded.reshape(*unfolded.shape[:2], span.size, -1)


def _gather(x: Matrix, span: Span, out: Matrix) -> None:
    for tap, places, steps in _taps(span, x.shape[1]):
        out[:, : places.start, tap] = out[:, places.stop :, tap] = 0
        out[:, places, tap] = x[:, steps]


def _scatter(dy: Matrix, span: Span, out: Matrix) -> None:
    out[...] = 0
    if dy.shape[1] == 1 and span == Span(out.shape[1]):  # One place over all steps: no need to go tap by tap.
        out[...] = dy[:, 0]
        return
    for tap, places, steps in _taps(span, out.shape[1]):
        out[:, steps] += dy[:, places, tap]


@lower.register
def _unfold(operation: Unfold, calls: Calls) -> None:
    (out, x), span = shaped(calls, operation.out, operation.x), operation.span
    out, lengths = _by_tap(out, span), lengths_of(calls, operation.lengths, operation.x)
    if operation.repeats:
        calls.add(lambda: np.copyto(out, x[_nearest(span, x.shape[1], lengths)]))
    else:
        calls.add(_gather, x, span, out)


@lower.register
def _fold(operation: Fold, calls: Calls) -> None:
    (out, dy), span = shaped(calls, operation.out, operation.dy), operation.span
    dy, lengths = _by_tap(dy, span), lengths_of(calls, operation.lengths, operation.out)
    if operation.repeats:
        calls.add(out.fill, 0)
        calls.add(lambda: np.add.at(out, _nearest(span, out.shape[1], lengths), dy))
    else:
        calls.add(_scatter, dy, span, out)


def _windows(x: Matrix, span: Span) -> Matrix:
    """(batch, places, taps, channels)"""
    if span.size == x.shape[1]:
        return x[:, None]
    _gather(x, span, windows := np.empty((len(x), span.places(x.shape[1]), span.size, x.shape[2]), x.dtype))
    return windows


def _shares(how: Reduction, span: Span, x: Matrix, lengths: Matrix) -> Matrix:
    """(batch, places, taps, 1): how much each tap counts. For a maximum, whether it does."""
    under = np.arange(span.places(x.shape[1]))[:, None] * span.stride + np.arange(span.size)
    real = under < lengths[:, None]
    counts = real.sum(2, keepdims=True)
    if how == "mean":
        real = real / np.maximum(counts, 1)
    elif how == "last":
        real = np.arange(span.size) == counts - 1
    return np.asarray(real[..., None], x.dtype)


@lower.register
def _pool(pool: PoolSteps, calls: Calls) -> None:
    (out, x), lengths = shaped(calls, pool.out, pool.x), lengths_of(calls, pool.lengths, pool.x)
    span, out = pool.span or Span(x.shape[1]), out.reshape(len(x), -1, 1, x.shape[2])

    def run() -> None:
        windows, shares = _windows(x, span), _shares(pool.how, span, x, lengths)
        if pool.how == "max":
            largest = windows.max(2, keepdims=True, where=shares > 0, initial=-np.inf)
            out[...] = np.where(shares[:, :, :1], largest, 0)
        else:
            np.matmul(shares.mT, windows, out=out)

    calls.add(run)


@lower.register
def _pool_gradient(pool: PoolStepsGradient, calls: Calls) -> None:
    (out, x), lengths = shaped(calls, pool.out, pool.x), lengths_of(calls, pool.lengths, pool.x)
    y, dy = (each.reshape(len(x), -1, 1, x.shape[2]) for each in shaped(calls, pool.y, pool.dy))
    span = pool.span or Span(x.shape[1])

    def run() -> None:
        shares = _shares(pool.how, span, x, lengths)
        if pool.how == "max":
            first = (_windows(x, span) == y).argmax(2, keepdims=True)
            shares = shares * (np.arange(span.size)[:, None] == first)
        _scatter(shares * dy, span, out)

    calls.add(run)
