"""A pretrained model's tokenizer, which cuts text into word pieces. The `tokenizers` library runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nettrain.errors import ModelError
from nettrain.extras import require
from nettrain.network.pretrained import Repository


@dataclass(frozen=True)
class Tokenizer:
    json: str = field(repr=False)  # all of it, in the library's own format
    size: int  # the rows of the encoder's table, which may have some to spare
    padding: int  # the number of the token that fills up a short row
    # Of a language model: the token before a text, and those that end one
    start: int = 0
    ends: tuple[int, ...] = ()

    def opened(self, window: int) -> Any:
        """The library's own, which cuts texts off at the `window` and pads none."""
        self._parsed.enable_truncation(window)
        return self._parsed

    def for_export(self, window: int) -> str:
        """The JSON of one that also pads a batch's texts to its longest."""
        own = _parse(self.json)
        own.enable_truncation(window)
        own.enable_padding(pad_id=self.padding, pad_token=own.id_to_token(self.padding))
        return str(own.to_str())

    @cached_property
    def whole(self) -> Any:
        """The library's own, which neither cuts texts off nor pads them."""
        own = _parse(self.json)
        own.no_padding()
        own.no_truncation()
        return own

    @cached_property
    def _parsed(self) -> Any:
        own = _parse(self.json)
        own.no_padding()
        return own


@dataclass(frozen=True)
class TokenizerSource:
    """What a `pretrained` entry puts under `tokens`. A model stores the tokenizer, so it is seldom read."""

    pretrained: Repository = field(metadata={"help": "The encoder whose tokenizer cuts the text"})
    read: Callable[[], Tokenizer] | None = field(
        default=None, compare=False, repr=False, metadata={"key": None}
    )


def _parse(json: str) -> Any:
    require("tokenizers", "A pretrained model of text")
    import tokenizers

    try:
        return tokenizers.Tokenizer.from_str(json)
    except Exception as error:  # The library raises no class of its own.
        raise ModelError(
            f"The model's tokenizer cannot be read: {error}.\nInstall the pretrained extra again."
        ) from None
