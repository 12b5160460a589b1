import math
from dataclasses import dataclass
from typing import Literal

from nettrain.layers.base import Context, Layer, ShapeError, Size, Weight, register
from nettrain.plan import Shape, Tensor
from nettrain.plan.images import Convolve, Window, by_patches


def require_image(shape: Shape) -> None:
    if len(shape) != 3:
        raise ShapeError(
            "an image",
            "Put it before any dense or global_pool entry. "
            "To read a table's rows as images, set data.shape: [height, width, channels].",
        )


@register("conv", main="filters")
@dataclass(frozen=True)
class Conv(Layer):
    """y[i, j] = Σ x[i × stride + r, j × stride + s] W[r, s] + b, over the places r, s of a square kernel.

    `same` surrounds x with zeros so that a side of n gives ceil(n / stride), any odd one going last.
    W is (kernel, kernel, inputs, filters) and starts Glorot-uniform; b is (filters,) and starts at zero.
    """

    filters: Size
    kernel: Size = 3
    stride: Size = 1
    padding: Literal["same", "valid"] = "same"
    bias: bool = True

    def window(self, image: Shape) -> Window:
        # Any longer stride also gives one output, and may not fit a kernel's integers.
        size, stride = (self.kernel, self.kernel), min(self.stride, max(image[:2]))
        if self.padding == "valid":
            return Window(size, stride)
        rows, columns = (max(self.kernel - 1 - (side - 1) % stride, 0) for side in image[:2])
        return Window(size, stride, (rows // 2, columns // 2), (rows - rows // 2, columns - columns // 2))

    def output_shape(self, *inputs: Shape) -> Shape:
        require_image(image := inputs[0])
        if self.padding == "valid" and self.kernel > min(image[:2]):
            raise ShapeError(
                f"an image of at least {self.kernel} × {self.kernel} pixels",
                "Give it a smaller kernel or padding: same, or pool less before it.",
            )
        return (*self.window(image).places(image), self.filters)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        shape = (self.kernel, self.kernel, inputs[0][-1], self.filters)
        filters = Weight(shape, "glorot", decays=True, multiplied=True)
        return {"weight": filters} | ({"bias": Weight((self.filters,))} if self.bias else {})

    def scratch(self, *inputs: Shape) -> int:
        window, channels = self.window(inputs[0]), inputs[0][-1]
        patch = window.area * channels if by_patches(window, channels) else 0
        return math.prod(window.places(inputs[0])) * (patch + self.filters * self.bias)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weight, (x,) = context.plan, context.weights["weight"], inputs
        batch, image = x.shape[0], x.shape[1:]
        out = plan.temporary((batch, *self.output_shape(image)))
        y = plan.append(Convolve(out, self.window(image), x, weight))
        return plan.compute(y + context.weights["bias"]) if self.bias else y
