from dataclasses import dataclass, field, replace

import numpy as np

from nettrain.layers.base import Context, Layer, ShapeError, Size, Weight, register
from nettrain.layers.sequences.shapes import require_sequence
from nettrain.plan import Array, ColumnNumber, Shape, Tensor
from nettrain.plan.sequences import step_numbers
from nettrain.spec import INPUT, InputSpec

FEW_TOKENS = 256
DEVIATION = 0.3


@register("embedding", main="width")
@dataclass(frozen=True)
class TokenEmbedding(Layer):
    """A learnt vector for each token. The table is (tokens, width), and starts normal, with deviation 0.3.

    One that the head is `tied` to starts with deviation 1 / √width, so that the first logits are about 1.
    """

    width: Size
    count: int = field(default=0, compare=False, metadata={"key": None})  # of different tokens
    tied: bool = field(default=False, compare=False, metadata={"key": None})

    reads_data = True

    def for_data(self, spec: InputSpec) -> "TokenEmbedding":
        return replace(self, count=spec.tokens)

    def output_shape(self, *inputs: Shape) -> Shape:
        if not self.count:
            raise ShapeError("tokens", "Set data.tokens to read text. For numbers, use a dense layer.")
        return inputs[0][0], self.width

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        shape, few = (self.count, self.width), self.count <= FEW_TOKENS
        if self.tied:  # The head gives every row a gradient.
            table = Weight(shape, "normal", True, multiplied=True, deviation=self.width**-0.5, in_head=True)
        else:
            table = Weight(shape, "normal", decays=True, multiplied=few, looked_up=True, deviation=DEVIATION)
        return {"table": table}

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, table, (tokens,) = context.plan, context.weights["table"], inputs
        if not context.training:
            return plan.compute(table.pick(tokens))
        context = replace(context, lookups=None) if self.tied else context
        if self.count <= FEW_TOKENS and context.lookups is None:
            # Each token then comes up so often that a product is the quickest way to add up its gradients.
            own: Array = tokens
            numbers: Array = ColumnNumber((self.count,))
            return plan.matmul(plan.compute(np.equal(numbers, own)), table)
        vectors = plan.compute(context.look_up("table", plan.reshape(tokens, (tokens.rows, 1))))
        return plan.reshape(vectors, (*tokens.shape[:-1], self.width))


@register("positions", main="count")
@dataclass(frozen=True)
class Positions(Layer):
    """Adds a learnt vector for each step's place. Steps past the first `count` share the last vector.

    The table is (count, channels), and starts normal, with deviation 0.05.
    """

    count: Size

    def output_shape(self, *inputs: Shape) -> Shape:
        require_sequence(inputs[0])
        return inputs[0]

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        return {"table": Weight((self.count, inputs[0][-1]), "normal", decays=True)}

    def places(self, steps: Array) -> Array:
        """The row of the table for each step."""
        return np.minimum(steps, self.count - 1)

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, table, (x,) = context.plan, context.weights["table"], inputs
        batch, steps, channels = x.shape
        places = self.places(step_numbers(plan, steps))
        if not context.training:
            picks = plan.reshape(plan.compute(places, "int32", (batch, steps)), (batch, steps, 1))
            return plan.compute(x + table.pick(picks))
        # As one long bias, the vectors get their gradient from a sum over the batch, and not step by step.
        once = table.pick(plan.reshape(plan.compute(places, "int32", (1, steps)), (steps, 1)))
        bias: Array = plan.reshape(plan.compute(once, "float32"), (steps * channels,))
        return plan.reshape(plan.compute(plan.flatten(x) + bias), x.shape)


@dataclass(frozen=True)
class FirstPieces(Layer):
    """Keeps one step for each word, that of its first word piece. Only encoders use it."""

    kind = "first_pieces"
    picks_steps = True

    def reads(self) -> tuple[str | None, ...]:
        return INPUT, None

    def output_shape(self, *inputs: Shape) -> Shape:
        return inputs[0][0], inputs[1][1]

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        """A product with one-hot rows costs little beside attention, and every back end has it."""
        places: Array = inputs[0]
        steps: Array = ColumnNumber(inputs[1].shape[1:2])
        return context.plan.matmul(context.plan.compute(np.equal(steps, places)), inputs[1])
