"""Entities in IOB tags, such as B-person I-person O. They are found as CoNLL's own scorer finds them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

IOB_TAG = re.compile(r"O|[BIESLU]-\S+")  # E or L is an entity's last word, and S or U its only one.


class Entity(NamedTuple):
    first: int  # its first word
    last: int
    type: str


def are_iob(tags: Sequence[str]) -> bool:
    return all(map(IOB_TAG.fullmatch, tags)) and any(tag != "O" for tag in tags)


def entities_in(tags: Sequence[str], codes: NDArray[Any], first_words: NDArray[Any]) -> list[Entity]:
    """`codes` numbers each word's tag, and `first_words` is true where a sentence starts.

    An I that continues nothing starts an entity. A code of −1 is a tag that the model lacks, so never finds.
    """
    marks = np.array([*(tag[0] for tag in tags), "S"])[codes]
    types = np.array([*(tag[2:] for tag in tags), "?"])[codes]
    inside, is_closed = marks != "O", np.isin(marks, [*"ELSU"])
    is_new = (first_words != 0) | np.isin(marks, [*"BSU"])
    is_new[1:] |= (types[1:] != types[:-1]) | is_closed[:-1]
    firsts, lasts = np.flatnonzero(inside & is_new), np.flatnonzero(inside & np.r_[is_new[1:], True])
    return list(map(Entity, firsts.tolist(), lasts.tolist(), types[firsts].tolist()))


def entity_f1(
    tags: Sequence[str], predicted: NDArray[Any], labels: NDArray[Any], first_words: NDArray[Any]
) -> float | None:
    """An entity is right only with its type and both its ends. None if neither side has any."""
    found, true = (set(entities_in(tags, codes, first_words)) for codes in (predicted, labels))
    return 2 * len(found & true) / (len(found) + len(true)) if found or true else None
