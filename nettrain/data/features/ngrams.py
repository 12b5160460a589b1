"""Free text as a bag of n-grams: its words, its pairs of neighbouring words, and pieces of its words."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from unicodedata import category, east_asian_width, normalize

import numpy as np

from nettrain.data.readers.rows import Indices, Words
from nettrain.rows import RaggedRows
from nettrain.spec import Embedding

PIECE = 4  # characters
KIND_FACTORS = (1.0, 1.0, 0.5)  # A word has several pieces, which would otherwise drown it.
VECTOR_WIDTH = 16
MOST_NGRAMS = 200_000  # of a column
MOST_FITTED_TEXTS = 100_000  # Counting every pair of words in more would take gigabytes.


class _Spacing(dict[int, str]):
    """A table for `str.translate` that makes each sign a word by itself.

    So is a wide character, as those of Chinese and Japanese are, which put no spaces between words.
    """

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
    """A text becomes the codes of the known n-grams that it holds, rising.

    `ngrams` has words, then pairs, then pieces, each the commonest first.
    """

    column: str
    ngrams: tuple[str, ...]  # Code 1 is the first.
    factors: tuple[float, ...]  # Rarer n-grams count more.
    slots: int  # A text keeps at most so many codes, the lowest.
    width: int = VECTOR_WIDTH
    longest: int = (
        0  # the codes of the longest training text. If 0, every row is filled up to `slots` with zeros.
    )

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
        text = cls(column, ngrams, tuple(factors.round(2).tolist()), max(len(ngrams), 2))
        longest = sorted({cells.values[code] for code in sample}, key=len)[-100:]
        return replace(text, longest=max([2, *(len(text.codes(each)) for each in longest)]))

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(
            self.column,
            len(self.ngrams) + 1,
            self.width,
            0 if self.longest else self.slots,
            (0.0, *self.factors),
        )

    @property
    def meaning(self) -> str:
        return f"free text, {len(self.ngrams):,} n-grams" + (
            f", at most {self.slots:,} a row" if not self.longest else ""
        )

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {ngram: code for code, ngram in enumerate(self.ngrams, 1)}

    def codes(self, text: str) -> list[int]:
        return sorted(filter(None, map(self._code_of.get, ngrams_of(text))))[: self.slots]

    def encode(self, cells: Words, rows: Indices) -> RaggedRows:
        cells = cells.part(rows)
        distinct = list(map(self.codes, cells.values))
        codes, lengths = (
            np.fromiter(chain.from_iterable(distinct), np.int32),
            np.fromiter(map(len, distinct), int),
        )
        return RaggedRows.of(codes, lengths).take(cells.codes)
