"""Text as tokens: how it is cut, and the vocabulary that numbers them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nettrain.data.columns.matching import some_of
from nettrain.data.features.ngrams import split_words, words_of
from nettrain.data.readers.rows import composed
from nettrain.data.targets.settings import TokenUnit
from nettrain.notes import note

UNKNOWN_TOKEN = "<unknown>"  # It is number 0. No text is cut into a token like it.
MOST_TOKENS = 50_000
MANY_WORDS = 1000  # Among more, those seen once count as unknown, so that the unknown token is learnt too.


def cut(text: str, unit: TokenUnit, running: bool) -> Sequence[str]:
    """Running text keeps its capitals and the ends of its lines, since a model is to write it."""
    text = composed(re.sub(r"\r\n?", "\n", text))
    if unit == "characters":
        return text
    if not running:
        return words_of(text)
    return [word for line in text.split("\n") for word in (*split_words(line), "\n")][:-1]


def spaced(token: str, previous: str, unit: TokenUnit) -> str:
    """Returns a token as it is written after the `previous` text.

    A word gets a space before it, and a sign does not.
    """
    starts_word = unit == "words" and token[0].isalnum() and previous[-1:].strip()
    return f" {token}" if starts_word else token


@dataclass(frozen=True)
class Tokens:
    unit: TokenUnit
    vocabulary: tuple[str, ...]

    @classmethod
    def fit(cls, unit: TokenUnit, texts: Iterable[Sequence[str]]) -> "Tokens":
        counts = Counter(token for text in texts for token in text if token != UNKNOWN_TOKEN)
        least = 2 if unit == "words" and len(counts) > MANY_WORDS else 1
        kept = sorted(counts, key=lambda token: (-counts[token], token))[: MOST_TOKENS - 1]
        return cls(unit, (UNKNOWN_TOKEN, *sorted(token for token in kept if counts[token] >= least)))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.vocabulary)}

    def encode(self, tokens: Sequence[str], place: str, trained_on: bool = False) -> NDArray[np.int32]:
        numbers = self._numbers
        codes = np.fromiter((numbers.get(token, 0) for token in tokens), np.int32, len(tokens))
        unknown = [at for at in np.flatnonzero(codes == 0).tolist() if tokens[at] != UNKNOWN_TOKEN]
        if unknown and not trained_on:
            examples = some_of(list(dict.fromkeys(tokens[at] for at in unknown[:100])), 3)
            note(
                f"{place}: {len(unknown):,} of {len(codes):,} {self.unit} were not learnt in training "
                f"({examples}), and become the unknown token."
            )
        return codes
