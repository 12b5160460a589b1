"""ResNet (He and others, arXiv 1512.03385), as timm publishes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nettrain.layers import LAYERS, BatchNorm, Conv, Expression, GlobalPool, MaxPool
from nettrain.layers.base import Size
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import (
    ImageArchitecture,
    Part,
    Pool,
    ReadJson,
    Unsupported,
    filters_last,
    renamed,
)

SIZES: dict[str, dict[str, Any]] = {
    "resnet18": {"blocks": [2, 2, 2, 2]},
    "resnet34": {"blocks": [3, 4, 6, 3]},
    "resnet50": {"blocks": [3, 4, 6, 3], "bottleneck": True},
}
MODEL_ARGS = {"layers": "blocks", "channels": "channels"}  # those of timm's that we have, and our names
STEM_FILTERS, EXPANSION = 64, 4
NORM = {"scale": "weight", "shift": "bias", "running_mean": "running_mean", "running_variance": "running_var"}


@dataclass(frozen=True, kw_only=True)
class ResNet(ImageArchitecture):
    """Four stages of residual blocks. Each stage but the first halves the image, in a 3 × 3 convolution."""

    kind = "resnet"
    unused = ("fc.", ".num_batches_tracked")

    blocks: tuple[Size, Size, Size, Size]
    channels: tuple[Size, Size, Size, Size] = (64, 128, 256, 512)
    bottleneck: bool = False

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if config.get("architecture") not in SIZES:
            return None
        arguments, images = config.get("model_args", {}), config.get("pretrained_cfg", config)
        if others := sorted(arguments.keys() - MODEL_ARGS.keys()):
            raise Unsupported(f"{config['architecture']} with the model_args {', '.join(others)}")
        if (pool := config.get("global_pool", "avg")) != "avg":
            raise Unsupported(f"{config['architecture']} with the global_pool {pool!r}")
        options = SIZES[config["architecture"]] | {MODEL_ARGS[key]: value for key, value in arguments.items()}
        options |= {"pixels": images["input_size"][-1]} if "input_size" in images else {}
        options |= {"interpolation": "bicubic"} if images.get("interpolation") == "bicubic" else {}
        options |= {"crop_fraction": min(images["crop_pct"], 1)} if images.get("crop_pct") else {}
        return options | {
            ours: images[key] for ours, key in (("mean", "mean"), ("deviation", "std")) if key in images
        }

    def block_ends(self) -> list[str]:
        stages = enumerate(self.blocks, start=1)
        return [f"stage{stage}_{number + 1}" for stage, count in stages for number in range(count)]

    def parts(self, pool: Pool | None = None) -> list[Part]:
        """With no pooling, it gives the last block's image."""
        *body, _ = super().parts()
        return body if pool == "none" else [*body, Part(Entry(GlobalPool(pool or "mean")))]

    def body(self) -> Iterator[Part]:
        yield from _normed_conv("conv1", "bn1", STEM_FILTERS, kernel=7, stride=2)
        yield _relu("stem_conv")
        yield Part(Entry(MaxPool(3, stride=2, padding=1), name="stem"))
        source, width = "stem", STEM_FILTERS
        for stage, (count, channels) in enumerate(zip(self.blocks, self.channels, strict=True), start=1):
            for number in range(count):
                name, stride = f"stage{stage}_{number + 1}", 2 if stage > 1 and number == 0 else 1
                yield from self._block(f"layer{stage}.{number}", source, width, channels, stride, name)
                source, width = name, channels * (EXPANSION if self.bottleneck else 1)
        yield Part(Entry(GlobalPool()))

    def _block(
        self, prefix: str, source: str, width: int, channels: int, stride: int, name: str
    ) -> Iterator[Part]:
        """It reads the entry `source`, which has `width` channels, and its result is called `name`."""
        if self.bottleneck:
            convs = [(channels, 1, 1), (channels, 3, stride), (channels * EXPANSION, 1, 1)]
        else:
            convs = [(channels, 3, stride), (channels, 3, 1)]
        skip, outputs = source, convs[-1][0]
        if stride > 1 or outputs != width:
            skip, published = f"{name}_skip", f"{prefix}.downsample"
            yield from _normed_conv(f"{published}.0", f"{published}.1", outputs, 1, stride, name=skip)
        for place, sizes in enumerate(convs, start=1):
            if place > 1:
                yield _relu()
            published_names = f"{prefix}.conv{place}", f"{prefix}.bn{place}"
            yield from _normed_conv(*published_names, *sizes, source=source if place == 1 else None)
        yield Part(Entry(Expression(f"relu(x + {skip})"), name=name))


def _normed_conv(
    conv: str,
    norm: str,
    filters: int,
    kernel: int,
    stride: int,
    *,
    source: str | None = None,
    name: str | None = None,
) -> Iterator[Part]:
    layer = Conv(filters, kernel, stride, padding=kernel // 2, bias=False)
    yield Part(
        Entry(layer, source=source),
        lambda published, image: {"weight": filters_last(published(f"{conv}.weight"))},
    )
    yield renamed(BatchNorm(), {ours: f"{norm}.{theirs}" for ours, theirs in NORM.items()}, name)


def _relu(name: str | None = None) -> Part:
    return Part(Entry(LAYERS["relu"](), name))
