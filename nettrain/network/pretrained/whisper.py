"""The encoder of Whisper (Radford and others, arXiv 2212.04356), in Hugging Face's format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nettrain.layers import LAYERS, Conv, Expression, GlobalPool, Positions
from nettrain.layers.base import Size
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import (
    Architecture,
    Part,
    Pool,
    Published,
    ReadJson,
    Unsupported,
    Values,
    attention,
    dense,
    layer_norm,
)
from nettrain.plan import Array, Shape

EPSILON = 1e-5
OPTIONS = {
    "mels": "num_mel_bins",
    "width": "d_model",
    "inner_width": "encoder_ffn_dim",
    "blocks": "encoder_layers",
    "heads": "encoder_attention_heads",
    "positions": "max_source_positions",
}
RENAMINGS = {".q_proj.": ".query.", ".k_proj.": ".key.", ".v_proj.": ".value."}


@dataclass(frozen=True)
class CyclicPositions(Positions):
    """Past 30 s the places start again. If all later steps shared the last, the features would be far off."""

    kind = "cyclic_positions"

    def places(self, steps: Array) -> Array:
        return steps - np.floor((steps + 0.5) / self.count) * self.count


@dataclass(frozen=True, kw_only=True)
class Whisper(Architecture):
    """Two convolutions, which leave a step for every 20 ms, and then blocks of attention.

    As published it fills every sound up to 30 s. Here it reads only the sound's own steps.
    """

    kind = "whisper"
    unused = ("decoder.", "proj_out.", "projector.", "classifier.", "layer_weights")

    mels: Size
    width: Size
    inner_width: Size
    blocks: Size
    heads: Size
    positions: Size

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if config.get("model_type") != "whisper":
            return None
        if (activation := config.get("activation_function", "gelu")) != "gelu":
            raise Unsupported(f"whisper with activation_function {activation}")
        return {ours: config[theirs] for ours, theirs in OPTIONS.items()}

    def own_name(self, published: str) -> str:
        for theirs, ours in RENAMINGS.items():
            published = published.replace(theirs, ours)
        return published.removeprefix("model.").removeprefix("encoder.")

    def block_ends(self) -> list[str]:
        return [f"block{number + 1}" for number in range(self.blocks)]

    def parts(self, pool: Pool | None = None) -> list[Part]:
        """The last norm belongs to the last block."""
        parts = list(self._stem())
        for number, name in enumerate(self.block_ends()):
            parts += self._block(number, name if number + 1 < self.blocks else None)
        parts.append(layer_norm(EPSILON, "layer_norm", f"block{self.blocks}"))
        return parts if pool == "none" else [*parts, Part(Entry(GlobalPool(pool or "mean")))]

    def _stem(self) -> Iterator[Part]:
        for prefix, stride in ("conv1", 1), ("conv2", 2):
            yield _conv(Conv(self.width, kernel=3, stride=stride), prefix)
            yield Part(Entry(LAYERS["gelu"]()))
        yield Part(
            Entry(CyclicPositions(self.positions), name="block0", frozen=True),
            lambda published, shape: {"table": published("embed_positions.weight")},
        )

    def _block(self, number: int, name: str | None) -> Iterator[Part]:
        prefix, attended = f"layers.{number}", f"block{number + 1}_attended"
        yield layer_norm(EPSILON, f"{prefix}.self_attn_layer_norm")
        yield self._attention(f"{prefix}.self_attn")
        yield Part(Entry(Expression(f"x + block{number}"), name=attended))
        yield layer_norm(EPSILON, f"{prefix}.final_layer_norm")
        yield dense(self.inner_width, f"{prefix}.fc1")
        yield Part(Entry(LAYERS["gelu"]()))
        yield dense(self.width, f"{prefix}.fc2")
        yield Part(Entry(Expression(f"x + {attended}"), name=name))

    def _attention(self, prefix: str) -> Part:
        """Its keys have no bias, which would change nothing."""
        part, zeros = attention(self.heads, prefix, f"{prefix}.out_proj"), np.zeros(self.width)

        def convert(published: Published, shape: Shape) -> dict[str, Values]:
            return part.convert(lambda name: zeros if name.endswith("key.bias") else published(name), shape)

        return replace(part, convert=convert)


def _conv(layer: Conv, prefix: str) -> Part:
    def convert(published: Published, shape: Shape) -> dict[str, Values]:
        return {"weight": published(f"{prefix}.weight").T, "bias": published(f"{prefix}.bias")}

    return Part(Entry(layer), convert)
