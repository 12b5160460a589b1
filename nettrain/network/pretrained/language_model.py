"""What the published language models have in common."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge

from nettrain.layers import Expression, Layer, Softmax
from nettrain.layers.base import Size
from nettrain.layers.norms import Epsilon
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import Architecture, Part, Pool, Published, Unsupported, Values
from nettrain.plan import Shape

Token = Annotated[int, Ge(0)]
OUTPUT = "lm_head.weight"
WINDOW = 1024  # at most, unless the config gives one


@dataclass(frozen=True, kw_only=True)
class LanguageModel(Architecture):
    """Gives each step's features, from which a softmax head predicts the next token."""

    class_name: ClassVar[str]  # in Hugging Face's transformers
    prefix: ClassVar[str]  # of the published tensors' names, but for the output layer's
    table: ClassVar[str]  # the name of the tokens' embedding
    keys: ClassVar[Mapping[str, str]]  # of config.json, by the option that each gives
    fixed: ClassVar[
        Mapping[str, tuple[Any, ...]]
    ]  # Other keys, with the values that we have, the default first

    vocabulary: Size
    width: Size
    inner_width: Size
    blocks: Size
    heads: Size
    positions: Size  # the most tokens that it can read
    epsilon: Epsilon = 1e-5
    tied: bool  # whether its output layer is the embedding's table
    start_token: Token = 0
    end_tokens: tuple[Token, ...] = ()

    @property
    def window(self) -> int:
        return min(self.positions, WINDOW)

    @classmethod
    def options_in(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        for key, values in cls.fixed.items():
            if config.get(key, values[0]) not in values:
                raise Unsupported(f"{cls.kind} with {key} {config[key]}")
        options = {ours: config[key] for ours, key in cls._all_keys().items() if config.get(key) is not None}
        ends = config.get("eos_token_id")
        return options | {"end_tokens": [] if ends is None else np.ravel(ends).tolist()}

    @classmethod
    def _all_keys(cls) -> dict[str, str]:
        common = {"vocabulary": "vocab_size", "tied": "tie_word_embeddings", "start_token": "bos_token_id"}
        return common | dict(cls.keys)

    def published_config(self) -> dict[str, Any]:
        """The config.json that describes it."""
        ends = self.end_tokens
        return {
            "architectures": [self.class_name],
            "model_type": self.kind,
            **{key: getattr(self, ours) for ours, key in self._all_keys().items()},
            **{key: values[0] for key, values in self.fixed.items()},
            "eos_token_id": ends[0] if len(ends) == 1 else list(ends) or None,
        }

    def body(self) -> Iterator[Part]:
        raise NotImplementedError

    def parts(self, pool: Pool | None = None) -> list[Part]:
        if pool:
            raise ValueError(
                f"pool is for text encoders, and a {self.kind} answers for each step. Remove it."
            )
        return list(self.body())

    def output_part(self, head: Layer) -> Part:
        """Makes the part for a head with a matrix of its own. A tied model's is a copy of the table."""

        def convert(published: Published, shape: Shape) -> dict[str, Values]:
            weight = published(self.table if self.tied else OUTPUT).T
            return {"weight": weight, "bias": np.zeros(self.vocabulary)}

        return Part(Entry(head), convert, lambda weights: {OUTPUT: weights["weight"].T})

    def own_name(self, published: str) -> str:
        return published.removeprefix(self.prefix)

    def block_ends(self) -> list[str]:
        return [f"block{number + 1}" for number in range(self.blocks)]


def head_after(entries: Sequence[Entry], position: int) -> int | None:
    """The position of a softmax that directly follows that entry, and so reads it."""
    following = entries[min(position + 1, len(entries) - 1)]
    is_read = following.source in (None, entries[position].name)
    return position + 1 if is_read and isinstance(following.layer, Softmax) else None


def residual(skip: str, name: str) -> Part:
    return Part(Entry(Expression(f"x + {skip}"), name))
