import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nettrain.layers import doubled
from nettrain.layers.base import Context, Layer, Padding, ShapeError, Size, Weight, register
from nettrain.plan import Array, Plan, Shape, Tensor
from nettrain.plan.images import Convolve, Window, by_patches
from nettrain.plan.sequences import MOST_STEPS, Span, unfold


def require_image(shape: Shape) -> None:
    """Refuses any shape but an image's, for a layer that also takes sequences and has ruled those out."""
    if len(shape) != 3:
        raise ShapeError(
            "an image",
            "Put it before any dense or global_pool entry. To read a table's rows as images, set data.shape: "
            "[height, width, channels]. It also works along the steps of a sequence: see data.sequence.",
        )


def require_steps(shape: Shape, span: Span, advice: str) -> None:
    if shape[0] <= span.lost:
        raise ShapeError(f"a sequence of at least {span.lost + 1:,} steps", advice)


@register("conv", main="filters")
@dataclass(frozen=True)
class Conv(Layer):
    """y[i, j] = Σ x[i × stride + r, j × stride + s] W[r, s] + b, over the places r, s of a square kernel.

    `same` surrounds x with zeros so that a side of n gives ceil(n / stride), any odd one going last.
    A number puts so many zeros on every side. With `groups`, each group of filters sees its own channels.
    W is (kernel, kernel, inputs / groups, filters) and starts Glorot-uniform; b is (filters,), from zero.

    On a sequence the kernel lies along the steps, its taps `dilation` apart, and W has one kernel axis.
    `same` centres it on every stride-th step, and `causal` ends it there.
    """

    filters: Size
    kernel: Size = 3
    stride: Size = 1
    padding: Literal["same", "valid", "causal"] | Padding = "same"
    bias: bool = True
    groups: Size = 1
    dilation: Size = 1
    start: Literal["glorot", "identity"] = (
        "glorot"  # With identity, the first filters pass their channels on.
    )

    training_options = ("start",)

    def __post_init__(self) -> None:
        extent = self.span().extent
        if self.dilation > 1 and extent > MOST_STEPS:
            raise ValueError(f"conv's kernel reaches over {extent:,} steps; the limit is {MOST_STEPS:,}.")
        if isinstance(self.padding, int) and self.padding >= extent:
            raise ValueError(
                f"conv's padding is {self.padding}, so a kernel of {self.kernel} would see only zeros at "
                f"the border. Give it at most {extent - 1}."
            )
        if self.start == "identity" and (self.groups > 1 or self.padding == "causal"):
            raise ValueError("start: identity goes with neither groups nor causal padding. Leave it out.")
        if self.filters % self.groups:
            raise ValueError(
                f"conv's {self.filters} filters cannot be split into {self.groups} equal groups."
            )

    @property
    def _zeros(self) -> int:
        """The zeros added on every side, where padding is not `same`."""
        return self.padding if isinstance(self.padding, int) else 0

    def window(self, image: Shape) -> Window:
        # Any longer stride also gives one output, and may not fit a kernel's integers.
        size, stride = (self.kernel, self.kernel), min(self.stride, max(image[:2]) + 2 * self._zeros)
        if self.padding != "same":
            return Window(size, stride, (self._zeros, self._zeros), (self._zeros, self._zeros))
        rows, columns = (max(self.kernel - 1 - (side - 1) % stride, 0) for side in image[:2])
        return Window(size, stride, (rows // 2, columns // 2), (rows - rows // 2, columns - columns // 2))

    def span(self) -> Span:
        spare = (self.kernel - 1) * self.dilation
        zeros = {"same": (spare // 2, spare - spare // 2), "causal": (spare, 0)}
        before, after = zeros.get(str(self.padding), (self._zeros, self._zeros))
        return Span(self.kernel, min(self.stride, 2 * MOST_STEPS), self.dilation, before, after)

    def looks_ahead(self) -> str | None:
        return "Give it padding: causal." if self.span().before < self.span().extent - 1 else None

    def output_shape(self, *inputs: Shape) -> Shape:
        shape = inputs[0]
        places = self._places_in_sequence(shape) if len(shape) == 2 else self._places_in_image(shape)
        if shape[-1] % self.groups:
            raise ShapeError(
                f"channels that split into {self.groups} equal groups",
                f"Give it a number of groups that divides {shape[-1]}.",
            )
        return (*places, self.filters)

    def _places_in_sequence(self, shape: Shape) -> Shape:
        require_steps(shape, self.span(), "Give it a smaller kernel, or padding: same.")
        return (self.span().places(shape[0]),)

    def _places_in_image(self, image: Shape) -> Shape:
        require_image(image)
        if self.dilation > 1 or self.padding == "causal":
            raise ShapeError("a sequence for dilation or causal padding", "On an image, leave them out.")
        if self.padding != "same" and (least := self.kernel - 2 * self._zeros) > min(image[:2]):
            raise ShapeError(
                f"an image of at least {least} × {least} pixels",
                "Give it a smaller kernel or padding: same, or pool less before it.",
            )
        return self.window(image).places(image)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        shape = (*[self.kernel] * (len(inputs[0]) - 1), inputs[0][-1] // self.groups, self.filters)
        filters = Weight(shape, self.start, decays=True, multiplied=True)
        bias = Weight((self.filters,), multiplied=len(inputs[0]) == 2)
        return {"weight": filters} | ({"bias": bias} if self.bias else {})

    def scratch(self, *inputs: Shape) -> int:
        if len(inputs[0]) == 2:
            return self.span().places(inputs[0][0]) * self.kernel * inputs[0][-1]
        window, channels = self.window(inputs[0]), inputs[0][-1]
        patch = window.area * channels if by_patches(window, channels) else 0
        return math.prod(window.places(inputs[0])) * (patch + self.filters * self.bias)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weight, (x,) = context.plan, context.weights["weight"], inputs
        batch, image = x.shape[0], x.shape[1:]
        if self.groups > 1:
            weight = _block_diagonal(plan, weight, self.groups)
        if len(image) == 2:
            matrix = plan.reshape(weight, (weight.rows, self.filters))
            return plan.matmul(unfold(plan, x, self.span()), matrix, bias=context.weights.get("bias"))
        if context.training and doubled.suits(plan, x, self.window(image)):
            y = doubled.convolve(plan, x, weight)
        else:
            out = plan.temporary((batch, *self.output_shape(image)))
            y = plan.append(Convolve(out, self.window(image), x, weight))
        return plan.compute(y + context.weights["bias"]) if self.bias else y


def _block_diagonal(plan: Plan, weight: Tensor, groups: int) -> Tensor:
    """The weight of the ungrouped convolution that does the same: zero between one group and another."""
    *window, inputs, filters = weight.shape
    tap, group, channel = np.indices((math.prod(window), groups, inputs)).reshape(3, -1, 1)
    picks = plan.constant(tap * inputs + channel, "int32")
    rows: Array = plan.reshape(weight, (weight.rows, filters)).pick(picks)
    filters_group: Array = plan.constant(np.arange(filters) // (filters // groups))
    rows_group: Array = plan.constant(group)
    whole = plan.compute(np.where(np.equal(rows_group, filters_group), rows, 0))
    return plan.reshape(whole, (*window, groups * inputs, filters))
