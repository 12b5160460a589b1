from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from nettrain.layers.base import Context, Layer, ShapeError, register
from nettrain.layers.concat import join
from nettrain.plan import Array, Plan, Shape, Tensor


@register("upsample", main="factor")
@dataclass(frozen=True)
class Upsample(Layer):
    """Multiplies an image's height and width by `factor`.

    `nearest` repeats each pixel. `bilinear` mixes the four whose centres are nearest, and past the outermost
    centres the edge goes on, as in PyTorch without `align_corners`.
    """

    factor: Annotated[int, Ge(2), Le(64)]
    how: Literal["nearest", "bilinear"] = "nearest"

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) != 3:
            raise ShapeError("an image", "Put it before any dense or global_pool entry, and set data.shape.")
        height, width, channels = inputs[0]
        return height * self.factor, width * self.factor, channels

    def scratch(self, *inputs: Shape) -> int:
        height, width, channels = inputs[0]
        return height * width * channels * (self.factor if self.how == "nearest" else 3 * self.factor + 2)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, (x,) = context.plan, inputs
        batch, height = x.shape[:2]
        wide = self._stretched(plan, x)
        tall = self._stretched(plan, plan.reshape(wide, (batch, height, wide.size // (batch * height))))
        y = plan.reshape(tall, (batch, *self.output_shape(x.shape[1:])))
        if (self.factor, self.how) == (2, "nearest"):
            plan.doubled[y] = x
        return y

    def _stretched(self, plan: Plan, x: Tensor) -> Tensor:
        """Along the last axis but one. The new rows of each old one lie side by side in its place."""
        if self.how == "nearest":
            return join(plan, [x] * self.factor)
        before, after = _neighbours(plan, x)
        offsets = [(place + 0.5) / self.factor - 0.5 for place in range(self.factor)]
        return join(
            plan, [x * (1 - abs(each)) + (before if each < 0 else after) * abs(each) for each in offsets]
        )


def _neighbours(plan: Plan, x: Tensor) -> tuple[Array, Array]:
    """Returns, for each row along the last axis but one, the row before it and the row after it."""
    *outer, count, width = x.shape
    if count == 1:
        return x, x
    line, last = plan.reshape(x, (*outer, count * width)), (count - 1) * width
    before = join(plan, [line.part(0, width), line.part(0, last)])
    after = join(plan, [line.part(width, last + width), line.part(last, last + width)])
    return plan.reshape(before, x.shape), plan.reshape(after, x.shape)
