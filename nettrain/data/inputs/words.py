"""Inputs that are sentences with a step for each word, as the format conll gives them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import Names, titled
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.features.features import Features
from nettrain.data.features.sightings import Sightings
from nettrain.data.features.tokenizer import TokenizerSource
from nettrain.data.features.tokens import Tokens
from nettrain.data.inputs.cells import Cells
from nettrain.data.inputs.forms import TEXT_COLUMN
from nettrain.data.inputs.main import Chunk, Ids, Opened
from nettrain.data.inputs.pieces import TEXTS_AT_ONCE, Pieces, piece_rows
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.inputs.steps import Steps
from nettrain.data.inputs.text import Text, token_rows
from nettrain.data.readers import whole_rows
from nettrain.data.readers.rows import Indices, Reader, Request, composed
from nettrain.data.readers.sequences.sentences import SentenceReader, words_in
from nettrain.data.settings import DataSettings
from nettrain.entities import are_iob, entities_in
from nettrain.errors import DataError
from nettrain.examples import FIRST_WORDS, Examples
from nettrain.notes import note
from nettrain.rows import RaggedRows
from nettrain.spec import PIECES, InputSpec


@dataclass(frozen=True, eq=False)
class Sentences(Steps):
    """What both ways to encode words share: how they are read, and what predictions say of them."""

    @property
    def request(self) -> dict[str, Any]:
        return {"sentences": True}

    @property
    def columns(self) -> tuple[str, ...]:
        return (TEXT_COLUMN,)

    def has_entities(self, classes: tuple[str, ...]) -> bool:
        return self.stepwise and are_iob(classes)

    def adapt(self, reader: Reader, schema: Schema, match: Callable[[Reader], Roles]) -> Opened:
        if not isinstance(reader, SentenceReader):
            reader = _sentences_of(reader)
        return reader, Roles([], reader.labels, texts=(0,))

    def chunk(self, examples: Examples, ids: Ids, cells: Cells) -> Chunk:
        if not self.stepwise:
            return super().chunk(examples, ids, cells)
        words = _reader(cells).words
        own = {
            "token": [word.text for word in words],
            "start": [str(word.start) for word in words],
            "end": [str(word.start + len(word.text)) for word in words],
        }
        return super().chunk(examples, own, cells)

    def spans(self, ids: Ids, predicted: Any, classes: tuple[str, ...]) -> dict[str, Any]:
        if not self.has_entities(classes):
            return {}
        import pyarrow as pa

        numbers = {tag: number for number, tag in enumerate(classes)}
        codes, starts, ends = np.array([numbers[tag] for tag in predicted]), ids["start"], ids["end"]
        rows: list[dict[str, Any]] = [{} for _ in codes]
        for first, last, kind in entities_in(classes, codes, np.equal(ids["step"], "1")):
            words = range(first, last + 1)
            text = "".join(
                (" " if at > first and starts[at] != ends[at - 1] else "") + ids["token"][at] for at in words
            )
            rows[first] = {"entity": kind, "entity_text": text}
            rows[first] |= {"entity_start": int(starts[first]), "entity_end": int(ends[last])}
        types = dict.fromkeys(("entity", "entity_text"), pa.string())
        types |= dict.fromkeys(("entity_start", "entity_end"), pa.int64())
        return {name: pa.array([row.get(name) for row in rows], kind) for name, kind in types.items()}

    def _word_rows(self, codes: Any, cells: Cells, rows: Indices) -> Examples:
        self._check_lengths(lengths := cells.layout.sizes(rows), cells, rows, "Break it up with blank lines.")
        first_words = np.zeros(len(codes), np.int32)
        first_words[np.cumsum(lengths) - lengths] = 1
        marks = {FIRST_WORDS: RaggedRows.of(first_words, lengths)} if self.stepwise else {}
        return token_rows(codes, lengths).with_fields(**marks)


@dataclass(frozen=True, eq=False)
class Words(Sentences, Text):
    """Each word is a token of the training file's own vocabulary. It keeps its capitals, which mark names."""

    kind: ClassVar[str] = "words"
    noun: ClassVar[str] = "tagged words"
    keys: ClassVar[tuple[str, ...]] = ("tokens",)

    @classmethod
    def fit(cls, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        tokens = Tokens.fit("words", [_composed(cells, rows)])
        return cls(Features.none(), text=cells.reader.title(0), tokens=tokens).kept(cells, rows, settings)

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        return self._with_lengths(cells.layout.sizes(rows), settings.stepwise)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        codes = self.tokens.encode(_composed(cells, rows), sightings.place, sightings.were_fitted)
        return self._word_rows(codes, cells, rows)

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        if not isinstance(reader, SentenceReader):
            return None
        if settings.tokens == "characters" or settings.sequence is not None or settings.inputs:
            raise DataError(
                f"{reader.name} holds tagged words, which are its only input and its steps. Remove any "
                "`data.tokens`, `data.sequence` and `data.inputs`."
            )
        return reader, replace(roles, inputs=[], ids={}, texts=(0,))


@dataclass(frozen=True, eq=False)
class WordPieces(Sentences, Pieces):
    """An encoder reads the sentence's pieces, which are the companion input PIECES.

    Each word's own token is the place of its first piece among them. A word without any has the place 0.
    """

    kind: ClassVar[str] = "word pieces"
    noun: ClassVar[str] = "tagged words, in a pretrained encoder's pieces"

    most_pieces: int = 0  # in a training sentence

    @property
    def spec(self) -> InputSpec:
        return InputSpec((self.steps, 1), ragged=self.ragged, tokens=self.window)

    @property
    def companions(self) -> dict[str, InputSpec]:
        return {PIECES: InputSpec((self.most_pieces, 1), ragged=True, tokens=self.tokenizer.size)}

    def kept(self, cells: Cells, rows: Indices, settings: InputSettings) -> Self:
        own = replace(self, text=cells.reader.title(0), window=settings.window or self.window)
        own = replace(own, most_pieces=max(map(len, own._cut_words(cells, rows)[0])))
        return own._with_lengths(cells.layout.sizes(rows), settings.stepwise)

    def encode(self, cells: Cells, rows: Indices, sightings: Sightings) -> Examples:
        pieces, places, long = self._cut_words(cells, rows)
        if long:
            note(
                f"{sightings.place}: {long:,} sentence(s) are cut off at the `window` of {self.window:,} "
                "tokens, so the tags of their last words are guesses. Give shorter sentences."
            )
        return self._word_rows(np.array(places, np.int32), cells, rows) | piece_rows(pieces).named(PIECES)

    def _cut_words(self, cells: Cells, rows: Indices) -> tuple[list[list[int]], list[int], int]:
        """Returns each sentence's pieces, each word's place among them, and how many sentences were cut."""
        tokenizer, sentences = self.tokenizer.opened(self.window), _by_sentence(cells, rows)
        pieces, places, long = [], [], 0
        for first in range(0, len(sentences), TEXTS_AT_ONCE):
            some = sentences[first : first + TEXTS_AT_ONCE]
            for words, each in zip(some, tokenizer.encode_batch(some, is_pretokenized=True), strict=True):
                firsts = {word: at for at, word in reversed(list(enumerate(each.word_ids)))}
                places += [firsts.get(word, 0) for word in range(len(words))]
                pieces.append(each.ids or [self.tokenizer.padding])
                long += bool(each.overflowing)
        return pieces, places, long

    @classmethod
    def claim(
        cls, reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, earlier: Any
    ) -> Opened | None:
        is_own = isinstance(settings.tokens, TokenizerSource)
        return Words.claim(reader, roles, settings, stepwise, earlier) if is_own else None


def _reader(cells: Cells) -> SentenceReader:
    assert isinstance(cells.reader, SentenceReader)
    return cells.reader


def _composed(cells: Cells, rows: Indices) -> list[str]:
    return list(map(composed, cells.texts(cells.layout.rows_of(rows))))


def _by_sentence(cells: Cells, rows: Indices) -> list[list[str]]:
    words, ends = _composed(cells, rows), np.cumsum(cells.layout.sizes(rows)).tolist()
    return [words[start:end] for start, end in pairwise([0, *ends])]


def _sentences_of(table: Reader) -> SentenceReader:
    if not table.is_table or (at := Names(titled(table), table.name).one(TEXT_COLUMN)) is None:
        raise DataError(
            f"{table.name} has no sentences for the model to tag. Give a file with a word on each line, "
            f"plain text with a sentence on each, or a table with a column {TEXT_COLUMN!r}."
        )
    texts = Sheet(table, whole_rows(table, {at}, {at})).words(at).cells()
    sentences = (words_in(text, f"{table.name}, row {row}") for row, text in enumerate(texts, 1))
    return SentenceReader(table.name, Request(table.reading), sentences)
