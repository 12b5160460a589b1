"""Labels that are text, as the tokens that a `ctc` head spells them with."""

from collections.abc import Sequence

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import Array, Indices, Words
from nettrain.data.settings import TokenUnit
from nettrain.examples import UNKNOWN_LABEL
from nettrain.notes import warn

SEPARATORS: dict[TokenUnit, str] = {"characters": "", "words": " "}


def tokens_in(transcript: str, unit: TokenUnit) -> Sequence[str]:
    """Any run of white space is one space. Capitals and punctuation are kept."""
    return transcript.split() if unit == "words" else " ".join(transcript.split())


def fit_tokens(labels: Words, rows: Indices, unit: TokenUnit) -> tuple[str, ...]:
    return tuple(sorted({token for each in labels.present(rows) for token in tokens_in(each, unit)}))


def spelt(transcripts: Sequence[str], known: Sequence[str], unit: TokenUnit, place: str) -> Array:
    """A row for each: its tokens' numbers from 1, and then zeros."""
    numbers = {token: number for number, token in enumerate(known, 1)}
    rows = [tokens_in(each, unit) for each in transcripts]
    matrix = np.zeros((len(rows), max(1, *map(len, rows))), np.int32)
    for own, tokens in zip(matrix, rows, strict=True):
        own[: len(tokens)] = [numbers.get(token, UNKNOWN_LABEL) for token in tokens]
    if unknown := [token for tokens in rows for token in tokens if token not in numbers]:
        warn(
            f"{place}: the model cannot write {len(unknown):,} of the labels' {np.count_nonzero(matrix):,} "
            f"{unit}: {some_of(list(dict.fromkeys(unknown)))}. They count as errors, and their rows are "
            "left out of the NLL."
        )
    return matrix
