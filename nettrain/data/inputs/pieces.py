"""An input that is a column of text, cut into word pieces by a pretrained encoder's tokenizer."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.roles import Roles
from nettrain.data.features.features import Features
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.tokenizer import Tokenizer, TokenizerSource
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.main import Opened
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.inputs.text import TextColumn, token_rows
from nettrain.data.readers.rows import Indices, Reader
from nettrain.data.settings import DataSettings
from nettrain.errors import ConfigError
from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.spec import InputSpec

TEXTS_AT_ONCE = 2048  # The library keeps far more of each text than its tokens' numbers.


@dataclass(frozen=True, eq=False)
class Pieces(TextColumn):
    kind: ClassVar[str] = "pieces"
    noun: ClassVar[str] = "a pretrained encoder's word pieces"

    tokenizer: Tokenizer = Tokenizer("", 0, 0)
    window: int = 0  # A text keeps at most so many tokens, counting those that mark its start and end.

    @property
    def spec(self) -> InputSpec:
        return InputSpec((self.steps, 1), ragged=self.ragged, tokens=self.tokenizer.size)

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        return cls(Features.none(), tokenizer=tokenizer_of(settings)).kept(cells, rows, settings)

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        column, window = cells.reader.title(cells.picks.texts[0]), settings.window or self.window
        own = replace(self, text=column, window=window)
        lengths = np.array(list(map(len, own._cut(cells.texts(rows))[0])))
        return own._with_lengths(lengths, settings.stepwise)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        texts, long = self._cut(cells.texts(rows))
        if long:
            note(
                f"{sightings.place}: {long:,} text(s) are cut off at the `window` of {self.window:,} tokens."
            )
        return piece_rows(texts)

    def missing(self) -> Examples:
        """An empty text."""
        return piece_rows(self._cut([""])[0])

    def _cut(self, texts: list[str]) -> tuple[list[list[int]], int]:
        """Returns the numbers of each text's tokens, and how many texts were cut off."""
        tokenizer, numbers, long = self.tokenizer.opened(self.window), [], 0
        for first in range(0, len(texts), TEXTS_AT_ONCE):
            for each in tokenizer.encode_batch_fast(texts[first : first + TEXTS_AT_ONCE]):
                numbers.append(each.ids or [self.tokenizer.padding])  # A sequence needs a step.
                long += bool(each.overflowing)
        return numbers, long

    @property
    def meaning(self) -> str:
        return f"text, as at most {self.window:,} word pieces"

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        return cls._alone(reader, roles) if isinstance(settings.tokens, TokenizerSource) else None

    @classmethod
    def _of_record(cls, features: Features, record: dict[str, Any]) -> Self:
        return replace(cls(features, **record), tokenizer=Tokenizer(**record["tokenizer"]))


def tokenizer_of(settings: InputSettings) -> Tokenizer:
    if not isinstance(source := settings.tokens, TokenizerSource) or source.read is None:
        raise ConfigError(
            "`tokens` names a pretrained encoder, but no `pretrained` entry reads that text. Remove the key: "
            "such an entry brings its own tokenizer."
        )
    return source.read()


def piece_rows(texts: list[list[int]]) -> Examples:
    return token_rows(np.fromiter(chain.from_iterable(texts), np.int32), np.array(list(map(len, texts)), int))
