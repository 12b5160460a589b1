"""Two of an optimiser's moments in 16 bits, rounded stochastically. This is the format's definition.

    bit 15      the sign of `ratio`
    bits 14-9   its size, up to MOST_RATIO: 3 bits of exponent and 3 of fraction
    bits 8-0    `square`, up to about 2.5e14: 7 bits of exponent and 2 of fraction

Each is cut from the float32 of the number plus an offset, so that zeros are all zero bits and the steps near
zero are even. Anything larger is kept as the largest, and so is NaN. Checkpoints hold these bits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.plan.expressions import Array, call
from nettrain.plan.random import Words

GOLDEN = 0x9E3779B9  # 2 ** 32 over the golden ratio, whose multiples spread evenly
MOST_RATIO = 239


def pack(ratio: Array, square: Array, noise: Array, place: Array) -> Array:
    """Packs a ratio and a square for a uint16 tensor.

    Over `noise` in [0, 1), the mean of what is unpacked is what was packed.

    Numbers with different whole `place`s can share one draw of noise, and still round differently.
    """
    return call("pack", ratio, square, noise, place)


def unpack(packed: Array) -> tuple[Array, Array]:
    return call("unpack_ratio", packed), call("unpack_square", packed)


@dataclass(frozen=True)
class _Field:
    offset: np.float32
    dropped: int  # of float32's bits
    largest_code: int

    def encode(self, size: NDArray[Any], dither: Words) -> Words:
        bits = (np.abs(size, dtype=np.float32) + self.offset).view(np.uint32) - self.offset.view(np.uint32)
        codes: Words = np.minimum((bits + dither) >> self.dropped, self.largest_code)
        return codes

    def decode(self, codes: NDArray[Any]) -> NDArray[Any]:
        bits = (codes & self.largest_code).astype(np.uint32) << self.dropped
        sizes: NDArray[Any] = (bits + self.offset.view(np.uint32)).view(np.float32) - self.offset
        return sizes


RATIO, SQUARE = _Field(np.float32(1), 20, 63), _Field(np.float32(2**-80), 21, 511)


def _pack(ratio: NDArray[Any], square: NDArray[Any], noise: NDArray[Any], place: NDArray[Any]) -> Words:
    dither = (noise * 2**32).astype(np.uint32) + place.astype(np.uint32) * np.uint32(GOLDEN)
    sign = np.signbit(ratio).astype(np.uint32)
    packed: Words = (
        sign << 15 | RATIO.encode(ratio, dither & 0xFFFFF) << 9 | SQUARE.encode(square, dither >> 11)
    )
    return packed


IN_NUMPY: dict[str, Any] = {
    "pack": _pack,
    "unpack_ratio": lambda packed: np.copysign(RATIO.decode(packed >> 9), packed.view(np.int16)),
    "unpack_square": SQUARE.decode,
}
