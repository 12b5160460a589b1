"""A row of numbers for each place of a window, and its gradient: the routines of patches.cuh."""

from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.layout import ALIGNMENT, pitch
from nettrain.backends.cuda.ready import Ready, by_eights, template
from nettrain.plan import Shape, Tensor
from nettrain.plan.operations import Operation, Reshape

HEADERS = ("windows.cuh", "patches.cuh")


class Patches:
    """Writes each out once, since the backward pass uses them too."""

    def __init__(self, operations: list[Operation]) -> None:
        self._made: dict[tuple[Tensor, Geometry], Tensor] = {}
        # A batch arrives as flat rows. Reading those spares the pass that would pad each pixel.
        reshapes = (op for op in operations if isinstance(op, Reshape) and op.source.life == "temporary")
        self._flat = {op.out: op.source for op in reshapes if op.source.columns % ALIGNMENT == 0}

    def of(self, x: Tensor, geometry: Geometry, shape: Shape) -> tuple[Tensor, list[Operation]]:
        """The patches, and what must still be done to have them."""
        if made := self._made.get((x, geometry)):
            return made, []
        patches = self._made[x, geometry] = Tensor(shape, x.dtype)
        function = template("unfold", geometry.windows(x), x.columns if x in self._flat else pitch(x))
        return patches, [by_eights(function, patches, [self._flat.get(x, x)], HEADERS)]


def fold(geometry: Geometry, dx: Tensor, dpatches: Tensor) -> Ready:
    return by_eights(template("fold", geometry.windows(dx)), dx, [dpatches], HEADERS)
