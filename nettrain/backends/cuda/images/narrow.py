"""Convolutions with few channels and few filters: the routines of narrow_convolution.cuh."""

import math
from collections.abc import Iterator

from nettrain.backends.cuda.codegen.groups import power_of_two
from nettrain.backends.cuda.fusion.epilogue_calls import EpilogueCall
from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.layout import ALIGNMENT, pitch, round_up, shared_pitch
from nettrain.backends.cuda.ready import Ready, blocks_for, call, template
from nettrain.backends.cuda.tasks import WARPS
from nettrain.plan import Tensor
from nettrain.plan.images import Convolution, Convolve, InputGradient

HEADERS = ("windows.cuh", "fragments.cuh", "narrow_convolution.cuh")
NARROWER_SIDE, WIDER_SIDE = 32, 64  # channels or filters, at most. The libraries do well beyond that.
LEAST_PLACES = 4096  # With fewer, a product that does the following work on the way is quicker.
MOST_PIECES = 32  # of a patch, for a block of the weight's gradient
LOT_BYTES = 44 << 10  # Two lots fit any card that has bf16.
MOST_SPLITS, LEAST_LOTS = 256, 4  # Constants, since they decide the order of sums.


def suits(kind: type[Convolution], geometry: Geometry, x: Tensor, y: Tensor) -> bool:
    narrower, wider = sorted((x.columns, y.columns))
    possible = x.dtype == y.dtype == "bf16" and (kind is not InputGradient or geometry.stride == (1, 1))
    return possible and y.rows >= LEAST_PLACES and narrower <= NARROWER_SIDE and wider <= WIDER_SIDE


def operations(
    kind: type[Convolution],
    geometry: Geometry,
    x: Tensor,
    weight: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
) -> Iterator[Ready]:
    if kind is Convolve:
        return _convolve(geometry, y, x, weight, bias)
    if kind is InputGradient:
        return _convolve(geometry.reversed(), x, y, weight, back=True)
    return _weight_gradient(geometry, weight, x, y)


def pieces(geometry: Geometry, x: Tensor) -> int:
    """Of a patch. The kernels' time goes with their number."""
    return geometry.taps * pitch(x) // ALIGNMENT


def _kind(geometry: Geometry, x: Tensor, y: Tensor) -> str:
    return template("NarrowConvolution", geometry.windows(x), y.columns)


def _convolve(
    geometry: Geometry, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None, back: bool = False
) -> Iterator[Ready]:
    kind, filters = _kind(geometry, x, y), max(power_of_two(y.columns), 16)
    arranged = Tensor((math.ceil(pieces(geometry, x) / 4) * filters, 32), "bf16")
    yield call(
        f"{kind}::{template('arrange', back)}", blocks_for(arranged.size), [arranged], [weight], HEADERS
    )
    yield Ready(
        y, EpilogueCall(f"{kind}::forward", blocks_for(y.rows), (x, arranged), y, bias, filters // 8, HEADERS)
    )


def _weight_gradient(geometry: Geometry, out: Tensor, x: Tensor, dy: Tensor) -> Iterator[Ready]:
    kind, parts = _kind(geometry, x, dy), math.ceil(pieces(geometry, x) / MOST_PIECES)
    own = round_up(math.ceil(pieces(geometry, x) / parts), 2)
    row_bytes = 2 * (shared_pitch(own * ALIGNMENT) + shared_pitch(dy.columns))
    rows = next(each for each in (256, 128, 64) if each * row_bytes <= LOT_BYTES)
    splits = max(min(MOST_SPLITS // parts, dy.rows // (rows * LEAST_LOTS)), 1)
    subtotals, function = (
        Tensor((splits * out.rows, out.columns)),
        template("weight_gradient", own, rows, splits),
    )
    yield call(f"{kind}::{function}", parts * splits, [subtotals], [x, dy], HEADERS, 2 * rows * row_bytes)
    blocks, function = math.ceil(out.rows * pitch(out) / 32), template("add_subtotals", splits)
    yield call(f"{kind}::{function}", blocks, [out], [subtotals], HEADERS, 4 * 32 * WARPS)
