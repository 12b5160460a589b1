"""Convolutions with few channels and few filters: the routines of narrow_convolution.cuh."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from nettrain.backends.cuda.codegen.groups import power_of_two
from nettrain.backends.cuda.fusion.epilogue_calls import EpilogueCall
from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.layout import ALIGNMENT, pitch, round_up, shared_pitch
from nettrain.backends.cuda.ready import Ready, blocks_for, call, template
from nettrain.backends.cuda.tasks import THREADS, WARPS
from nettrain.plan import Tensor
from nettrain.plan.images import Convolution, Convolve, InputGradient

HEADERS = ("windows.cuh", "fragments.cuh", "patch_readers.cuh", "narrow_convolution.cuh")
NARROWER_SIDE, WIDER_SIDE = 32, 64  # channels or filters, at most. The libraries do well beyond that.
LEAST_PLACES = 4096  # With fewer, a product that does the following work on the way is quicker.
MOST_PIECES = 32  # of a patch, that a block of the weight's gradient writes out
MOST_SQUARES = 8  # of 16 × 16 sums, in a warp's registers
LOT_BYTES = 44 << 10  # Two lots fit any card that has bf16.
MOST_SPLITS, LEAST_LOTS = 256, 4  # Constants, since they decide the order of sums.
STAGED_BYTES = 64 << 10
# The patches must have staged pixels so many times over. Reading in place is harder to beat than writing out.
LEAST_REPEATS, LEAST_GRADIENT_REPEATS = 4, 2.5


class _Reader(NamedTuple):
    """A type of patch_readers.cuh."""

    name: str
    shared_bytes: int


class _Lot(NamedTuple):
    """What a block of the weight's gradient fetches at a time."""

    places: int
    pieces: int  # of each patch
    reader: str
    size: int  # in bytes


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
    """Counts the aligned pieces of a patch. The kernels' time goes with their number."""
    return geometry.taps * pitch(x) // ALIGNMENT


def _kind(geometry: Geometry, x: Tensor, y: Tensor) -> str:
    return template("NarrowConvolution", geometry.windows(x), y.columns)


def _staged(geometry: Geometry, x: Tensor, rows: int, repeats: float) -> _Reader | None:
    """Returns a reader that stages the pixels under `rows` places, if that pays.

    A window of one row reads neighbouring memory as it is.
    """
    windows, (pixels, layout) = geometry.windows(x), min(_layouts(geometry, rows))
    size = 2 * pixels * ALIGNMENT * (pitch(x) // ALIGNMENT | 1)
    pays = geometry.size[0] > 1 and size <= STAGED_BYTES and repeats * pixels <= rows * geometry.taps
    return _Reader(template("Staged", windows, f"{windows}::{layout}", rows, pixels), size) if pays else None


def _layouts(geometry: Geometry, rows: int) -> list[tuple[int, str]]:
    """The layouts of windows.cuh, each after the pixels that it takes for `rows` places."""
    length = geometry.strip(rows)
    return [(geometry.band(rows), "Band"), (geometry.size[0] * length, template("Strips", length))]


def _convolve(
    geometry: Geometry, y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None, back: bool = False
) -> Iterator[Ready]:
    kind, filters = _kind(geometry, x, y), max(power_of_two(y.columns), 16)
    arranged = Tensor((math.ceil(pieces(geometry, x) / 4) * filters, 32), "bf16")
    yield call(
        f"{kind}::{template('arrange', back)}", blocks_for(arranged.size), [arranged], [weight], HEADERS
    )
    in_place = _Reader(template("InPlace", geometry.windows(x), THREADS), 0)
    patches = _staged(geometry, x, THREADS, LEAST_REPEATS) or in_place
    function, blocks = f"{kind}::{template('forward', patches.name)}", blocks_for(y.rows)
    yield Ready(
        y, EpilogueCall(function, blocks, (x, arranged), y, bias, filters // 8, HEADERS, patches.shared_bytes)
    )


def _weight_gradient(geometry: Geometry, out: Tensor, x: Tensor, dy: Tensor) -> Iterator[Ready]:
    kind, lot = _kind(geometry, x, dy), next(lot for lot in _lots(geometry, x, dy) if lot.size <= LOT_BYTES)
    parts = math.ceil(pieces(geometry, x) / lot.pieces)
    splits = max(min(MOST_SPLITS // parts, dy.rows // (lot.places * LEAST_LOTS)), 1)
    subtotals = Tensor((splits * out.rows, out.columns))
    function = template("weight_gradient", lot.reader, lot.pieces, splits)
    yield call(f"{kind}::{function}", parts * splits, [subtotals], [x, dy], HEADERS, 2 * lot.size)
    blocks, function = math.ceil(out.rows * pitch(out) / 32), template("add_subtotals", splits)
    yield call(f"{kind}::{function}", blocks, [out], [subtotals], HEADERS, 4 * 32 * WARPS)


def _lots(geometry: Geometry, x: Tensor, dy: Tensor) -> Iterator[_Lot]:
    """The best come first. Blocks that share the patches each stage all pixels, so fewer are better."""
    largest = max(2 * dy.rows // (MOST_SPLITS * LEAST_LOTS), 64)  # Larger lots would leave too few blocks.
    most_summed = 2 * WARPS * (MOST_SQUARES // math.ceil(dy.columns / 16))
    for rows in (each for each in (256, 128, 64) if each <= largest):
        gradients = 2 * rows * shared_pitch(dy.columns)
        if staged := _staged(geometry, x, rows, LEAST_GRADIENT_REPEATS):
            own = _even_share(pieces(geometry, x), most_summed)
            yield _Lot(rows, own, staged.name, staged.shared_bytes + gradients)
        own = _even_share(pieces(geometry, x), MOST_PIECES)
        name = template("WrittenOut", geometry.windows(x), rows, own)
        yield _Lot(rows, own, name, 2 * rows * shared_pitch(own * ALIGNMENT) + gradients)


def _even_share(count: int, most: int) -> int:
    return round_up(math.ceil(count / math.ceil(count / most)), 2)
