"""Fits the axes of an array's rows to an image's height, width and channels."""

import math
from itertools import accumulate
from operator import mul

from nettrain.errors import DataError
from nettrain.notes import note

Shape = tuple[int, ...]

_MOST_CHANNELS = 4


def own_shape(name: str, row: Shape) -> tuple[Shape, bool]:
    """The shape that training rows suggest by themselves, and whether their channels come first."""
    if (
        len(row) == 3
        and min(row[1:]) > _MOST_CHANNELS
        and (row[0] <= _MOST_CHANNELS or row[0] < row[1] == row[2])
    ):
        shape = (*row[1:], row[0])
        note(
            f"{name}: rows of {_spelt(row)} values are taken to have their channels first, and are read as "
            f"images of {_spelt(shape)}. If the channels are last, set `data.shape: {list(row)}`."
        )
        return shape, True
    if len(row) == 3 and row[2] > _MOST_CHANNELS:
        note(
            f"{name}: rows of {_spelt(row)} values are read as images with {row[2]} channels. If the "
            f"channels are first, set `data.shape: {[*row[1:], row[0]]}`."
        )
    return plain_shape(row), False


def plain_shape(row: Shape) -> Shape:
    return (*row, 1) if len(row) == 2 else row if len(row) == 3 else (math.prod(row),)


def arrangement(row: Shape, image: Shape) -> bool | None:
    """Whether rows hold such images with their channels first, or None if they hold no such images."""
    if _same_order(row, image):
        return False
    return True if _same_order(row, (image[2], *image[:2])) else None


def misfit(name: str, row: Shape, image: Shape) -> DataError:
    return DataError(
        f"{name} has rows of {_spelt(row)} values, and reading them as `data.shape: {list(image)}` would "
        "scramble the pixels. Give the array's own height, width and channels, in that order."
    )


def _same_order(one: Shape, other: Shape) -> bool:
    """Whether one only joins neighbouring axes of the other, as 256 × 3 does those of 16 × 16 × 3."""
    first, second = (set(accumulate(shape, mul, initial=1)) for shape in (one, other))
    return max(first) == max(second) and (first <= second or second <= first)


def _spelt(shape: Shape) -> str:
    return " × ".join(map(str, shape))
