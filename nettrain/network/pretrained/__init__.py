"""The `pretrained` entry: a published network, written out in our own layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NewType

from nettrain.layers import Concat, GlobalPool, Softmax
from nettrain.layers.base import register
from nettrain.network.entries import Block, Entry
from nettrain.network.pretrained.architecture import Architecture, Part, Pool, Unsupported
from nettrain.network.pretrained.bert import Bert
from nettrain.network.pretrained.chronos import CHRONOS_2, Chronos
from nettrain.network.pretrained.dinov2 import Dinov2
from nettrain.network.pretrained.gpt2 import Gpt2
from nettrain.network.pretrained.language_model import LanguageModel, head_after
from nettrain.network.pretrained.llama import Llama
from nettrain.network.pretrained.resnet import ResNet
from nettrain.network.pretrained.whisper import Whisper

__all__ = [
    "ARCHITECTURES",
    "SUPPORTED",
    "Architecture",
    "Pretrained",
    "Repository",
    "Unsupported",
    "with_known_architectures",
    "with_output_layers",
]

Repository = NewType("Repository", str)  # OWNER/NAME on the Hugging Face hub, or a folder's absolute path

ARCHITECTURES: dict[str, type[Architecture]] = {
    each.kind: each for each in (ResNet, Dinov2, Whisper, Bert, Gpt2, Llama, Chronos)
}
SUPPORTED = (
    "These are supported: timm's ResNets 18, 34 and 50, such as timm/resnet18.a1_in1k and "
    "timm/resnet50.a1_in1k; DINOv2, such as facebook/dinov2-small; Whisper, such as openai/whisper-tiny; "
    "for text BERT, DistilBERT, RoBERTa and XLM-R, such as sentence-transformers/all-MiniLM-L6-v2; for "
    "running text GPT-2 and Llama, such as distilbert/distilgpt2 and HuggingFaceTB/SmolLM2-135M; and for "
    "forecasts amazon/chronos-2."
)


@register("pretrained", main="model")
@dataclass(frozen=True)
class Pretrained(Block):
    """A published network without its classifier. It gives pooled features of an image, a sound or a text."""

    model: Repository
    # A run fills this in from the model's config.json, and so never needs that again.
    architecture: Architecture | None = None
    pool: Pool | None = None  # of the steps or pixels, in place of the published pooling
    layers: Literal["last", "all"] = "last"  # the blocks whose outputs it gives

    def entries(self) -> list[Entry]:
        return [part.entry for part in self.parts()]

    def parts(self) -> list[Part]:
        if self.architecture is None:
            raise ValueError(
                f"train.blend cannot bring in {self.model}, which is not in the config's own network. "
                "Compare pretrained networks with `nettrain sweep`."
            )
        parts = self.architecture.parts(self.pool)
        return self._with_every_block(parts) if self.layers == "all" else parts

    def _with_every_block(self, parts: list[Part]) -> list[Part]:
        """The earlier blocks' outputs, by default as their means, and then the usual features."""
        *earlier, _ = self.block_ends()
        *body, last = parts
        own = last.entry.name or "features"
        parts = [*body, replace(last, entry=replace(last.entry, name=own))]
        if self.pool != "none":
            pool = GlobalPool(self.pool or "mean")
            parts += [Part(Entry(pool, name=f"{name}_pooled", source=name)) for name in earlier]
            earlier = [f"{name}_pooled" for name in earlier]
        return [*parts, Part(Entry(Concat((*earlier, own))))]

    def block_ends(self) -> list[str]:
        return self.architecture.block_ends() if self.architecture else []


def with_known_architectures(entries: Sequence[Entry], earlier: Sequence[Entry]) -> tuple[Entry, ...]:
    """Fills in those that the `earlier` entries give for the same model."""
    layers = (entry.layer for entry in earlier)
    known: dict[str, Architecture | None] = {CHRONOS_2: Chronos()}  # So a blend can bring it in.
    known |= {each.model: each.architecture for each in layers if isinstance(each, Pretrained)}
    return with_output_layers(
        [
            replace(entry, layer=replace(layer, architecture=known.get(layer.model)))
            if isinstance(layer := entry.layer, Pretrained) and layer.architecture is None
            else entry
            for entry in entries
        ]
    )


def with_output_layers(entries: Sequence[Entry]) -> tuple[Entry, ...]:
    """A softmax that reads a language model is that model's output layer, as far as its options allow."""
    filled = list(entries)
    for position, layer in enumerate(entry.layer for entry in entries):
        model = layer.architecture if isinstance(layer, Pretrained) else None
        if isinstance(model, LanguageModel) and (at := head_after(entries, position)):
            head = entries[at].layer
            assert isinstance(head, Softmax)
            if head.tied and not model.tied:
                raise entries[at].error(
                    f"this {model.kind} has its own output layer, which tied would lose. Leave it out."
                )
            own = replace(head, tied=model.tied if head.tied is None else head.tied, bias=bool(head.bias))
            filled[at] = replace(entries[at], layer=own)
    return tuple(filled)
