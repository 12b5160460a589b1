"""Convolutions with few channels and few filters: the routines of narrow_convolution.cuh."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from nettrain.backends.cuda.codegen.groups import power_of_two
from nettrain.backends.cuda.layout import ALIGNMENT, pitch, round_up, shared_pitch
from nettrain.backends.cuda.ready import Ready, blocks_for, call, template
from nettrain.backends.cuda.tasks import WARPS
from nettrain.plan import Shape, Tensor
from nettrain.plan.images import Pair

HEADERS = ("windows.cuh", "fragments.cuh", "narrow_convolution.cuh")
NARROWER_SIDE, WIDER_SIDE = 32, 64  # channels or filters, at most. The libraries do well beyond that.
LEAST_PLACES = 4096  # With fewer, a product that does the following work on the way is quicker.
MOST_PIECES = 32  # of a patch, for a block of the weight's gradient
LOT_BYTES = 44 << 10  # Two lots fit any card that has bf16.
MOST_SPLITS, LEAST_LOTS = 256, 4  # Constants, since they decide the order of sums.


@dataclass(frozen=True)
class Geometry:
    """As Windows in windows.cuh has it, but for the channels."""

    images: Shape  # how many, their height and their width
    size: Pair
    stride: int
    before: Pair
    places: Pair
    dilation: int = 1

    def reversed(self) -> "Geometry":
        """That of the input's gradient, at a stride of 1."""
        (count, height, width), (rows, columns), (top, left) = self.images, self.size, self.before
        before = rows - 1 - top, (columns - 1) * self.dilation - left
        return Geometry((count, *self.places), self.size, 1, before, (height, width), self.dilation)

    def kind(self, x: Tensor, y: Tensor) -> str:
        sizes = *self.images, x.columns, *self.size, self.stride, *self.before, *self.places, self.dilation
        return template("NarrowConvolution", template("Windows", *sizes), y.columns)

    def pieces(self, x: Tensor) -> int:
        return math.prod(self.size) * pitch(x) // ALIGNMENT


def is_narrow(x: Tensor, y: Tensor) -> bool:
    narrower, wider = sorted((x.columns, y.columns))
    suits = x.dtype == y.dtype == "bf16" and y.rows >= LEAST_PLACES
    return suits and narrower <= NARROWER_SIDE and wider <= WIDER_SIDE


def convolve(
    geometry: Geometry, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None, back: bool = False
) -> Iterator[Ready]:
    kind, filters = geometry.kind(x, y), max(power_of_two(y.columns), 16)
    arranged = Tensor((math.ceil(geometry.pieces(x) / 4) * filters, 32), "bf16")
    yield call(
        f"{kind}::{template('arrange', back)}", blocks_for(arranged.size), [arranged], [weight], HEADERS
    )
    yield call(f"{kind}::forward", blocks_for(y.rows), [y], [x, arranged, bias], HEADERS)


def input_gradient(geometry: Geometry, dx: Tensor, dy: Tensor, weight: Tensor) -> Iterator[Ready]:
    return convolve(geometry.reversed(), dx, dy, weight, back=True)


def weight_gradient(geometry: Geometry, out: Tensor, x: Tensor, dy: Tensor) -> Iterator[Ready]:
    kind, parts = geometry.kind(x, dy), math.ceil(geometry.pieces(x) / MOST_PIECES)
    own = round_up(math.ceil(geometry.pieces(x) / parts), 2)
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
