"""Free text as a bag of n-grams: its words, its pairs of neighbouring words, and pieces of its words."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from unicodedata import category, east_asian_width, normalize

import numpy as np
from numpy.typing import NDArray

from nettrain.data.readers.rows import Indices, Words
from nettrain.spec import Embedding

PIECE = 4  # characters
KIND_FACTORS = (1.0, 1.0, 0.5)  # A word has several pieces, which would otherwise drown it.
VECTOR_WIDTH = 16
MOST_NGRAMS = 200_000  # of a column
MOST_SLOTS = 1024
MOST_FITTED_TEXTS = 100_000  # Counting every pair of words in more would take gigabytes.
COVERED_SHARE = 0.95  # of the training texts keep all their n-grams, so a few long ones do not slow the rest


class _Spacing(dict[int, str]):
    """For `str.translate`. A sign is a word by itself. So is a wide character, as those of Chinese and
    Japanese are, which put no spaces between words."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        in_word = category(char)[0] in "LMN" and east_asian_width(char) != "W"
        self[code] = char if in_word else f" {char} "
        return self[code]


_SPACING = _Spacing()


def words_of(text: str) -> list[str]:
    return split_words(normalize("NFKC", text).casefold())


def split_words(text: str) -> list[str]:
    return text.translate(_SPACING).split()


def ngrams_of(text: str) -> set[str]:
    words = words_of(text)
    return {*words, *map(" ".join, pairwise(words)), *chain.from_iterable(map(_pieces, words))}


@lru_cache(maxsize=1 << 15)
def _pieces(word: str) -> list[str]:
    """`#<goo`, `#good` and `#ood>`. No word holds those signs, so a piece is never taken for one."""
    marked = f"<{word}>"
    return [f"#{marked[at : at + PIECE]}" for at in range(len(marked) - PIECE + 1)]


def _kind(ngram: str) -> int:
    """0 for a word, 1 for a pair and 2 for a piece."""
    return 1 if " " in ngram else 2 if ngram[0] == "#" and len(ngram) > 1 else 0


@dataclass(frozen=True)
class Text:
    """A text becomes the codes of the known n-grams that it holds, rising, and then zeros up to `slots`.

    A longer one keeps its lowest codes. `ngrams` has words, then pairs, then pieces, each the commonest
    first, so what goes first is what says least.
    """

    column: str
    ngrams: tuple[str, ...]  # Code 1 is the first.
    factors: tuple[float, ...]  # Rarer n-grams count more.
    slots: int
    width: int = VECTOR_WIDTH

    @classmethod
    def fit(cls, column: str, cells: Words, rows: Indices) -> "Text":
        """Knows the n-grams that occur in two or more rows, or all of them if none does."""
        sample = cells.codes[rows[:: -(-len(rows) // MOST_FITTED_TEXTS)]].tolist()
        counts = Counter(chain.from_iterable(ngrams_of(cells.values[code]) for code in sample))
        repeated = [ngram for ngram, count in counts.items() if count > 1] or list(counts)
        commonest = sorted(repeated, key=lambda ngram: (-counts[ngram], ngram))[:MOST_NGRAMS]
        ngrams = tuple(sorted(commonest, key=_kind))
        rarity = 1 + np.log(len(sample) / np.array([counts[ngram] for ngram in ngrams]))  # IDF
        factors = rarity * [KIND_FACTORS[_kind(ngram)] for ngram in ngrams]
        uncut = cls(column, ngrams, tuple(factors.round(2).tolist()), MOST_SLOTS)
        texts = [cells.values[code] for code in sample if cells.values[code]]
        lengths = [len(uncut.codes(text)) for text in texts[:: 1 + len(texts) // 2000]]
        # Where even the longest costs little more, or little at all, none is cut.
        usual, longest = np.quantile(lengths or [1], [COVERED_SHARE, 1], method="higher")
        slots = longest if longest <= max(1.25 * usual, 128) else max(usual, 128)
        return cls(column, ngrams, uncut.factors, 16 * max(-(-int(slots) // 16), 2))

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(self.column, len(self.ngrams) + 1, self.width, self.slots, (0.0, *self.factors))

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {ngram: code for code, ngram in enumerate(self.ngrams, 1)}

    def codes(self, text: str) -> list[int]:
        return sorted(filter(None, map(self._code_of.get, ngrams_of(text))))[: self.slots]

    def encode(self, cells: Words, rows: Indices) -> NDArray[np.int32]:
        cells = cells.part(rows)
        distinct = np.zeros((len(cells.values), self.slots), np.int32)
        for row, codes in zip(distinct, map(self.codes, cells.values), strict=True):
            row[: len(codes)] = codes
        return np.asarray(distinct[cells.codes])
