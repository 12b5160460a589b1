"""Fixed changes to an image, over which its predictions are averaged."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from nettrain.layers.augment import warped
from nettrain.plan import Array, Plan, Shape


@dataclass(frozen=True)
class View:
    share: float  # in the average
    offset: int = 0  # pixels, down and across
    mirrored: bool = False

    def of(self, plan: Plan, images: Array, shape: Shape) -> Array:
        """`images` has a flat image in each row."""
        if not (self.offset or self.mirrored):
            return images
        terms = np.array([1, 0, self.offset, 0, -1 if self.mirrored else 1, self.offset])
        maps = plan.compute(plan.constant(terms), "float32", (images.rows, 6))
        return warped(plan, images, shape, maps)


@dataclass(frozen=True)
class Views:
    flip: bool = field(default=False, metadata={"help": "Also take each copy mirrored, left to right"})
    shift: Annotated[int, Ge(0), Le(10**6)] = field(
        default=0, metadata={"help": "Also take it moved by so many pixels, up and left, and down and right"}
    )

    def __post_init__(self) -> None:
        if not (self.flip or self.shift):
            raise ValueError(
                "views adds no copy of an image. Give it flip: true, a shift such as 1, or both."
            )

    def each(self) -> list[View]:
        """The first is the image itself. The two shifted copies together count as much as it does."""
        shares = {0: 0.5, self.shift: 0.25, -self.shift: 0.25} if self.shift else {0: 1.0}
        sides = (False, True) if self.flip else (False,)
        return [View(share / len(sides), offset, side) for offset, share in shares.items() for side in sides]
