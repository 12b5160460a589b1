import math
from dataclasses import dataclass
from typing import Literal

from nettrain.layers.base import Context, Layer, ShapeError, register
from nettrain.layers.elementwise import FUNCTIONS
from nettrain.plan import Shape, Tensor


@register("glu")
@dataclass(frozen=True)
class GLU(Layer):
    """Gated linear unit: y = a × gate(b), where a is the first half along `axis` and b the second."""

    axis: int = -1
    gate: Literal["sigmoid", "silu", "gelu"] = "sigmoid"

    keeps_padding = True

    def output_shape(self, *inputs: Shape) -> Shape:
        shape = list(inputs[0])
        if not -len(shape) <= self.axis < len(shape):
            raise ShapeError(f"an input with an axis {self.axis}", "Axes count from 0, without the batch.")
        if len(shape) == 2 and self.axis % 2 == 0:
            raise ShapeError("to work along a sequence's channels", "Leave out axis.")
        size = shape[self.axis]
        if size % 2:
            need = "an even input width" if len(shape) == 1 else f"an even size along axis {self.axis}"
            raise ShapeError(
                need, f"Give it an even size: {size + 1} would give glu {(size + 1) // 2} outputs."
            )
        shape[self.axis] //= 2
        return tuple(shape)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, shape = context.plan, inputs[0].shape
        # With the later axes folded into this one, the two halves are ranges of columns.
        axis = 1 + self.axis % (len(shape) - 1)
        x = plan.reshape(inputs[0], (*shape[:axis], math.prod(shape[axis:])))
        half = x.columns // 2
        y = plan.compute(x.part(0, half) * FUNCTIONS[self.gate](x.part(half, 2 * half)))
        return plan.reshape(y, (shape[0], *self.output_shape(shape[1:])))
