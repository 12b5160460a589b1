"""What a published architecture is: entries of our own, each with its place in the published weights."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Gt, Le
from numpy.typing import NDArray

from nettrain.layers import Attention, Dense, Expression, Layer, LayerNorm
from nettrain.layers.base import Number, Positive, Size
from nettrain.network.entries import Entry
from nettrain.plan import Shape

Values = NDArray[Any]
Published = Callable[[str], Values]  # looks a tensor up by the name that it has in the published file
Convert = Callable[[Published, Shape], dict[str, Values]]  # also given the shape of the first layer's output
ReadJson = Callable[[str], Any]  # gives the content of another of the repository's files, or None
Pool = Literal["mean", "first", "max", "none"]


class Unsupported(Exception):
    """What a config.json describes that none of our architectures is."""


@dataclass(frozen=True)
class Part:
    entry: Entry
    convert: Convert = field(default=lambda published, shape: {})  # gives the entry's weights
    # The other way: from the entry's weights to published tensors, by name
    publish: Callable[[Mapping[str, Values]], dict[str, Values]] = field(default=lambda weights: {})


@dataclass(frozen=True, kw_only=True)
class Architecture:
    kind: ClassVar[str]
    unused: ClassVar[tuple[str, ...]]  # Published tensors whose names hold one of these are left out.

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        """Its options by a published config.json, or None if that is of another kind."""
        raise NotImplementedError

    def parts(self, pool: Pool | None = None) -> list[Part]:
        """Raises ValueError if it cannot `pool` so."""
        raise NotImplementedError

    def block_ends(self) -> list[str]:
        """The name of the last entry of each block that `frozen: N` counts. The stem goes with the first."""
        raise NotImplementedError

    def own_name(self, published: str) -> str:
        """The name by which `parts` asks for a published tensor."""
        return published


@dataclass(frozen=True, kw_only=True)
class ImageArchitecture(Architecture):
    """It takes pixels of 0 to 1."""

    pixels: Size = 224  # a side of the images that it was made for
    # How photos are brought to that size
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    crop_fraction: Annotated[float, Gt(0), Le(1)] = 1.0
    mean: tuple[Number, Number, Number] = (0.485, 0.456, 0.406)  # of red, green and blue in ImageNet
    deviation: tuple[Positive, Positive, Positive] = (0.229, 0.224, 0.225)

    def body(self) -> Iterator[Part]:
        """Gives the parts that lead from standardised pixels to features."""
        raise NotImplementedError

    def parts(self, pool: Pool | None = None) -> list[Part]:
        if pool:
            raise ValueError(f"a {self.kind} has its own pooling, so it takes no pool. Remove it.")
        standardise = Expression("(x - mean) / deviation", {"mean": 0, "deviation": 1})
        statistics = {"mean": np.array(self.mean), "deviation": np.array(self.deviation)}
        return [Part(Entry(standardise, frozen=True), lambda published, image: statistics), *self.body()]


def renamed(layer: Layer, names: Mapping[str, str], name: str | None = None) -> Part:
    """Makes the part for a layer whose weights are published as they are, under other `names`."""
    return Part(
        Entry(layer, name),
        lambda published, shape: {ours: published(theirs) for ours, theirs in names.items()},
        lambda weights: {theirs: weights[ours] for ours, theirs in names.items()},
    )


def layer_norm(epsilon: float, prefix: str, name: str | None = None) -> Part:
    return renamed(LayerNorm(epsilon), {"scale": f"{prefix}.weight", "shift": f"{prefix}.bias"}, name)


def dense(size: int, prefix: str) -> Part:
    def convert(published: Published, shape: Shape) -> dict[str, Values]:
        return {"weight": published(f"{prefix}.weight").T, "bias": published(f"{prefix}.bias")}

    return Part(Entry(Dense(size)), convert)


def attention(heads: int, prefix: str, output: str) -> Part:
    """The queries, keys and values are published apart, under `prefix`."""

    def convert(published: Published, shape: Shape) -> dict[str, Values]:
        thirds = [f"{prefix}.{third}" for third in ("query", "key", "value")]
        return {
            "qkv_weight": np.concatenate([published(f"{third}.weight") for third in thirds]).T,
            "qkv_bias": np.concatenate([published(f"{third}.bias") for third in thirds]),
            "out_weight": published(f"{output}.weight").T,
            "out_bias": published(f"{output}.bias"),
        }

    return Part(Entry(Attention(heads, rotary=False)), convert)


def filters_last(weight: Values) -> Values:
    """PyTorch has (filters, channels, height, width)."""
    return weight.transpose(2, 3, 1, 0)
