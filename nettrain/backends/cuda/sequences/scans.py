"""LSTM and GRU: the routines of scan.cuh."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nettrain.backends.cuda.card import PORTABLE_CLUSTER, Card
from nettrain.backends.cuda.codegen.printer import STORED_AS
from nettrain.backends.cuda.layout import numpy_type, round_up
from nettrain.backends.cuda.ready import Ready, blocks_for, call, template
from nettrain.backends.cuda.tasks import WARPS
from nettrain.plan import Tensor
from nettrain.plan.sequences import GATES, Scan, ScanGradient

HEADERS = ("fragments.cuh", "cells.cuh", "scan.cuh")
KEPT = 5  # as in cells.cuh
HELD_BYTES = 16 << 10  # of weights in a warp's registers: half of what it may have


@dataclass(frozen=True)
class _Layout:
    """How a scan is spread over the card, as scan.cuh describes it."""

    rows: int
    units: int
    pitch: int
    parts: int
    held: int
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
    layout, number = _layout(batch, size, gates, itemsize, exact, card), STORED_AS[weight.dtype]
    clusters, lines = math.ceil(batch / layout.rows), 2 * gates * layout.rows
    arranged = Tensor((gates * layout.units, layout.pitch), weight.dtype)
    scratch = None if layout.exchange_fits else Tensor((clusters * lines, layout.pitch), weight.dtype)
    sizes = batch, steps, size, operation.reverse, layout.rows, layout.units, layout.pitch, layout.parts
    cell = template(operation.cell.title(), number)
    kind = template("Scan", number, exact, cell, *sizes, layout.held, layout.resident)
    yield call(
        f"{kind}::{template('arrange', backward)}", blocks_for(arranged.size), [arranged], [weight], HEADERS
    )
    function, read = f"{kind}::{'backward' if backward else 'forward'}", [arranged, *read, operation.lengths]
    blocks = clusters * layout.parts
    yield call(function, blocks, [*written, scratch], read, HEADERS, layout.shared_bytes, layout.parts)


def _layout(batch: int, size: int, gates: int, itemsize: int, exact: bool, card: Card) -> _Layout:
    """Takes as few blocks as hold all the weights between them, or else as many as can work together."""
    most = min(card.cluster_blocks, PORTABLE_CLUSTER) if card.has_clusters else 1
    for parts in (each for each in (1, 2, 4, 8) if each <= most):
        # Fewer rows make a step shorter. Half of the card is left for another direction or member.
        rows = next((each for each in (2, 4) if 2 * batch * parts <= each * card.multiprocessors), 8)
        units = round_up(size, max(32, 16 * parts))
        one_tile_a_warp = units // parts <= 16 * WARPS
        held = min(HELD_BYTES // (16 * units * itemsize), gates) if one_tile_a_warp and not exact else 0
        line = units * itemsize | 64  # A quarter of a warp reads 64 bytes of two lines, from different banks.
        gate, exchange = units // parts * line, 2 * gates * rows * line
        exchange *= parts == 1 and exchange <= card.shared_bytes
        resident = min((card.shared_bytes - exchange) // gate, gates - held)
        if held + resident == gates:
            break
    shared_bytes = exchange + resident * gate
    return _Layout(rows, units, line // itemsize, parts, held, resident, exchange > 0, shared_bytes)
