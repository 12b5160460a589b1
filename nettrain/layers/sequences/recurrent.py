"""LSTM and GRU, with PyTorch's formulas and order of gates."""

from dataclasses import dataclass
from typing import ClassVar

from nettrain.layers.base import Context, Layer, Size, Weight, register
from nettrain.layers.concat import join
from nettrain.layers.sequences.shapes import require_sequence
from nettrain.plan import Shape, Tensor
from nettrain.plan.sequences import GATES, Cell, Scan, scan

REVERSE = "reverse_"  # before the names of the second direction's weights


@dataclass(frozen=True)
class Recurrent(Layer):
    """Gives its state h at every step, starting from zeros.

    `bidirectional` adds a second cell that starts at the row's last step, and joins the two, the forward one
    first. W is (inputs, gates × size) and U (size, gates × size). Both start Glorot-uniform; biases at 0.
    """

    cell: ClassVar[Cell]

    size: Size
    bidirectional: bool = False

    keeps_padding = True

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", REVERSE) if self.bidirectional else ("",)

    def output_shape(self, *inputs: Shape) -> Shape:
        require_sequence(inputs[0])
        return inputs[0][0], self.size * len(self._directions)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        gates = GATES[self.cell] * self.size
        own = {
            "input_weight": Weight((inputs[0][-1], gates), "glorot", decays=True, multiplied=True),
            "state_weight": Weight((self.size, gates), "glorot", decays=True, multiplied=True),
            "bias": Weight((gates,), multiplied=True),
        } | ({"state_bias": Weight((gates,))} if self.cell == "gru" else {})
        return {direction + name: weight for direction in self._directions for name, weight in own.items()}

    def scratch(self, *inputs: Shape) -> int:
        return inputs[0][0] * len(self._directions) * 8 * self.size

    def looks_ahead(self) -> str | None:
        return "Leave out bidirectional, so that it is causal." if self.bidirectional else None

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        outputs = [self._scan(context, inputs[0], direction) for direction in self._directions]
        return join(context.plan, outputs) if self.bidirectional else outputs[0]

    def _scan(self, context: Context, x: Tensor, direction: str) -> Tensor:
        plan, weights = context.plan, context.weights
        own = plan.matmul(x, weights[f"{direction}input_weight"], bias=weights[f"{direction}bias"])
        of_state = weights[f"{direction}state_weight"], weights.get(f"{direction}state_bias")
        out = plan.temporary((*x.shape[:-1], self.size))
        return scan(plan, Scan(out, self.cell, direction == REVERSE, own, *of_state, context.lengths))


@register("lstm", main="size")
@dataclass(frozen=True)
class LSTM(Recurrent):
    """With [i, f, g, o] = x W + b + h U:  c ← sigmoid(f) c + sigmoid(i) tanh(g);  h ← sigmoid(o) tanh(c)."""

    cell = "lstm"


@register("gru", main="size")
@dataclass(frozen=True)
class GRU(Recurrent):
    """With [r, z, n] = x W + b, [R, Z, N] = h U + d and u = sigmoid(z + Z):

    h ← (1 − u) tanh(n + sigmoid(r + R) N) + u h.
    """

    cell = "gru"
