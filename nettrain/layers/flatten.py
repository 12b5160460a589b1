import math
from dataclasses import dataclass

from nettrain.layers.base import Context, Layer, register
from nettrain.plan import Shape, Tensor


@register("flatten")
@dataclass(frozen=True)
class Flatten(Layer):
    """All the numbers as one row: step after step, or pixel after pixel. Sequences must be equally long."""

    ends_sequence = True

    def output_shape(self, *inputs: Shape) -> Shape:
        return (math.prod(inputs[0]),)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        return context.plan.flatten(inputs[0])
