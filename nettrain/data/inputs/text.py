"""An input that is a column of text, as a sequence of tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self, get_args

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Features
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.tokens import UNKNOWN_TOKEN, Tokens, cut
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.main import Opened, needed_column
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.inputs.steps import Steps
from nettrain.data.readers.rows import Array, Indices, Reader
from nettrain.data.settings import DataSettings
from nettrain.data.targets.settings import TokenUnit
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.rows import RaggedRows
from nettrain.spec import InputSpec


@dataclass(frozen=True, eq=False)
class TextColumn(Steps):
    """What every way to cut one column into tokens shares."""

    keys: ClassVar[tuple[str, ...]] = ("tokens", "window")

    text: str = ""  # its column

    def meanings(self) -> dict[str, str]:
        return {self.text: self.meaning}

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.text,)

    @staticmethod
    def _alone(reader: Reader, roles: Roles) -> Opened:
        if len(roles.texts) != 1:
            raise DataError(
                f"{reader.name}: the network reads one column of text. Name it as `data.text`, or give "
                "each of several an entry under `data.inputs`."
            )
        (column,) = roles.texts
        if others := [name for name, at in roles.inputs if at != column]:
            raise DataError(
                f"{reader.name}: with `data.tokens` or a text encoder, the network reads the column "
                f"{reader.title(column)!r} alone. Put {some_of(others)} under `data.id` or `data.ignore`. "
                "To learn from them too, move the text to `data.inputs`, or do with its n-grams."
            )
        return reader, replace(roles, inputs=[])

    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        roles = match(reader)
        return reader, replace(roles, texts=(needed_column(reader, roles, self.text, "sequences come"),))


@dataclass(frozen=True, eq=False)
class Text(TextColumn):
    kind: ClassVar[str] = "text"
    noun: ClassVar[str] = "text"

    tokens: Tokens = Tokens("words", ())
    window: int | None = None  # A text keeps at most so many tokens.

    @property
    def spec(self) -> InputSpec:
        return InputSpec((self.steps, 1), ragged=self.ragged, tokens=len(self.tokens.vocabulary))

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        unit = settings.unit or "words"
        texts = [text[: settings.window] for text in _cut(cells, rows, unit)]
        return cls(Features.none(), tokens=Tokens.fit(unit, texts))._for_texts(texts, cells, settings)

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        texts = [text[: settings.window] for text in _cut(cells, rows, self.tokens.unit)]
        return self._for_texts(texts, cells, settings)

    def _for_texts(self, texts: list[Sequence[str]], cells: Cells, settings: InputSettings) -> Self:
        own = replace(self, text=cells.reader.title(cells.picks.texts[0]), window=settings.window)
        return own._with_lengths(np.array(list(map(len, texts))), settings.stepwise)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        texts, window, place = _cut(cells, rows, self.tokens.unit), self.window, sightings.place
        if window and (long := sum(len(text) > window for text in texts)):
            note(
                f"{place}: {long:,} text(s) are cut off after {window:,} {self.tokens.unit}, "
                "as `window` says."
            )
        texts = [text[:window] for text in texts]
        codes = self.tokens.encode(list(chain.from_iterable(texts)), place, sightings.were_fitted)
        lengths = np.array(list(map(len, texts)), int)
        self._check_lengths(lengths, cells, rows, "Set `data.window` to cut texts off.")
        return token_rows(codes, lengths)

    def missing(self) -> Examples:
        """The unknown token."""
        return token_rows(np.zeros(1, np.int32), np.ones(1, int))

    @property
    def meaning(self) -> str:
        return f"{len(self.tokens.vocabulary) - 1:,} different {self.tokens.unit}"

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        return cls._alone(reader, roles) if settings.tokens else None

    @classmethod
    def _of_record(cls, features: Features, record: dict[str, Any]) -> Self:
        tokens = Tokens(**record["tokens"])
        if tokens.unit not in get_args(TokenUnit) or not all(
            isinstance(each, str) for each in tokens.vocabulary
        ):
            raise ValueError("tokens that are not text")
        return replace(cls(features, **record), tokens=tokens)


def token_rows(codes: Array, lengths: Array) -> Examples:
    """Every input has the field `numbers`. That of tokens has no width."""
    numbers = np.zeros((len(codes), 0), np.float32)
    return Examples({"numbers": RaggedRows.of(numbers, lengths), "tokens": RaggedRows.of(codes, lengths)})


def _cut(cells: Cells, rows: Indices, unit: TokenUnit) -> list[Sequence[str]]:
    """An empty text is the unknown token, since a sequence needs a step."""
    return [cut(text, unit, running=False) or [UNKNOWN_TOKEN] for text in cells.texts(rows)]
