"""Sentences as sequences of words: CoNLL's lines with their tags, or plain texts that are cut into words."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nettrain.data.features.ngrams import split_words
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.files.sentences import DOCUMENT_MARK, fields_of, holds_tagged_words
from nettrain.data.readers.rows import Request, Rows, Words, no_rows
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.errors import DataError


class Word(NamedTuple):
    text: str
    tag: str
    start: int  # its first character in its sentence, from 0
    place: str  # for a message


class SentenceReader(StepReader):
    """A row for each word."""

    names: tuple[str, ...] = ("token",)
    free_text, model_format = (0,), "conll"

    def __init__(self, name: object, request: Request, sentences: Iterable[list[Word]]) -> None:
        super().__init__(name, request)
        self.sentences = list(sentences)
        self.words = [word for sentence in self.sentences for word in sentence]
        if not self.words:
            raise no_rows(self)
        self.lengths, self.textual = np.array(list(map(len, self.sentences))), (0, 1)
        if any(word.tag for word in self.words):
            self.names, self.labels, self.nominal = ("token", "tag"), (1,), (1,)

    def chunks(self, wanted: Collection[int], text: Collection[int], whole: bool) -> Iterator[Rows]:
        yield Rows(len(self.words), {at: Words.of(str(word[at]) for word in self.words) for at in wanted})

    def locate(self, row: int) -> str:
        return self.words[row].place

    def locate_sequence(self, sequence: int) -> str:
        return self.sentences[sequence][0].place


def open_sentences(path: Path, request: Request) -> SentenceReader:
    """A model of tags also takes plain text, with a sentence on each line."""
    numbered = enumerate(read_lines(path, request.reading.encoding), 1)
    lines = [
        (f"{path}:{number}", line.lstrip("\ufeff"))  # Joined files each bring a byte order mark.
        for number, line in islice(numbered, request.reading.skip or 0, None)
    ]
    if request.every_row and not holds_tagged_words(path, [line for _, line in lines], expected=True):
        return SentenceReader(path, request, (words_in(line.rstrip("\r\n"), place) for place, line in lines))
    return SentenceReader(path, request, _tagged(lines))


def words_in(text: str, place: str) -> list[Word]:
    """An empty text is one empty word, so that it gets an answer."""
    words, end = [], 0
    for word in split_words(text) or [""]:
        words.append(Word(word, "", start := text.index(word, end), place))
        end = start + len(word)
    return words


def _tagged(lines: list[tuple[str, str]]) -> Iterator[list[Word]]:
    """A line's first field is its word and its last the tag. Words are taken to be one space apart."""
    sentence, width = list[Word](), 0
    for place, line in [*lines, ("", "")]:
        if (fields := fields_of(line)) is None:
            continue
        if not fields or fields[0] == DOCUMENT_MARK:
            if sentence:
                yield sentence
            sentence = []
            continue
        if len(fields) != (width := width or len(fields)):
            raise DataError(
                f"{place}: this line has {len(fields)} field(s), and those before it have {width}. Give each "
                "a word and its tag, with a blank line between sentences."
            )
        start = sentence[-1].start + len(sentence[-1].text) + 1 if sentence else 0
        sentence.append(Word(fields[0], fields[-1] if width > 1 else "", start, place))
