from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from nettrain.layers.base import Context, Layer, register
from nettrain.layers.sequences.shapes import require_sequence
from nettrain.plan import Shape, Tensor
from nettrain.plan.sequences import MOST_STEPS, Span, unfold

Count = Annotated[int, Ge(0), Le(MOST_STEPS)]


@register("context", main="steps")
@dataclass(frozen=True)
class Neighbors(Layer):
    """Joins each step with so many before and after it, earliest first. The first and last step repeat."""

    steps: tuple[Count, Count]

    def output_shape(self, *inputs: Shape) -> Shape:
        require_sequence(inputs[0])
        return inputs[0][0], inputs[0][1] * self.span().size

    def span(self) -> Span:
        before, after = self.steps
        return Span(before + 1 + after, before=before, after=after)

    def looks_ahead(self) -> str | None:
        return f"Make it causal, as context: [{self.steps[0]}, 0]." if self.steps[1] else None

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        return unfold(context.plan, inputs[0], self.span(), repeats=True, lengths=context.lengths)
