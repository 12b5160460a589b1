"""Layers that shrink an image, channel by channel."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from nettrain.layers.base import Context, Layer, Padding, ShapeError, Size, register
from nettrain.layers.conv import require_image
from nettrain.plan import Plan, Shape, Tensor
from nettrain.plan.images import Pool, Window


def _pool(plan: Plan, x: Tensor, window: Window, how: Literal["max", "mean"]) -> Tensor:
    out = plan.temporary((x.shape[0], *window.places(x.shape[1:]), x.columns))
    return plan.append(Pool(out, window, how, x))


@dataclass(frozen=True)
class Pooling(Layer):
    """Takes squares of `size` pixels a side, `stride` apart. Leftover rows and columns are dropped."""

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

    def output_shape(self, *inputs: Shape) -> Shape:
        require_image(image := inputs[0])
        if (least := self.size - 2 * self.padding) > min(image[:2]):
            raise ShapeError(
                f"an image of at least {least} × {least} pixels",
                "Give it a smaller size or leave it out. global_pool takes an image of any size.",
            )
        return (*self.window(image).places(image), image[2])

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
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


@register("global_pool")
@dataclass(frozen=True)
class GlobalPool(Layer):
    """The mean of each channel over the whole image: (height, width, channels) becomes (channels,)."""

    def output_shape(self, *inputs: Shape) -> Shape:
        require_image(inputs[0])
        return inputs[0][-1:]

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, (batch, height, width, channels) = context.plan, inputs[0].shape
        y = _pool(plan, inputs[0], Window((height, width), max(height, width)), "mean")
        return plan.reshape(y, (batch, channels))
