"""Attention: the routines of attention.cuh, with tiles that fit the card's shared memory."""

import math
from collections.abc import Iterator, Sequence

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.codegen.printer import STORED_AS
from nettrain.backends.cuda.layout import numpy_type, round_up, shared_pitch
from nettrain.backends.cuda.ready import Ready, call, template
from nettrain.errors import ConfigError
from nettrain.plan import Tensor
from nettrain.plan.sequences import Attend, AttendGradient

HEADERS = ("fragments.cuh", "attention.cuh")
# The steps that a block owns, and those that it meets at a time. Going back, twice the scores need registers.
FORWARD_TILES = ((128, 64), (128, 32), (64, 32), (32, 16), (16, 16))
BACKWARD_TILES = FORWARD_TILES[1:]
NARROW_HEAD = 32  # channels, whose sums leave enough registers for the forward tiles going back too
LEAN_TILES = (128, 16)  # Where none of those fits. In float32, a head of 256 channels then takes 46 KB.


def attend(operation: Attend, log_totals: Tensor, exact: bool, card: Card) -> Ready:
    return _call("forward", operation, [operation.out, log_totals], [operation.qkv], exact, card)


def attend_gradient(
    operation: AttendGradient, log_totals: Tensor, exact: bool, card: Card
) -> Iterator[Ready]:
    out, qkv, y, dy, means = operation.out, operation.qkv, operation.y, operation.dy, Tensor(log_totals.shape)
    yield _call("backward_queries", operation, [out, means], [qkv, log_totals, y, dy], exact, card)
    yield _call("backward_keys", operation, [out], [means, qkv, log_totals, dy], exact, card)


def _call(
    name: str,
    operation: Attend | AttendGradient,
    written: Sequence[Tensor],
    read: Sequence[Tensor],
    exact: bool,
    card: Card,
) -> Ready:
    qkv, heads, backward = operation.qkv, operation.heads, isinstance(operation, AttendGradient)
    (batch, steps, columns), itemsize = qkv.shape, numpy_type(qkv).itemsize
    size = columns // 3 // heads
    is_cramped = backward and (size > NARROW_HEAD or qkv.dtype != "bf16")
    layouts = [(most, False) for most in (BACKWARD_TILES if is_cramped else FORWARD_TILES)]
    for most, lean in layouts + ([(LEAN_TILES, True)] if qkv.dtype != "bf16" else []):
        own, tile = (min(each, round_up(steps, 16)) for each in most)
        shares = own * shared_pitch(tile) * (qkv.dtype != "bf16")
        lines = 2 * tile if lean else 4 * tile + (1 + backward) * own
        numbers = shares + lines * shared_pitch(size)
        if (shared_bytes := numbers * itemsize + 16 * tile) <= card.shared_bytes:
            sizes = batch, steps, heads, size
            kind = template(
                "Attention", STORED_AS[qkv.dtype], exact, *sizes, operation.causal, own, tile, lean
            )
            blocks = batch * heads * math.ceil(steps / own)
            return call(f"{kind}::{name}", blocks, written, [*read, operation.lengths], HEADERS, shared_bytes)
    raise ConfigError(
        f"An attention head of {size} numbers does not fit this GPU's shared memory. Give it more heads."
    )
