"""An input that is running text, in which each token's label is the next. Windows of it are the rows."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.features.tokens import Tokens, cut, spaced
from nettrain.data.inputs.forms import TEXT_COLUMN, CellForm
from nettrain.data.inputs.pieces import Pieces
from nettrain.data.inputs.text import Text, TextColumn, token_rows
from nettrain.data.readers import Data
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.received import Received
from nettrain.data.readers.rows import Array
from nettrain.data.readers.shards import is_sharded, matches
from nettrain.data.source import Reading, Source
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.rows import RaggedRows

CHARACTERS_AT_ONCE = 1 << 18
NO_CHARACTER = "\N{REPLACEMENT CHARACTER}"  # what a tokenizer makes of bytes that are not yet one
END_OF_A_LINE = re.compile(r"(?<=\w)\n")  # No token reaches from a word into the break after it.


@dataclass(frozen=True, eq=False)
class Running(TextColumn):
    """What every way to cut running text shares."""

    loader = "running text"
    commands = ("predict", "embed", "generate")
    first_written: ClassVar[int] = 0  # `generate` writes no token with a lower number.

    @property
    def predicts_itself(self) -> bool:
        return True

    @property
    def reach(self) -> int:
        """The most tokens that `generate` sees at once."""
        return self.steps

    @property
    @abstractmethod
    def vocabulary(self) -> tuple[str, ...]:
        """A name for each token."""

    @abstractmethod
    def fitted(self, tokens: Sequence[Any], window: int, keeps_tokens: bool) -> Self:
        """Fits it to the training text. With `keeps_tokens`, its vocabulary stays as it is."""

    @abstractmethod
    def cut(self, text: str) -> Sequence[Any]:
        """Its tokens, as `codes` takes them."""

    @abstractmethod
    def codes(self, tokens: Sequence[Any], place: str, trained_on: bool = False) -> Array:
        """The tokens' numbers."""

    @abstractmethod
    def prompt_codes(self, prompt: str) -> list[int]:
        """Returns the prompt's tokens. Even an empty prompt has one."""

    @abstractmethod
    def written(self, prompt: str, codes: Iterable[int]) -> Iterator[str]:
        """The text of the tokens that follow the prompt, as soon as it is known."""

    def meanings(self) -> dict[str, str]:
        return {RunningText.kind: self.meaning}

    def column_forms(self, labels: tuple[str, ...]) -> dict[str, CellForm]:
        return {TEXT_COLUMN: CellForm("text", "The end")}

    def codes_in(self, data: Data, reading: Reading) -> Array:
        return self.codes(long_enough(self.cut(read_text(data, reading)), str(data.path)), str(data.path))

    def windows(self, codes: Array, labels: Array | None = None) -> Examples:
        """One after another. The last may be short."""
        lengths = np.diff(np.r_[np.arange(0, len(codes), self.steps), len(codes)])
        rows = token_rows(codes, lengths)
        return rows if labels is None else rows.with_fields(labels=RaggedRows.of(labels, lengths))


@dataclass(frozen=True, eq=False)
class RunningText(Running, Text):
    """Cut into characters or words."""

    kind: ClassVar[str] = "running text"
    first_written: ClassVar[int] = 1  # past the unknown token

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return self.tokens.vocabulary

    def fitted(self, tokens: Sequence[str], window: int, keeps_tokens: bool) -> Self:
        return self if keeps_tokens else replace(self, tokens=Tokens.fit(self.tokens.unit, [tokens]))

    def cut(self, text: str) -> Sequence[str]:
        return cut(text, self.tokens.unit, running=True)

    def codes(self, tokens: Sequence[str], place: str, trained_on: bool = False) -> Array:
        return self.tokens.encode(tokens, place, trained_on)

    def prompt_codes(self, prompt: str) -> list[int]:
        start = self.vocabulary.index("\n") if "\n" in self.vocabulary else 1
        return self.codes(self.cut(prompt), "The prompt").tolist() or [start]

    def written(self, prompt: str, codes: Iterable[int]) -> Iterator[str]:
        previous = prompt[-1:]
        for code in codes:
            yield (previous := spaced(self.vocabulary[code], previous, self.tokens.unit))


@dataclass(frozen=True, eq=False)
class RunningPieces(Running, Pieces):
    """Cut by a pretrained language model's tokenizer."""

    kind: ClassVar[str] = "running pieces"

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        names = map(self.tokenizer.whole.id_to_token, range(self.tokenizer.size))
        return tuple(name or f"<unused {number}>" for number, name in enumerate(names))

    @property
    def reach(self) -> int:
        """The window, even where the training text was shorter."""
        return self.window

    @property
    def meaning(self) -> str:
        return f"{self.tokenizer.size:,} different word pieces"

    def fitted(self, tokens: Sequence[int], window: int, keeps_tokens: bool) -> Self:
        return replace(self, window=window)

    def cut(self, text: str) -> Sequence[int]:
        """The library keeps far more of a text than its tokens' numbers, so it gets a stretch at a time."""
        own, text = self.tokenizer.whole, str(cut(text, "characters", running=True))
        codes, start = list[int](), 0
        while start < len(text) or not start:
            found = END_OF_A_LINE.search(text, start + CHARACTERS_AT_ONCE)
            end = found.start() if found else len(text) + 1
            codes += own.encode_batch_fast([text[start:end]], add_special_tokens=not start)[0].ids
            start = end
        return codes

    def codes(self, tokens: Sequence[int], place: str, trained_on: bool = False) -> Array:
        return np.array(tokens, np.int32)

    def prompt_codes(self, prompt: str) -> list[int]:
        return list(self.cut(prompt)) or [self.tokenizer.start]

    def written(self, prompt: str, codes: Iterable[int]) -> Iterator[str]:
        """Ends at a token that ends a text. Bytes wait until they make a character, or are left out."""
        own, waiting = self.tokenizer.whole, list[int]()
        # Some tokenizers drop the space that starts a text, so all later tokens are decoded after a letter.
        letter = own.encode("a", add_special_tokens=False).ids
        before = letter if prompt else []

        def text() -> str:
            return str(own.decode(before + waiting).removeprefix(own.decode(before)))

        for code in takewhile(lambda code: code not in self.tokenizer.ends, codes):
            waiting.append(code)
            if not (new := text()).endswith(NO_CHARACTER):
                yield new.replace(NO_CHARACTER, "")
                before, waiting = letter, []
        if rest := text().replace(NO_CHARACTER, ""):
            yield rest


def read_text(data: Data, reading: Reading) -> str:
    """Several files follow one another in the order of their names."""
    if isinstance(data, Received):
        return data.text()
    if not isinstance(data, Source) or data.labels:
        raise DataError("A model of running text reads a file of text, without labels. Give its path alone.")
    paths: list[Path] = matches(data.path) if is_sharded(data.path) else [data.path]
    text = "".join(line for path in paths for line in read_lines(path, data.encoding or reading.encoding))
    if "\0" in text:
        raise DataError(
            f"{data.path} holds zero bytes, which text does not. If it is UTF-16, set `data.encoding`."
        )
    return text


def long_enough(tokens: Sequence[Any], place: str) -> Sequence[Any]:
    if len(tokens) < 2:
        raise DataError(
            f"{place} has {len(tokens)} token(s), and it takes two to predict one. Give more text."
        )
    return tokens
