"""Rows with the very same inputs. Held out, a copy of a training row scores what was learnt by heart."""

import math
from collections.abc import Iterable

import numpy as np

from nettrain.data.readers.rows import Array, Indices

COPIED_SHARE = 0.1  # of the held-out rows. Fewer copies change a score little.
SAMPLED_ROWS, SAMPLED_COLUMNS = 256, 256
_HELD_OUT = 0.2  # the share of rows that is assumed, so that no split depends on the size of another
_CORRELATION = 10  # Columns are taken to be independent, and real ones agree more often.


def chance_of_agreeing(columns: Iterable[Array]) -> float:
    """Estimates the chance that two rows agree in all these columns, from a sample of each one's cells."""

    def chance(cells: Array) -> float:
        counts, pairs = np.unique(cells, return_counts=True)[1], max(len(cells) * (len(cells) - 1), 1)
        return max(int(counts @ (counts - 1)), 1) / pairs

    return math.prod(map(chance, columns))


def share_by_chance(rows: int, chance: float) -> float:
    """Estimates the share of rows that have a copy merely because a few columns take a few values.

    New rows will have one too.
    """
    return -math.expm1(-_CORRELATION * rows * chance)


def are_many(hashes: Array, groups: Array, by_chance: float) -> bool:
    """Whether enough held-out rows would be copies of training rows, if only the `groups` stayed together."""
    kinds, groups = _kinds(hashes), np.unique(groups, return_inverse=True)[1]
    pairs = np.unique(kinds * len(kinds) + groups)
    other_groups = np.bincount(pairs // len(kinds))[kinds] - 1
    return float(np.mean(1 - _HELD_OUT**other_groups)) >= COPIED_SHARE + by_chance


def joined_groups(hashes: Array, groups: Array) -> Array:
    """A group for each row, such that copies share one, and so do the rows of each of the given `groups`."""
    parts = _kinds(hashes), np.unique(groups, return_inverse=True)[1]
    joined = np.arange(len(hashes))
    while True:
        before = joined
        for part in parts:
            least = np.full(part.max() + 1, len(joined))
            np.minimum.at(least, part, joined)
            joined = least[part]
        joined = joined[joined]
        if np.array_equal(before, joined):  # A group of most rows could not be split off at all.
            return groups if 2 * np.bincount(joined).max() > len(joined) else joined


def _kinds(hashes: Array) -> Indices:
    """A number that copies share. A very common row, such as an empty one, is as common among new rows."""
    _, firsts, kinds, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    is_common = counts > max(20 * np.median(counts), len(hashes) / 100)
    return np.where(is_common[kinds], np.arange(len(hashes)), firsts[kinds])
