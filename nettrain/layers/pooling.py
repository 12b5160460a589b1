"""Layers that shrink an image or a sequence, channel by channel."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from nettrain.layers.base import Context, Layer, Padding, ShapeError, Size, register
from nettrain.layers.conv import require_image, require_steps
from nettrain.plan import Plan, Shape, Tensor
from nettrain.plan.images import Pool, Window
from nettrain.plan.sequences import MOST_STEPS, Span, pool_steps


def _pool(plan: Plan, x: Tensor, window: Window, how: Literal["max", "mean"]) -> Tensor:
    out = plan.temporary((x.shape[0], *window.places(x.shape[1:]), x.columns))
    return plan.append(Pool(out, window, how, x))


@dataclass(frozen=True)
class Pooling(Layer):
    """Takes squares of `size` pixels a side, `stride` apart. Leftover rows and columns are dropped.

    On a sequence it takes `size` steps. A row that has fewer gives one step, from those that it has.
    """

    how: ClassVar[Literal["max", "mean"]]

    size: Size
    stride: Size | None = None  # the size
    padding: Padding = 0  # pixels on every side, which a maximum overlooks and a mean counts as zeros

    def __post_init__(self) -> None:
        if self.padding > self.size // 2:
            raise ValueError(f"{self.kind}'s padding is {self.padding}, but can be at most half its size.")

    def window(self, image: Shape) -> Window:
        stride, border = min(self.stride or self.size, max(image[:2]) + 2 * self.padding), (self.padding,) * 2
        return Window((self.size, self.size), stride, border, border)

    def span(self) -> Span:
        return Span(self.size, min(self.stride or self.size, MOST_STEPS))

    def looks_ahead(self) -> str | None:
        return "Leave it out. A conv with padding: causal looks only back." if self.size > 1 else None

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) == 2:
            if self.padding:
                raise ShapeError("an image for padding", "On a sequence, leave it out.")
            require_steps(inputs[0], self.span(), "Give it a smaller size. global_pool takes any length.")
            return self.span().places(inputs[0][0]), inputs[0][1]
        require_image(image := inputs[0])
        if (least := self.size - 2 * self.padding) > min(image[:2]):
            raise ShapeError(
                f"an image of at least {least} × {least} pixels",
                "Give it a smaller size or leave it out. global_pool takes an image of any size.",
            )
        return (*self.window(image).places(image), image[2])

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        if len(inputs[0].shape) == 3:
            return pool_steps(context.plan, inputs[0], self.how, context.lengths, self.span())
        return _pool(context.plan, inputs[0], self.window(inputs[0].shape[1:]), self.how)


@register("max_pool", main="size")
@dataclass(frozen=True)
class MaxPool(Pooling):
    """The largest number of each square. NaN stays NaN, and of equal numbers the first gets the gradient."""

    how = "max"


@register("avg_pool", main="size")
@dataclass(frozen=True)
class AveragePool(Pooling):
    """The mean of each square."""

    how = "mean"


@register("global_pool", main="how")
@dataclass(frozen=True)
class GlobalPool(Layer):
    """One number for each channel, from the whole image or all the steps, or from the first or last step."""

    how: Literal["mean", "max", "first", "last"] = "mean"

    ends_sequence = True

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(inputs[0]) != 2:
            require_image(inputs[0])
            if self.how in ("first", "last"):
                raise ShapeError(f"a sequence for {self.how}", "On an image, give it mean or max.")
        return inputs[0][-1:]

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, (x,) = context.plan, inputs
        batch, *sides, channels = x.shape
        if self.how == "first":
            return pool_steps(plan, x, "last", plan.compute(1, "int32", (batch, 1)))
        if len(sides) == 1 or self.how != "mean":
            return pool_steps(
                plan, plan.reshape(x, (batch, math.prod(sides), channels)), self.how, context.lengths
            )
        return plan.reshape(
            _pool(plan, x, Window((sides[0], sides[1]), max(sides)), "mean"), (batch, channels)
        )
