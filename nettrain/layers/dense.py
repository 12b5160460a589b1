import math
from dataclasses import dataclass

from nettrain.layers.base import Context, Layer, Size, Weight, register
from nettrain.plan import Shape, Tensor


@register("dense", main="size")
@dataclass(frozen=True)
class Dense(Layer):
    """y = x W + b, for each step of a sequence. An image is flattened first, in height, width, channel order.

    W is (inputs, size) and starts Glorot-uniform; b is (size,) and starts at zero.
    """

    size: Size
    bias: bool = True

    def output_shape(self, *inputs: Shape) -> Shape:
        return (inputs[0][0], self.size) if len(inputs[0]) == 2 else (self.size,)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        width = inputs[0][-1] if len(inputs[0]) == 2 else math.prod(inputs[0])
        matrix = Weight((width, self.size), "glorot", decays=True, multiplied=True)
        return {"weight": matrix} | ({"bias": Weight((self.size,), multiplied=True)} if self.bias else {})

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, (x,) = context.plan, context.weights, inputs
        return plan.matmul(
            x if len(x.shape) == 3 else plan.flatten(x), weights["weight"], bias=weights.get("bias")
        )
