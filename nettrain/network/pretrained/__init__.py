"""The `pretrained` entry: a published network, written out in our own layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NewType

from nettrain.layers.base import register
from nettrain.network.entries import Block, Entry
from nettrain.network.pretrained.architecture import Architecture, Unsupported
from nettrain.network.pretrained.dinov2 import Dinov2
from nettrain.network.pretrained.resnet import ResNet

__all__ = [
    "ARCHITECTURES",
    "SUPPORTED",
    "Architecture",
    "Pretrained",
    "Repository",
    "Unsupported",
    "with_known_architectures",
]

Repository = NewType("Repository", str)  # OWNER/NAME on the Hugging Face hub, or a folder's absolute path

ARCHITECTURES: dict[str, type[Architecture]] = {each.kind: each for each in (ResNet, Dinov2)}
SUPPORTED = (
    "These are supported: timm's ResNets 18, 34 and 50, such as timm/resnet18.a1_in1k and "
    "timm/resnet50.a1_in1k; and DINOv2, such as facebook/dinov2-small."
)


@register("pretrained", main="model")
@dataclass(frozen=True)
class Pretrained(Block):
    """A published network without its classifier. It takes pixels of 0 to 1, and gives pooled features."""

    model: Repository
    # A run fills this in from the model's config.json, and so never needs that again.
    architecture: Architecture | None = None

    def entries(self) -> list[Entry]:
        if self.architecture is None:
            raise ValueError(
                f"train.blend cannot bring in {self.model}, which is not in the config's own network. "
                "Compare pretrained networks with `nettrain sweep`."
            )
        return [part.entry for part in self.architecture.parts()]

    def block_ends(self) -> list[str]:
        return self.architecture.block_ends() if self.architecture else []


def with_known_architectures(entries: Sequence[Entry], earlier: Sequence[Entry]) -> tuple[Entry, ...]:
    """Fills in those that the `earlier` entries give for the same model."""
    known = {each.layer.model: each.layer for each in earlier if isinstance(each.layer, Pretrained)}
    return tuple(
        replace(entry, layer=known.get(layer.model, layer))
        if isinstance(layer := entry.layer, Pretrained) and layer.architecture is None
        else entry
        for entry in entries
    )
