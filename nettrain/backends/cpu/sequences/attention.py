"""Attention and rotary positions. The steps × steps matrix is made a few rows at a time."""

import math
from collections.abc import Iterator

import numpy as np

from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.backends.cpu.operations import lower
from nettrain.backends.cpu.sequences.arrays import lengths_of, shaped
from nettrain.plan import Tensor
from nettrain.plan.sequences import Attend, AttendGradient, AttendStep, Rotate

CHUNK = 1 << 18  # scores at a time
MOST_QUERIES = 64  # at a time. Under a causal mask, the keys after the last of them are then passed over.

Some = tuple[slice, slice, slice]  # of (batch, heads, steps)


def _by_head(calls: Calls, tensor: Tensor, heads: int, parts: int = 1) -> list[Matrix]:
    """Each part as a view of (batch, heads, steps, size)."""
    return list(calls.arrays[tensor].reshape(*tensor.shape[:2], parts, heads, -1).transpose(2, 0, 3, 1, 4))


def _chunks(q: Matrix, k: Matrix, lengths: Matrix, causal: bool) -> Iterator[tuple[Some, Some, Matrix]]:
    """Some queries, the keys that they may see, and the softmax between them."""
    batch, heads, steps, size = q.shape
    queries = min(max(CHUNK // (heads * steps), 1), steps, MOST_QUERIES if causal else steps)
    rows = max(CHUNK // (heads * steps * queries), 1)
    for some in (slice(first, first + rows) for first in range(0, batch, rows)):
        ends = lengths[some, :, None, None]
        longest = int(ends.max())
        for first in range(0, longest, queries):
            asking = np.arange(first, min(first + queries, longest))[:, None]
            seen = np.arange(asking[-1, 0] + 1 if causal else longest)
            own = some, slice(None), slice(first, first + len(asking))
            others = some, slice(None), slice(len(seen))
            scores = (q[own] / math.sqrt(size)) @ k[others].mT
            hidden = (seen >= ends) | (seen > asking) if causal else seen >= ends
            if hidden.any():
                scores += np.where(hidden, -np.inf, 0).astype(scores.dtype)
            scores -= scores.max(-1, keepdims=True)
            np.exp(scores, out=scores)
            scores *= (asking < ends) / scores.sum(-1, keepdims=True)
            yield own, others, scores


@lower.register
def _attend(attend: Attend, calls: Calls) -> None:
    (q, k, v), (out,) = (
        _by_head(calls, attend.qkv, attend.heads, 3),
        _by_head(calls, attend.out, attend.heads),
    )
    lengths = lengths_of(calls, attend.lengths, attend.qkv)

    def run() -> None:
        out[...] = 0
        for own, others, shares in _chunks(q, k, lengths, attend.causal):
            out[own] = shares @ v[others]

    calls.add(run)


@lower.register
def _attend_gradient(attend: AttendGradient, calls: Calls) -> None:
    (q, k, v), (dq, dk, dv) = (_by_head(calls, each, attend.heads, 3) for each in (attend.qkv, attend.out))
    (y,), (dy,) = (_by_head(calls, each, attend.heads) for each in (attend.y, attend.dy))
    lengths, scale = lengths_of(calls, attend.lengths, attend.qkv), 1 / math.sqrt(q.shape[-1])

    def run() -> None:
        for own, others, shares in _chunks(q, k, lengths, attend.causal):
            dv[others] += shares.mT @ dy[own]
            scaled = dy[own] * scale
            dscores = scaled @ v[others].mT
            dscores -= (scaled * y[own]).sum(-1, keepdims=True)
            dscores *= shares
            dq[own] = dscores @ k[others]
            dk[others] += dscores.mT @ q[own]

    calls.add(calls.arrays[attend.out].fill, 0)
    calls.add(run)


@lower.register
def _attend_step(attend: AttendStep, calls: Calls) -> None:
    (heads, size), cache, length = attend.out.shape, calls.arrays[attend.cache], calls.arrays[attend.lengths]
    q, out = (each.reshape(attend.key_heads, -1, size) for each in (cache[:heads], calls.arrays[attend.out]))
    stored = cache[heads:].reshape(2, attend.key_heads, attend.window, size)

    def run() -> None:
        k, v = stored[:, :, : length.item()]
        scores = (q / math.sqrt(size)) @ k.mT
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        out[...] = shares @ v / shares.sum(-1, keepdims=True)

    calls.add(run)


@lower.register
def _rotate(rotate: Rotate, calls: Calls) -> None:
    (batch, steps, _), (turns,) = rotate.qkv.shape, shaped(calls, rotate.turns)
    x, out = (
        calls.arrays[each].reshape(batch, steps, 3, -1, 2, len(turns)) for each in (rotate.qkv, rotate.out)
    )

    def run() -> None:
        angles = np.arange(steps)[:, None, None, None] * turns * np.float64(2 * math.pi * rotate.sign)
        cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
        first, second = x[:, :, :2, :, 0], x[:, :, :2, :, 1]
        out[:, :, :2, :, 0] = first * cos - second * sin
        out[:, :, :2, :, 1] = second * cos + first * sin
        out[:, :, 2] = x[:, :, 2]

    calls.add(run)
