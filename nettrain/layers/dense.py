import math
from dataclasses import dataclass

from nettrain.layers.base import Context, Layer, Size, Weight, register
from nettrain.plan import Shape, Tensor


@register("dense", main="size")
@dataclass(frozen=True)
class Dense(Layer):
    """y = x W + b. An image is flattened first, in height, width, channel order.

    W is (inputs, size) and starts Glorot-uniform; b is (size,) and starts at zero.
    """

    size: Size
    bias: bool = True

    def output_shape(self, *inputs: Shape) -> Shape:
        return (self.size,)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        matrix = Weight((math.prod(inputs[0]), self.size), "glorot", decays=True, multiplied=True)
        return {"weight": matrix} | ({"bias": Weight((self.size,), multiplied=True)} if self.bias else {})

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights = context.plan, context.weights
        return plan.matmul(plan.flatten(inputs[0]), weights["weight"], bias=weights.get("bias"))
