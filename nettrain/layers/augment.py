"""Random changes to the training images, made anew in every step."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from nettrain.layers.base import Fraction
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.plan.images import Warp

FIRST_STREAM = 1 << 20  # The layers' streams of random numbers count from 0.


def _key(help: str, default: float = 0.0) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Augment:
    """Each image draws its own amounts, uniformly within ± these."""

    shift: Annotated[float, Ge(0), Le(1e6)] = _key("Pixels, down and across")
    rotate: Annotated[float, Ge(0), Le(180)] = _key("Degrees about the centre")
    zoom: Fraction = _key("The size is multiplied by 1 ± this")
    brightness: Annotated[float, Ge(0), Le(1)] = _key("The file's pixel values are multiplied by 1 ± this")
    flip: bool = _key("Mirror half of the images, left to right", False)

    def apply(self, plan: Plan, shape: Shape, key: Tensor, images: Array) -> Array:
        """`images` has a flat image in each row, in the file's own units, in which 0 is black."""
        down, across, turn, size, mirror, light = (
            2 * plan.noise((images.rows, 1), key, FIRST_STREAM + stream) - 1 for stream in range(6)
        )
        if self.shift or self.rotate or self.zoom or self.flip:
            angle, shrink = turn * math.radians(self.rotate), 1 / (1 + size * self.zoom)
            cos, sin = np.cos(angle) * shrink, np.sin(angle) * shrink
            side = np.where(mirror < 0, -1, 1) if self.flip else 1
            maps = plan.temporary((images.rows, 6), "float32")
            terms = (cos, sin * side, self._offset(down), -sin, cos * side, self._offset(across))
            for column, term in enumerate(terms):
                plan.assign(maps.part(column, column + 1), term)
            source = plan.compute(images, "float32")
            images = plan.append(Warp(plan.temporary(source.shape, "float32"), shape, source, maps))
        return images * (1 + light * self.brightness) if self.brightness else images

    def _offset(self, draw: Array) -> Array:
        """Whole pixels where nothing else calls for resampling, which blurs what is then scored sharp."""
        if self.rotate or self.zoom or self.shift % 1:
            return draw * self.shift
        return np.minimum(np.floor((draw + 1) * (self.shift + 0.5)) - self.shift, self.shift)
