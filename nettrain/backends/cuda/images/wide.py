"""Convolutions as calls of cuDNN, with the weight reordered for it by the routine of filters.cuh."""

from collections.abc import Iterator
from dataclasses import dataclass

from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.layout import ALIGNMENT, pitch
from nettrain.backends.cuda.ready import Ready, blocks_for, call, eights, template
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Precision, Shape, Tensor
from nettrain.plan.images import Convolution, Convolve, InputGradient, WeightGradient

HEADERS = ("windows.cuh", "filters.cuh")


@dataclass(frozen=True, eq=False)
class CudnnCall(Task):
    kind: type[Convolution]
    geometry: Geometry
    sides: tuple[Tensor, Tensor, Tensor]  # as a Convolution's, but the weight has its filters first
    precision: Precision

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.sides

    @property
    def out(self) -> Tensor:
        return self.sides[[InputGradient, WeightGradient, Convolve].index(self.kind)]

    @property
    def writes(self) -> set[Tensor]:
        return {self.out}

    @property
    def shapes(self) -> list[Shape]:
        """The shapes of the input, the weight and the output, each as images."""
        (x, weight, y), geometry = self.sides, self.geometry
        return [
            (*geometry.images, pitch(x)),
            (*weight.shape[:3], pitch(x)),
            (geometry.images[0], *geometry.places, pitch(y)),
        ]


class ByCudnn:
    def __init__(self, precision: Precision) -> None:
        self._precision = precision
        self._reordered: dict[Tensor, Tensor] = {}  # The backward pass uses them too.

    def operations(
        self, kind: type[Convolution], geometry: Geometry, x: Tensor, weight: Tensor, y: Tensor
    ) -> Iterator[Ready]:
        theirs = Tensor((pitch(weight), *geometry.size, x.columns), weight.dtype)

        def reorder(to: Tensor, source: Tensor) -> Ready:
            function = template("reorder", geometry.windows(x), weight.columns, to is theirs)
            return call(function, blocks_for(eights(theirs) // ALIGNMENT), [to], [source], HEADERS)

        if kind is not WeightGradient and self._reordered.setdefault(weight, theirs) is theirs:
            yield reorder(theirs, weight)
        task = CudnnCall(kind, geometry, (x, self._reordered.get(weight, theirs), y), self._precision)
        yield Ready(task.out, task)
        if kind is WeightGradient:
            yield reorder(weight, theirs)
