"""GPT-2 (Radford and others, 2019), and DistilGPT2."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from nettrain.layers import Attention, Dense, Dropout, Expression, Positions, TokenEmbedding
from nettrain.layers.base import Fraction
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import Part, ReadJson, layer_norm, renamed
from nettrain.network.pretrained.language_model import OUTPUT, LanguageModel, residual

# It was trained with GELU's approximation by tanh, which is this.
GELU = "x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))"


@dataclass(frozen=True, kw_only=True)
class Gpt2(LanguageModel):
    """Learnt positions, and blocks of attention and of two dense layers, each after a layer norm.

    As published, training also drops attention's weights. Here it drops only the layers' outputs.
    """

    kind = "gpt2"
    class_name = "GPT2LMHeadModel"
    prefix, table = "transformer.", "wte.weight"
    unused = (".attn.bias", ".attn.masked_bias", OUTPUT)
    keys: ClassVar[Mapping[str, str]] = {
        "width": "n_embd",
        "inner_width": "n_inner",
        "blocks": "n_layer",
        "heads": "n_head",
        "positions": "n_positions",
        "epsilon": "layer_norm_epsilon",
        "dropout": "resid_pdrop",
    }
    fixed: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
        "scale_attn_weights": (True,),
        "scale_attn_by_inverse_layer_idx": (False,),
        "add_cross_attention": (False,),
    }

    tied: bool = True
    dropout: Fraction = 0.1

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if config.get("model_type") != cls.kind:
            return None
        return {"inner_width": 4 * config["n_embd"]} | cls.options_in(config)

    def body(self) -> Iterator[Part]:
        yield renamed(TokenEmbedding(self.width), {"table": self.table})
        yield renamed(Positions(self.positions), {"table": "wpe.weight"})
        yield Part(Entry(Dropout(self.dropout), "block0"))
        for number in range(self.blocks):
            yield from self._block(f"h.{number}", f"block{number}", f"block{number + 1}")
        yield layer_norm(self.epsilon, "ln_f")

    def _block(self, prefix: str, previous: str, name: str) -> Iterator[Part]:
        """Its matrices are published as ours lie, with a row for each input."""

        def names(ours: str, theirs: str) -> dict[str, str]:
            return {f"{ours}{each}": f"{prefix}.{theirs}.{each}" for each in ("weight", "bias")}

        attention = Attention(self.heads, causal=True, rotary=False)
        yield layer_norm(self.epsilon, f"{prefix}.ln_1")
        yield renamed(attention, names("qkv_", "attn.c_attn") | names("out_", "attn.c_proj"))
        yield Part(Entry(Dropout(self.dropout)))
        yield residual(previous, f"{name}_attended")
        yield layer_norm(self.epsilon, f"{prefix}.ln_2")
        yield renamed(Dense(self.inner_width), names("", "mlp.c_fc"))
        yield Part(Entry(Expression(GELU)))
        yield renamed(Dense(self.width), names("", "mlp.c_proj"))
        yield Part(Entry(Dropout(self.dropout)))
        yield residual(f"{name}_attended", name)
