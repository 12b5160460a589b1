"""What a model stores of its split: enough to repeat it, and to retrain without scoring learnt rows."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nettrain.data.readers.rows import Array

# A row's part is its fold, from 0, or one of these.
TRAINED, VALID, TEST, UNSEEN = -1, -2, -3, -4
_PART_BITS = 9


@dataclass(frozen=True, eq=False)
class SeenRows:
    """The part that each row had in a model's training, or in that of a model which it started from."""

    words: Array  # in order: the high bits of a row's hash, and its part in the low ones

    @classmethod
    def of(cls, hashes: Array, parts: Array) -> "SeenRows":
        """A row that had two parts was learnt by some network that would otherwise be validated on it."""
        words = np.unique(hashes >> _PART_BITS << _PART_BITS | (parts - UNSEEN).astype(np.uint64))
        rows = cls(words)
        firsts = np.flatnonzero(np.r_[True, np.diff(words >> _PART_BITS) > 0])
        lowest, highest = rows.parts[firsts], np.maximum.reduceat(rows.parts, firsts)
        parts = np.where((lowest == highest) | (highest < TRAINED), highest, TRAINED)
        return cls(words[firsts] >> _PART_BITS << _PART_BITS | (parts - UNSEEN).astype(np.uint64))

    @property
    def parts(self) -> Array:
        return (self.words % (1 << _PART_BITS)).astype(np.int32) + UNSEEN

    def parts_of(self, hashes: Array) -> Array:
        known, asked = self.words >> _PART_BITS, hashes >> _PART_BITS
        places = np.minimum(np.searchsorted(known, asked), len(known) - 1)
        return np.where(known[places] == asked, self.parts[places], UNSEEN)

    def without_folds(self) -> "SeenRows":
        """Forgets the folds, for networks that do not each start from the network of their own fold."""
        return SeenRows.of(self.words, np.minimum(self.parts, TRAINED))

    def after(self, earlier: "SeenRows | None") -> "SeenRows":
        """Adds the rows of the model that this one started from. Those that it held out may now be learnt."""
        if earlier is None:
            return self
        kept = (earlier.parts >= TRAINED) | (self.parts_of(earlier.words) == UNSEEN)
        return SeenRows.of(np.r_[self.words, earlier.words[kept]], np.r_[self.parts, earlier.parts[kept]])


@dataclass(frozen=True)
class SplitRecord:
    """What a split depended on, besides the `data` keys and the rows."""

    copies: bool | None = False  # whether they were kept together. None asks for that to be decided.
    earlier_digest: str | None = None  # of `earlier`, which only a checkpoint holds
    earlier: SeenRows | None = field(default=None, compare=False)  # by the model that this one started from
    padded: bool = False  # Its fingerprints are of sequences that were padded to the longest.

    @classmethod
    def new(cls, earlier: SeenRows | None = None) -> "SplitRecord":
        return cls(None, hashlib.sha256(earlier.words.data).hexdigest()[:16] if earlier else None, earlier)

    def to_json(self) -> dict[str, Any]:
        copies = {} if self.copies is False else {"copies": self.copies}
        return copies | {
            key: getattr(self, key) for key in ("earlier_digest", "padded") if getattr(self, key)
        }
