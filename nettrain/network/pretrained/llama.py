"""Llama (Touvron and others, arXiv 2302.13971), and its kin such as SmolLM2."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nettrain.layers import GLU, Attention, Dense, Layer, RMSNorm, TokenEmbedding
from nettrain.layers.base import Size
from nettrain.layers.norms import Epsilon
from nettrain.layers.sequences.attention import ROTARY_BASE, RotaryBase
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import Part, Published, ReadJson, Unsupported, Values, renamed
from nettrain.network.pretrained.language_model import OUTPUT, LanguageModel, residual
from nettrain.plan import Shape


@dataclass(frozen=True, kw_only=True)
class Llama(LanguageModel):
    """Blocks of rotary attention and of a gated pair of dense layers, each after an RMS norm. No biases."""

    kind = "llama"
    class_name = "LlamaForCausalLM"
    prefix, table = "model.", "embed_tokens.weight"
    unused = ("rotary_emb.", OUTPUT)
    keys: ClassVar[Mapping[str, str]] = {
        "width": "hidden_size",
        "inner_width": "intermediate_size",
        "blocks": "num_hidden_layers",
        "heads": "num_attention_heads",
        "key_heads": "num_key_value_heads",
        "positions": "max_position_embeddings",
        "epsilon": "rms_norm_eps",
        "rotary_base": "rope_theta",
    }
    fixed: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "hidden_act": ("silu",),
        "attention_bias": (False,),
        "mlp_bias": (False,),
        "rope_scaling": (None,),
        "rope_interleaved": (False,),
    }

    tied: bool = False
    epsilon: Epsilon = 1e-6
    key_heads: Size
    rotary_base: RotaryBase = ROTARY_BASE

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if config.get("model_type") != cls.kind:
            return None
        rotary = config.get("rope_parameters") or {}  # where later releases of transformers put them
        if (kind := rotary.get("rope_type", "default")) != "default":
            raise Unsupported(f"llama with the rope_type {kind}")
        options = {"key_heads": config["num_attention_heads"]} | cls.options_in({**config, **rotary})
        if config.get("head_dim") not in (None, options["width"] // options["heads"]):
            raise Unsupported("llama whose heads together are not as wide as it is")
        return options

    def body(self) -> Iterator[Part]:
        yield renamed(TokenEmbedding(self.width), {"table": self.table}, "block0")
        for number in range(self.blocks):
            yield from self._block(f"layers.{number}", f"block{number}", f"block{number + 1}")
        yield self._norm("norm")

    def _block(self, prefix: str, previous: str, name: str) -> Iterator[Part]:
        width, inner, keys = self.width, self.inner_width, self.width // self.heads * self.key_heads
        yield self._norm(f"{prefix}.input_layernorm")
        yield _projections(
            Attention(self.heads, True, key_heads=self.key_heads, rotary_base=self.rotary_base, bias=False),
            f"{prefix}.self_attn",
            qkv_weight={"q": width, "k": keys, "v": keys},
            out_weight={"o": width},
        )
        yield residual(previous, f"{name}_attended")
        yield self._norm(f"{prefix}.post_attention_layernorm")
        yield _projections(Dense(2 * inner, bias=False), f"{prefix}.mlp", weight={"up": inner, "gate": inner})
        yield Part(Entry(GLU(gate="silu")))
        yield _projections(Dense(width, bias=False), f"{prefix}.mlp", weight={"down": width})
        yield residual(f"{name}_attended", name)

    def _norm(self, prefix: str) -> Part:
        return renamed(RMSNorm(self.epsilon), {"scale": f"{prefix}.weight"})


def _projections(layer: Layer, prefix: str, **matrices: dict[str, int]) -> Part:
    """Each of our matrices is some published ones side by side, each transposed to so many columns."""
    names = {ours: [f"{prefix}.{each}_proj.weight" for each in own] for ours, own in matrices.items()}

    def convert(published: Published, shape: Shape) -> dict[str, Values]:
        return {ours: np.concatenate(list(map(published, theirs))).T for ours, theirs in names.items()}

    def publish(weights: Mapping[str, Values]) -> dict[str, Values]:
        tensors: dict[str, Values] = {}
        for ours, widths in matrices.items():
            edges = np.cumsum(list(widths.values()))[:-1]
            tensors |= zip(names[ours], np.split(weights[ours].T, edges), strict=True)
        return tensors

    return Part(Entry(layer), convert, publish)
