from dataclasses import dataclass

from nettrain.layers.base import Context, Fraction, Layer, register
from nettrain.plan import Tensor


@register("dropout", main="rate")
@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zeroes each number with probability `rate` and divides the others by 1 − rate."""

    rate: Fraction
    batchwise: bool = False

    training_options = ("rate", "batchwise")
    keeps_padding = True

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, shape = context.plan, inputs[0].shape
        if not context.training or self.rate == 0:
            return inputs[0]
        layout = (shape[0], inputs[0].size // shape[0]) if self.batchwise else shape
        # The backward pass draws the same numbers again, which on a GPU is cheaper than keeping them.
        mask = (context.noise(layout[1:] if self.batchwise else layout) >= self.rate) * (1 / (1 - self.rate))
        return plan.reshape(plan.compute(plan.reshape(inputs[0], layout) * mask), shape)
