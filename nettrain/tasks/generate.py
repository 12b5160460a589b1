"""Continuing a text with a model that has learnt each next token."""

import re
from collections.abc import Iterator

from nettrain.data.inputs.running_text import Running
from nettrain.engine import Engine
from nettrain.engine.inference.decoder import Decoder, Sampling
from nettrain.errors import InputError
from nettrain.notes import note
from nettrain.storage.model import Model

# What Python makes of bytes that are no character, and JSON of half a character
BROKEN = re.compile(r"[\ud800-\udfff]")


def running_text_of(model: Model) -> Running:
    if not isinstance(text := model.encoding.input, Running):
        raise InputError(
            "generate needs a model of running text, which has `data.format: text`. "
            "For this one, use `nettrain predict`."
        )
    return text


class Writer:
    """Keeps its compiled plans from one text to the next."""

    def __init__(self, text: Running, engine: Engine) -> None:
        self._text, self._decoder = text, Decoder(engine, text.reach, text.first_written)

    def write(self, prompt: str, length: int, sampling: Sampling) -> Iterator[str]:
        """The prompt, and then the text of at most `length` new tokens, piece by piece."""
        if length < 0:
            raise InputError(f"The length is {length}, but it counts the tokens to add. Give 0 or more.")
        if BROKEN.search(prompt):
            note("The prompt has a character that is cut short, or is not UTF-8. It is left out.")
            prompt = BROKEN.sub("", prompt)
        codes = self._text.prompt_codes(prompt)
        yield prompt
        yield from self._text.written(prompt, self._decoder.tokens(codes, length, sampling))
