"""LSTM and GRU: the routines of scan.cuh."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nettrain.backends.cuda.card import PORTABLE_CLUSTER, Card
from nettrain.backends.cuda.codegen.printer import STORED_AS
from nettrain.backends.cuda.images.ready import Ready
from nettrain.backends.cuda.layout import numpy_type, round_up
from nettrain.backends.cuda.sequences.calling import blocks_for, call, template
from nettrain.plan import Tensor
from nettrain.plan.sequences import GATES, Scan, ScanGradient

HEADERS = ("fragments.cuh", "scan.cuh")
ROWS = 8  # of the batch, for a block
KEPT = 5  # as in scan.cuh


@dataclass(frozen=True)
class _Layout:
    """As scan.cuh describes it."""

    units: int
    pitch: int
    parts: int
    resident: int
    exchange_fits: bool
    shared_bytes: int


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
    layout, clusters = _layout(size, gates, itemsize, card), math.ceil(batch / ROWS)
    arranged = Tensor((gates * layout.units, layout.pitch), weight.dtype)
    scratch = (
        None if layout.exchange_fits else Tensor((clusters * 2 * gates * ROWS, layout.pitch), weight.dtype)
    )
    sizes = batch, steps, size, operation.reverse, layout.units, layout.pitch, layout.parts, layout.resident
    kind = template("Scan", STORED_AS[weight.dtype], exact, operation.cell.title(), *sizes)
    yield call(
        f"{kind}::{template('arrange', backward)}", blocks_for(arranged.size), [arranged], [weight], HEADERS
    )
    function, read = f"{kind}::{'backward' if backward else 'forward'}", [arranged, *read, operation.lengths]
    blocks = clusters * layout.parts
    yield call(function, blocks, [*written, scratch], read, HEADERS, layout.shared_bytes, layout.parts)


def _layout(size: int, gates: int, itemsize: int, card: Card) -> _Layout:
    """With as few blocks as hold all the weights between them, or else as many as can work together."""
    most = min(card.cluster_blocks, PORTABLE_CLUSTER) if card.has_clusters else 1
    for parts in (each for each in (1, 2, 4, 8) if each <= most):
        units = round_up(size, max(32, 16 * parts))
        line = units * itemsize | 64  # A quarter of a warp reads 64 bytes of two lines, from different banks.
        gate, exchange = units // parts * line, 2 * gates * ROWS * line
        exchange *= parts == 1 and exchange <= card.shared_bytes
        resident = min((card.shared_bytes - exchange) // gate, gates)
        if resident == gates:
            break
    return _Layout(units, line // itemsize, parts, resident, exchange > 0, exchange + resident * gate)
