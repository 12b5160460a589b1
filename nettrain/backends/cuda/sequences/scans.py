"""LSTM and GRU: the routines of scan.cuh."""

import math
from collections.abc import Iterator, Sequence

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.codegen.printer import STORED_AS
from nettrain.backends.cuda.images.ready import Ready
from nettrain.backends.cuda.layout import byte_count, numpy_type, round_up
from nettrain.backends.cuda.sequences.calling import SPARE_SHARED_BYTES, blocks_for, call, template
from nettrain.plan import Tensor
from nettrain.plan.sequences import GATES, Scan, ScanGradient

HEADERS = ("fragments.cuh", "scan.cuh")
ROWS = 8  # of the batch, for a block
KEPT = 5  # as in scan.cuh


def kept_for_gradient(operation: ScanGradient) -> Tensor:
    return Tensor((operation.y.rows, KEPT * operation.y.columns))


def scan(operation: Scan, kept: Tensor | None, exact: bool, card: Card) -> Iterator[Ready]:
    return _scan(operation, [operation.out, kept], [operation.inputs, operation.bias], exact, card)


def scan_gradient(operation: ScanGradient, kept: Tensor, exact: bool, card: Card) -> Iterator[Ready]:
    return _scan(operation, [operation.out], [kept, operation.dy], exact, card)


def _scan(
    operation: Scan | ScanGradient,
    written: Sequence[Tensor | None],
    read: Sequence[Tensor | None],
    exact: bool,
    card: Card,
) -> Iterator[Ready]:
    """Arranges the weights, and then scans."""
    weight, gates, backward = operation.weight, GATES[operation.cell], isinstance(operation, ScanGradient)
    (batch, steps, _), size, itemsize = operation.inputs.shape, weight.rows, numpy_type(weight).itemsize
    units, blocks = round_up(size, 32), math.ceil(batch / ROWS)
    # A quarter of a warp reads 64 bytes from each of two lines, which this pitch puts into different banks.
    pitch = (units * itemsize | 64) // itemsize
    arranged = Tensor((gates * units, pitch), weight.dtype)
    exchange = Tensor((2 * gates * ROWS, pitch), weight.dtype)
    needs = [0, byte_count(exchange), byte_count(exchange) + byte_count(arranged)]
    in_shared = sum(need <= card.shared_bytes - SPARE_SHARED_BYTES for need in needs[1:])
    scratch = None if in_shared else Tensor((blocks * exchange.rows, pitch), weight.dtype)
    cell, sizes = operation.cell.title(), (batch, steps, size, operation.reverse, units, pitch, in_shared)
    kind = template("Scan", STORED_AS[weight.dtype], exact, cell, *sizes)
    yield call(
        f"{kind}::{template('arrange', backward)}", blocks_for(arranged.size), [arranged], [weight], HEADERS
    )
    function, read = f"{kind}::{'backward' if backward else 'forward'}", [arranged, *read, operation.lengths]
    yield call(function, blocks, [*written, scratch], read, HEADERS, needs[in_shared])
