from dataclasses import dataclass

import numpy as np

from nettrain.layers.base import Context, Layer, ShapeError, Size, Weight, register
from nettrain.layers.sequences.shapes import require_sequence
from nettrain.plan import Shape, Tensor
from nettrain.plan.sequences import Attend, Rotate

LARGEST_HEAD = 256  # A GPU holds some steps of a head in shared memory.
ROTARY_BASE = 10_000.0


@register("attention", main="heads")
@dataclass(frozen=True)
class Attention(Layer):
    """Self-attention: [q, k, v] = x Wqkv + bqkv, and y = [softmax(q kᵀ / √size) v for each head] Wout + bout.

    Each of q, k and v is cut into `heads` equal ranges of columns. With `rotary`, numbers i and i + size / 2
    of each query and key are turned as a point of the plane, at step t by the angle t / 10000^(2i / size).
    Wqkv is (width, 3 × width) and Wout (width, width); they start Glorot-uniform, and the biases at zero.
    """

    heads: Size
    causal: bool = False  # A step sees no later one.
    rotary: bool = True

    def output_shape(self, *inputs: Shape) -> Shape:
        require_sequence(inputs[0])
        width, multiple = inputs[0][-1], self.heads * (1 + self.rotary)
        if width % multiple:
            why = f"{self.heads} heads" + ", each of an even size for rotary" * self.rotary
            raise ShapeError(
                f"a width that is a multiple of {multiple} ({why})",
                f"Put a dense layer before it, such as dense: {width + -width % multiple}.",
            )
        if width // self.heads > LARGEST_HEAD:
            raise ShapeError(f"at most {LARGEST_HEAD} channels for each head", "Give it more heads.")
        return inputs[0]

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        width = inputs[0][-1]
        return {
            "qkv_weight": Weight((width, 3 * width), "glorot", decays=True, multiplied=True),
            "qkv_bias": Weight((3 * width,), multiplied=True),
            "out_weight": Weight((width, width), "glorot", decays=True, multiplied=True),
            "out_bias": Weight((width,), multiplied=True),
        }

    def scratch(self, *inputs: Shape) -> int:
        steps, width = inputs[0]
        return steps * width * (4 + 3 * self.rotary)

    def looks_ahead(self) -> str | None:
        return None if self.causal else "Give it causal: true."

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, (x,) = context.plan, context.weights, inputs
        qkv = plan.matmul(x, weights["qkv_weight"], bias=weights["qkv_bias"])
        if self.rotary:
            half = x.columns // self.heads // 2
            turns = plan.constant(ROTARY_BASE ** -(np.arange(half) / half) / (2 * np.pi))
            qkv = plan.append(Rotate(plan.temporary(qkv.shape), qkv, turns))
        mixed = plan.append(Attend(plan.temporary(x.shape), self.heads, self.causal, qkv, context.lengths))
        return plan.matmul(mixed, weights["out_weight"], bias=weights["out_bias"])
