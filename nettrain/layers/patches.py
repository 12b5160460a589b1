import math
from dataclasses import dataclass

from nettrain.layers.base import Context, Layer, ShapeError, Size, Weight, register
from nettrain.layers.concat import join
from nettrain.layers.conv import Conv
from nettrain.plan import Shape, Tensor


@register("patches", main="width")
@dataclass(frozen=True)
class Patches(Layer):
    """An image as a sequence, for a vision transformer: each square of `size` pixels is a step, row by row.

    A step is its pixels times W, plus b and a learnt vector for its position. With `class_token`, a learnt
    step follows the others, for `global_pool: last` to read. Leftover rows and columns are dropped.
    W is (size, size, channels, width) and starts Glorot-uniform; the token and the positions start normal.
    """

    width: Size
    size: Size = 16
    class_token: bool = False

    @property
    def _projection(self) -> Conv:
        return Conv(self.width, self.size, stride=self.size, padding="valid")

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(image := inputs[0]) != 3 or min(image[:2]) < self.size:
            need = f"an image of at least {self.size} × {self.size} pixels"
            raise ShapeError(need, "Set data.shape: [height, width, channels].")
        return math.prod(self._projection.output_shape(image)[:2]) + self.class_token, self.width

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        token = {"class_token": Weight((self.width,), "normal")} if self.class_token else {}
        positions = Weight(self.output_shape(*inputs), "normal")
        return self._projection.weights(*inputs) | token | {"positions": positions}

    def scratch(self, *inputs: Shape) -> int:
        return self._projection.scratch(*inputs) + 2 * math.prod(self.output_shape(*inputs))

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, positions = context.plan, context.weights["positions"]
        steps = plan.flatten(self._projection.forward(context, *inputs))
        if self.class_token:
            steps = join(plan, [steps, context.weights["class_token"]])
        placed = plan.compute(steps + plan.reshape(plan.compute(positions), (positions.size,)))
        return plan.reshape(placed, (steps.rows, *positions.shape))
