import math
from dataclasses import dataclass

from nettrain.layers.base import Backward, Context, Layer, Size, Weight, register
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

    def forward(self, context: Context, *inputs: Tensor) -> tuple[Tensor, Backward]:
        plan, weight = context.plan, context.weights["weight"]
        x = plan.flatten(inputs[0])

        def backward(dy: Tensor) -> list[Tensor]:
            dx = plan.reshape(plan.matmul(dy, weight, transpose_b=True), inputs[0].shape)
            context.gradients["weight"] = plan.matmul(x, dy, transpose_a=True)
            if self.bias:
                context.gradients["bias"] = plan.column_sum(dy, plan.dtype)
            return [dx]

        return plan.matmul(x, weight, bias=context.weights.get("bias")), backward
