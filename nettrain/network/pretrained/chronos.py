"""Chronos-2 (Ansari and others, arXiv 2510.15821), a pretrained forecaster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from nettrain.layers import LAYERS, Dense, Expression, RMSNorm
from nettrain.layers.base import Positive, Size
from nettrain.layers.forecasting.patches import (
    Along,
    EmbedPatches,
    FuturePatches,
    PatchAttention,
    PatchQuantiles,
)
from nettrain.layers.heads.forecast import LEVELS
from nettrain.layers.norms import Epsilon
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import (
    Architecture,
    Part,
    Pool,
    Published,
    ReadJson,
    Unsupported,
    Values,
    renamed,
)
from nettrain.plan import Shape

CHRONOS_2 = "amazon/chronos-2"
# Keys of config.json and of its chronos_config, with the only value of each that we have.
FIXED = {"feed_forward_proj": "relu", "use_reg_token": True, "use_arcsinh": True}
OPTIONS = {
    "width": "d_model",
    "inner_width": "d_ff",
    "blocks": "num_layers",
    "heads": "num_heads",
    "epsilon": "layer_norm_epsilon",
    "rotary_base": "rope_theta",
    "patch": "input_patch_size",
    "time_scale": "time_encoding_scale",
    "levels": "quantiles",
}


@dataclass(frozen=True, kw_only=True)
class Chronos(Architecture):
    """Blocks of attention over time, attention over a series' columns, and two dense layers.

    The defaults are those of amazon/chronos-2. Fine-tuning has no dropout.
    """

    kind = "chronos"
    unused = ()

    width: Size = 768
    inner_width: Size = 3072
    blocks: Size = 12
    heads: Size = 12
    epsilon: Epsilon = 1e-6
    rotary_base: Positive = 10_000.0
    patch: Size = 16
    time_scale: Positive = 8192.0
    levels: tuple[float, ...] = (0.01, *(each / 20 for each in range(1, 20)), 0.99)

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if "Chronos2Model" not in (config.get("architectures") or ()):
            return None
        keys = {
            "time_encoding_scale": config["chronos_config"]["context_length"],
            **config,
            **config["chronos_config"],
        }
        same = dict.fromkeys(("input_patch_stride", "output_patch_size"), keys["input_patch_size"])
        for key, value in (FIXED | same | {"d_kv": keys["d_model"] / keys["num_heads"]}).items():
            if keys.get(key, value) != value:
                raise Unsupported(f"Chronos-2 with {key} {keys[key]}")
        if not set(LEVELS) <= set(keys["quantiles"]):
            raise Unsupported("Chronos-2 without the quantiles 0.1 to 0.9")
        return {ours: keys[theirs] for ours, theirs in OPTIONS.items() if theirs in keys}

    def block_ends(self) -> list[str]:
        return [f"block{number + 1}" for number in range(self.blocks)]

    def parts(self, pool: Pool | None = None) -> list[Part]:
        if pool:
            raise ValueError("pool is for text encoders, and Chronos-2 forecasts series. Remove it.")
        embed = EmbedPatches(
            size=self.patch, width=self.width, inner_width=self.inner_width, time_scale=self.time_scale
        )
        return [
            Part(Entry(embed, name="block0"), _embedding),
            *(part for number in range(self.blocks) for part in self._block(number)),
            renamed(RMSNorm(self.epsilon), {"scale": "encoder.final_layer_norm.weight"}),
            Part(Entry(PatchQuantiles(size=self.patch, inner_width=self.inner_width)), self._quantiles),
        ]

    def _block(self, number: int) -> Iterator[Part]:
        prefix, skip, name = f"encoder.block.{number}.layer", f"block{number}", f"block{number + 1}"
        for at, along in enumerate(get_args(Along)):
            layer = PatchAttention(
                size=self.patch, heads=self.heads, along=along, rotary_base=self.rotary_base
            )
            yield renamed(RMSNorm(self.epsilon), {"scale": f"{prefix}.{at}.layer_norm.weight"})
            yield _attention(layer, f"{prefix}.{at}.self_attention")
            yield Part(Entry(Expression(f"x + {skip}"), name=(skip := f"{name}_{along}")))
        if number == self.blocks - 1:
            yield Part(Entry(FuturePatches(size=self.patch), name=(skip := "future")))
        yield renamed(RMSNorm(self.epsilon), {"scale": f"{prefix}.2.layer_norm.weight"})
        yield _dense(self.inner_width, f"{prefix}.2.mlp.wi.weight")
        yield Part(Entry(LAYERS["relu"]()))
        yield _dense(self.width, f"{prefix}.2.mlp.wo.weight")
        yield Part(Entry(Expression(f"x + {skip}"), name=name))

    def _quantiles(self, published: Published, shape: Shape) -> dict[str, Values]:
        """Only our levels are kept, and each step's lie together."""
        kept = [
            self.levels.index(level) * self.patch + step for step in range(self.patch) for level in LEVELS
        ]
        weights = _residual_block(published, "output_patch_embedding")
        return {
            name: each if name.startswith("hidden") else each[..., kept] for name, each in weights.items()
        }


def _embedding(published: Published, shape: Shape) -> dict[str, Values]:
    return _residual_block(published, "input_patch_embedding") | {"marker": published("shared.weight")[1]}


def _residual_block(published: Published, prefix: str) -> dict[str, Values]:
    return {
        f"{layer}_{kind}": published(f"{prefix}.{layer}_layer.{kind}").T
        for layer in ("hidden", "output", "residual")
        for kind in ("weight", "bias")
    }


def _attention(layer: PatchAttention, prefix: str) -> Part:
    def convert(published: Published, shape: Shape) -> dict[str, Values]:
        weights = {
            name: published(f"{prefix}.{name[0]}.weight").T for name in ("query", "key", "value", "out")
        }
        return weights | (
            {"value_out": weights["value"] @ weights["out"]} if layer.along == "columns" else {}
        )

    return Part(Entry(layer), convert)


def _dense(size: int, name: str) -> Part:
    return Part(Entry(Dense(size, bias=False)), lambda published, shape: {"weight": published(name).T})
