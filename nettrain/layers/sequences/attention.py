from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from nettrain.layers.base import Context, Layer, ShapeError, Size, Weight, register
from nettrain.layers.sequences.shapes import require_sequence
from nettrain.plan import Shape, Tensor
from nettrain.plan.sequences import Heads, attend

LARGEST_HEAD = 256  # A GPU holds some steps of a head in shared memory.
ROTARY_BASE = 10_000.0

RotaryBase = Annotated[float, Ge(1), Le(1e30)]


@register("attention", main="heads")
@dataclass(frozen=True)
class Attention(Layer):
    """Self-attention: [q, k, v] = x Wqkv + bqkv, and y = [softmax(q kᵀ / √size) v for each head] Wout + bout.

    q is cut into `heads` ranges of size = width / heads columns, and k and v into `key_heads`, each of which
    serves equally many neighbouring heads. With `rotary`, numbers i and i + size / 2 of each query and key
    are turned as a point of the plane, at step t by the angle t / rotary_base^(2i / size).
    Wqkv has width rows and Wout is (width, width); they start Glorot-uniform, and the biases at zero.
    """

    heads: Size
    causal: bool = False  # A step sees no later one.
    rotary: bool = True
    key_heads: Size | None = None  # as many as `heads`
    rotary_base: RotaryBase = ROTARY_BASE
    bias: bool = True

    def __post_init__(self) -> None:
        if self.key_heads and self.heads % self.key_heads:
            raise ValueError(
                f"attention's {self.heads} heads cannot share {self.key_heads} key_heads equally. "
                f"Give it a number that divides {self.heads}."
            )
        if self.rotary_base != ROTARY_BASE and not self.rotary:
            raise ValueError("rotary_base has no effect with rotary: false. Leave out one of the two.")

    def _heads(self, width: int) -> Heads:
        base = self.rotary_base if self.rotary else None
        return Heads(self.heads, self.key_heads or self.heads, width // self.heads, base)

    def output_shape(self, *inputs: Shape) -> Shape:
        require_sequence(inputs[0])
        width, multiple = inputs[0][-1], self.heads * (1 + self.rotary)
        if width % multiple:
            why = f"{self.heads} heads" + (", each of an even size for rotary" if self.rotary else "")
            raise ShapeError(
                f"a width that is a multiple of {multiple} ({why})",
                f"Put a dense layer before it, such as dense: {width + -width % multiple}.",
            )
        if width // self.heads > LARGEST_HEAD:
            raise ShapeError(f"at most {LARGEST_HEAD} channels for each head", "Give it more heads.")
        return inputs[0]

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        heads = self._heads(width := inputs[0][-1])
        weights = {
            "qkv_weight": Weight((width, heads.count * heads.size), "glorot", decays=True, multiplied=True),
            "qkv_bias": Weight((heads.count * heads.size,), multiplied=True),
            "out_weight": Weight((width, width), "glorot", decays=True, multiplied=True),
            "out_bias": Weight((width,), multiplied=True),
        }
        return {name: each for name, each in weights.items() if self.bias or not name.endswith("bias")}

    def scratch(self, *inputs: Shape) -> int:
        steps, width = inputs[0]
        heads = self._heads(width)
        shared = heads.count * heads.size if heads.keys < heads.queries else 0
        return steps * (width * (4 + 3 * self.rotary) + shared)

    def looks_ahead(self) -> str | None:
        return None if self.causal else "Give it causal: true."

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        plan, weights, (x,) = context.plan, context.weights, inputs
        qkv = plan.matmul(x, weights["qkv_weight"], bias=weights.get("qkv_bias"))
        mixed = attend(plan, qkv, self._heads(x.columns), self.causal, context.lengths)
        return plan.matmul(mixed, weights["out_weight"], bias=weights.get("out_bias"))
