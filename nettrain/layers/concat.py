from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated

from annotated_types import MinLen

from nettrain.layers.base import Context, Layer, ShapeError, register
from nettrain.plan import Expr, Plan, Shape, Tensor


def join(plan: Plan, parts: Sequence[Expr]) -> Tensor:
    """The parts side by side."""
    ranges = list(pairwise(accumulate((part.columns for part in parts), initial=0)))
    joined = plan.temporary((*parts[0].shape[:-1], ranges[-1][1]))
    for part, columns in zip(parts, ranges, strict=True):
        plan.assign(joined.part(*columns), part)
    return joined


@register("concat", main="names")
@dataclass(frozen=True)
class Concat(Layer):
    """Joins the named entries along the last axis."""

    names: Annotated[tuple[str, ...], MinLen(1)]

    training_options = ("names",)
    keeps_padding = True

    def reads(self) -> tuple[str | None, ...]:
        return self.names

    def output_shape(self, *inputs: Shape) -> Shape:
        if len({shape[:-1] for shape in inputs}) > 1:
            are_images = all(len(shape) == 3 for shape in inputs)
            advice = (
                "Upsample the smaller, and give data.shape sides that halve evenly at each pool or stride."
            )
            raise ShapeError(
                "inputs that differ only in their last axis",
                advice if are_images else "Pool or flatten them first.",
            )
        return (*inputs[0][:-1], sum(shape[-1] for shape in inputs))

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        joined = join(context.plan, inputs)
        context.plan.joined[joined] = inputs
        return joined
