"""The calls for the operations on sequences, whose kernels are in kernels/sequences/."""

import math
from typing import get_args

import numpy as np

from nettrain.backends.compiled.calls import Argument, KernelCall, Table, cut, offsets
from nettrain.backends.compiled.lowering import Context, calls_of
from nettrain.backends.compiled.products import TILE_ROWS, WIDEST_PANEL, Factor, matrix
from nettrain.plan import Tensor
from nettrain.plan.ctc import CtcGradient, CtcLoss
from nettrain.plan.sequences import (
    Attend,
    AttendGradient,
    AttendStep,
    Fold,
    PoolSteps,
    PoolStepsGradient,
    Reduction,
    Rotate,
    Scan,
    ScanGradient,
    Span,
    Unfold,
)

KEPT_PARTS = {"lstm": 5, "gru": 4}  # each as wide as the state
FEWEST_ROWS, MOST_ROWS = 4, 48  # in a unit of a scan
QUERIES = 8 * TILE_ROWS  # at a time


def _call(kernel: str, units: int, arguments: list[Argument]) -> KernelCall:
    return KernelCall(kernel, units, arguments, library="sequences")


def _packed_size(depth: int, columns: int) -> int:
    return (depth + 1) * math.ceil(columns / WIDEST_PANEL) * WIDEST_PANEL


def _packed(weight: Factor) -> tuple[Tensor, KernelCall]:
    depth, columns = len(weight.rows), len(weight.columns)
    panels, (units, each) = Tensor((_packed_size(depth, columns),)), cut(columns, depth, WIDEST_PANEL)
    return panels, _call(
        "pack_weight", units, [panels, weight.tensor, weight.column_stride, weight.rows, depth, columns, each]
    )


def _scanning(
    scan: Scan | ScanGradient, y: Tensor, weight: Factor, depths: Table, own: list[Argument], context: Context
) -> list[KernelCall]:
    (rows, steps, size), (panels, packing) = y.shape, _packed(weight)
    width = KEPT_PARTS[scan.cell] * size
    if any(isinstance(other, ScanGradient) and other.y is y for other in context.operations):
        kept: list[Argument] = [
            context.kept.setdefault(y, Tensor((rows, steps, width))),
            steps * width,
            width,
        ]
    else:
        kept = [Tensor((rows, width)), width, 0]
    turns = math.ceil(rows / (context.threads * MOST_ROWS))
    each = max(math.ceil(rows / (turns * context.threads)), FEWEST_ROWS)
    sizes = [scan.cell == "lstm", scan.reverse, rows, steps, size, each]
    arguments = [y, *kept, panels, len(weight.rows), depths, scan.lengths or 0, *sizes, *own]
    return [
        packing,
        _call("scan" if isinstance(scan, Scan) else "scan_gradient", math.ceil(rows / each), arguments),
    ]


@calls_of.register
def _scan(scan: Scan, context: Context) -> list[KernelCall]:
    depths = offsets((scan.out.columns, 1))
    return _scanning(scan, scan.out, matrix(scan.weight), depths, [scan.inputs, scan.bias or 0], context)


@calls_of.register
def _scan_gradient(scan: ScanGradient, context: Context) -> list[KernelCall]:
    """It reads the gates that the scan has kept."""
    rows, _, size = scan.y.shape
    assert scan.y in context.kept, "a scan's gradient must follow it in the same plan"
    parts = [0, 1, 2, 3] if scan.cell == "lstm" else [0, 1, 3]  # that are the state's
    depths = np.add.outer(np.array(parts) * size, np.arange(size)).ravel()
    own: list[Argument] = [scan.out, Tensor((rows, 2 * size)), scan.dy]
    return _scanning(scan, scan.y, matrix(scan.weight, transposed=True), depths, own, context)


@calls_of.register(Attend)
@calls_of.register(AttendGradient)
def _attend(attend: Attend | AttendGradient, context: Context) -> list[KernelCall]:
    (rows, steps, _), width = attend.qkv.shape, attend.qkv.columns // 3
    size, pitch = width // attend.heads, math.ceil(steps / 16) * 16 + 16
    units = min(rows * attend.heads, context.threads * 4 - 3)
    part = max(_packed_size(size, steps), _packed_size(steps, size), QUERIES * pitch)
    tables = [
        offsets(axis)
        for axis in [(max(steps, size), 1), (steps, 3 * width), (steps, width), (QUERIES, pitch)]
    ]
    backward: list[Argument] = [attend.y, attend.dy] if isinstance(attend, AttendGradient) else []
    tensors: list[Argument] = [attend.out, attend.qkv, *(backward or [0, 0]), attend.lengths or 0]
    sizes = [rows, steps, attend.heads, size, attend.causal, units, QUERIES, pitch]
    arguments = [*tensors, *sizes, *tables, Tensor((units, 6, part)), part]
    return [_call("attend_gradient" if backward else "attend", units, arguments)]


@calls_of.register
def _attend_step(attend: AttendStep, context: Context) -> list[KernelCall]:
    heads, size = attend.out.shape
    sizes = [heads, attend.key_heads, size, attend.window]
    return [_call("attend_step", heads, [attend.out, attend.cache, attend.lengths, *sizes])]


@calls_of.register
def _rotate(rotate: Rotate, context: Context) -> list[KernelCall]:
    rows, steps, columns = rotate.qkv.shape
    units, each = cut(steps, rows * columns)
    sizes = [rotate.sign, rows, steps, rotate.turns.size, columns // 3, each]
    return [_call("rotate", units, [rotate.out, rotate.qkv, rotate.turns, *sizes])]


def _spanning(
    kernel: str, tensors: list[Tensor | None], x: Tensor, span: Span | None, option: int
) -> list[KernelCall]:
    """`tensors` are out, x, y, dy and the lengths. Only the shape of `x` is used."""
    rows, steps, channels = x.shape
    span = span or Span(steps)
    units, each = cut(rows, span.places(steps) * span.size * channels)
    sizes = [
        rows,
        steps,
        channels,
        span.places(steps),
        span.size,
        span.stride,
        span.dilation,
        span.before,
        each,
    ]
    return [_call(kernel, units, [*(tensor or 0 for tensor in tensors), *sizes, option])]


@calls_of.register
def _unfold(unfold: Unfold, context: Context) -> list[KernelCall]:
    return _spanning(
        "unfold", [unfold.out, unfold.x, None, None, unfold.lengths], unfold.x, unfold.span, unfold.repeats
    )


@calls_of.register
def _fold(fold: Fold, context: Context) -> list[KernelCall]:
    return _spanning("fold", [fold.out, None, None, fold.dy, fold.lengths], fold.out, fold.span, fold.repeats)


@calls_of.register
def _pool(pool: PoolSteps, context: Context) -> list[KernelCall]:
    tensors = [pool.out, pool.x, None, None, pool.lengths]
    return _spanning("pool_steps", tensors, pool.x, pool.span, get_args(Reduction).index(pool.how))


@calls_of.register
def _pool_gradient(pool: PoolStepsGradient, context: Context) -> list[KernelCall]:
    tensors = [pool.out, pool.x, pool.y, pool.dy, pool.lengths]
    return _spanning("pool_steps_gradient", tensors, pool.x, pool.span, get_args(Reduction).index(pool.how))


@calls_of.register
def _ctc(ctc: CtcLoss, context: Context) -> list[KernelCall]:
    (rows, steps, columns), dy = ctc.x.shape, ctc.dy if isinstance(ctc, CtcGradient) else None
    scratch = Tensor((rows, 3 * steps + 1, ctc.states + 4))  # as struct lattice lays it out
    arguments: list[Argument] = [
        ctc.out,
        scratch,
        ctc.x,
        ctc.picks,
        dy or 0,
        steps,
        columns,
        ctc.picks.columns,
    ]
    return [_call("ctc_gradient" if dy else "ctc_loss", rows, arguments)]
