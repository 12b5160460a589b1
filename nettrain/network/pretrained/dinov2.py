"""DINOv2 (Oquab and others, arXiv 2304.07193): a vision transformer, in Hugging Face's format."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nettrain.layers import LAYERS, Expression, GlobalPool, Patches
from nettrain.layers.base import Size
from nettrain.layers.norms import Epsilon
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import (
    ImageArchitecture,
    Part,
    Published,
    ReadJson,
    Unsupported,
    Values,
    attention,
    dense,
    filters_last,
    layer_norm,
    renamed,
)
from nettrain.plan import Shape

MLP_RATIO = 4
# Keys of config.json, with the only value of each that we have.
FIXED = {
    "hidden_act": "gelu",
    "num_channels": 3,
    "qkv_bias": True,
    "use_swiglu_ffn": False,
    "mlp_ratio": MLP_RATIO,
}
OPTIONS = {
    "width": "hidden_size",
    "blocks": "num_hidden_layers",
    "heads": "num_attention_heads",
    "patch": "patch_size",
    "epsilon": "layer_norm_eps",
}
PREPROCESSING: dict[str, Any] = {"interpolation": "bicubic", "crop_fraction": 224 / 256}  # as published
CUBIC_SLOPE = -0.75  # PyTorch's choice, in its bicubic interpolation


@dataclass(frozen=True, kw_only=True)
class Dinov2(ImageArchitecture):
    """Its features are the class token's, after the last norm.

    That token is the first step as published, and the last here. Attention cannot tell the difference.
    """

    kind = "dinov2"
    unused = ("embeddings.mask_token",)

    width: Size
    blocks: Size
    heads: Size
    patch: Size = 14
    epsilon: Epsilon = 1e-6

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if config.get("model_type") != "dinov2":
            return None
        for key, value in FIXED.items():
            if config.get(key, value) != value:
                raise Unsupported(f"dinov2 with {key} {config[key]}")
        return PREPROCESSING | {ours: config[theirs] for ours, theirs in OPTIONS.items() if theirs in config}

    def block_ends(self) -> list[str]:
        return [f"block{number + 1}" for number in range(self.blocks)]

    def body(self) -> Iterator[Part]:
        yield Part(Entry(Patches(self.width, self.patch, class_token=True), name="block0"), self._embeddings)
        for number in range(self.blocks):
            prefix, name = f"encoder.layer.{number}", f"block{number + 1}"
            yield layer_norm(self.epsilon, f"{prefix}.norm1")
            yield attention(self.heads, f"{prefix}.attention.attention", f"{prefix}.attention.output.dense")
            yield _residual(f"block{number}", f"{prefix}.layer_scale1", f"{name}_attended")
            yield layer_norm(self.epsilon, f"{prefix}.norm2")
            yield dense(MLP_RATIO * self.width, f"{prefix}.mlp.fc1")
            yield Part(Entry(LAYERS["gelu"]()))
            yield dense(self.width, f"{prefix}.mlp.fc2")
            yield _residual(f"{name}_attended", f"{prefix}.layer_scale2", name)
        yield Part(Entry(GlobalPool("last")))
        yield layer_norm(self.epsilon, "layernorm")

    def _embeddings(self, published: Published, image: Shape) -> dict[str, Values]:
        """The positions are published for a square of patches, and are resampled to the image's own."""
        (positions,) = published("embeddings.position_embeddings")
        side = math.isqrt(len(positions) - 1)
        down, across = (_bicubic(side, pixels // self.patch) for pixels in image[:2])
        grid = across @ np.tensordot(down, positions[1:].reshape(side, side, -1), 1)
        return {
            "weight": filters_last(published("embeddings.patch_embeddings.projection.weight")),
            "bias": published("embeddings.patch_embeddings.projection.bias"),
            "class_token": published("embeddings.cls_token").ravel(),
            "positions": np.concatenate([grid.reshape(-1, grid.shape[-1]), positions[:1]]),
        }


def _residual(skip: str, prefix: str, name: str) -> Part:
    return renamed(Expression(f"{skip} + gain * x", {"gain": 1}), {"gain": f"{prefix}.lambda1"}, name)


def _bicubic(old: int, new: int) -> Values:
    """The new × old matrix that resamples one axis by cubic convolution. Past each end, the end repeats."""
    places = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(places).astype(int) + np.arange(-1, 3)
    distance, a = abs(places - taps), CUBIC_SLOPE
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(distance <= 1, near, far))
    return matrix
