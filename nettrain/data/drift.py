"""Warns of columns whose values, or whose share of missing cells, are far from those of the training rows.

It counts the cells in regions where few training cells lay. A region must hold far more than its share, and
so many that chance cannot explain it. The first spares large files a warning, and the second small ones.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.encoding import Encoding
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.cells import Cells
from nettrain.data.readers.rows import Array, Indices
from nettrain.data.summary import SPREADS, ColumnSummary, has_columns, is_blank, number_columns, sampled
from nettrain.notes import warn
from nettrain.vocabulary import UNKNOWN

LEAST_ROWS = 5  # Fewer prove nothing, and are not looked at, so that predicting one row stays quick.
CHECKED_ROWS = 4096  # of each chunk. All of them would take a tenth of the time of predicting.
FALSE_ALARMS = 1e-5  # for a file of rows like the training rows
FAR = 0.3  # of the cells that would lie outside a region have moved into it
OUTLIERS, LEAST_OUTLIERS = 10, 0.002  # Beyond the outer limits, so many times the share is far too.
MOST_WARNINGS = 10
SIDE = 1 + len(SPREADS)  # limits on each side


class DriftCheck:
    """Gathers counts over all the chunks of a file, and reports once."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._examples = encoding, 0
        self._columns = encoding.summary.columns if encoding.summary else {}
        # For each column: its cells, the missing ones, and then those in each region
        self._counts: dict[str, Any] = defaultdict(float)

    def add(self, cells: Cells, examples: Indices) -> None:
        input, values = self._encoding.input, cells.values
        if len(examples) < LEAST_ROWS or not self._columns or not has_columns(input, values):
            return
        rows, features = sampled(cells, examples, CHECKED_ROWS), input.features
        self._examples += min(len(examples), len(rows))
        count = partial(self._count, int(cells.layout.sizes(examples).sum()) / len(rows))
        for name, numbers in zip(features.number_columns, number_columns(values, rows), strict=True):
            limits = np.array(self._summary(name).limits)[:, None]
            count(name, np.isnan(numbers), numbers < limits[:SIDE], numbers > limits[SIDE:])
        for category, words in zip(features.categories, values.categories, strict=True):
            blank, places = is_blank(words, rows), category.indices(words, rows, Sightings())
            is_other = np.isin(places, self._summary(category.column).usual, invert=True)
            count(category.column, blank, is_other & ~blank, (places == UNKNOWN) & ~blank)
        for text, words in zip(features.texts, values.texts, strict=True):
            count(text.column, is_blank(words, rows))

    def report(self, sightings: Sightings, filled: dict[str, Array]) -> None:
        """`filled` tells, for each named input, which rows have a cell."""
        for name, own in filled.items():
            self._examples = self._examples or len(own)
            self._count(1.0, self._encoding.named[name].column, ~own)
        place, reported = sightings.place, sightings.blank_columns  # They have had a warning.
        checked = (name for name in self._counts if name in self._columns and name not in reported)
        found = {name: fault for name in checked if (fault := next(self._faults(name), None))}
        for name in list(found)[:MOST_WARNINGS]:
            warn(f"{place}: column {name!r} has drifted: {found[name]}. Answers may be worse.")
        if others := list(found)[MOST_WARNINGS:]:
            warn(f"{place}: {len(others):,} more column(s) have drifted: {some_of(others, len(others))}.")

    def _summary(self, name: str) -> ColumnSummary:
        return self._columns.get(name) or ColumnSummary(1)

    def _count(self, weight: float, name: str, missing: Array, *regions: Array) -> None:
        """Each cell stands for `weight` of them, since only some of a chunk's are checked."""
        counts = map(np.count_nonzero, np.vstack([missing, *regions]))
        self._counts[name] += weight * np.array([len(missing), *counts])

    def _faults(self, name: str) -> Iterator[str]:
        summary, (cells, missing, *counts) = self._columns[name], self._counts[name].tolist()
        found, expected = missing / cells, summary.missing
        if (_is_far(found, expected) or expected - found >= FAR) and self._is_sure(found, expected):
            yield f"{found:.0%} of its cells are missing, against {_about(expected)} in training"
        regions = [
            (f"{'below' if at < SIDE else 'above'} {self._shown(name, limit)}", at % SIDE > 1)
            for at, limit in enumerate(summary.limits)
        ] or [("of rare or new categories", False), ("of new categories", False)]
        each = zip(regions, counts, summary.beyond or summary.others, strict=False)
        for (region, is_outer), count, expected in each if missing < cells else ():
            found = count / (cells - missing)
            is_far = _is_far(found, expected) or (
                is_outer and found >= max(OUTLIERS * expected, LEAST_OUTLIERS)
            )
            if is_far and self._is_sure(found, expected, 1 - missing / cells, 1 - summary.missing):
                yield f"{_percent(found)} of its values are {region}, against {_about(expected)} in training"

    def _shown(self, name: str, limit: float) -> str:
        if name in self._encoding.features.dates:
            return str(np.datetime64(round(limit), "D"))
        return f"{limit:.6g}" if abs(limit) >= 1000 else f"{limit:.3g}"

    def _is_sure(self, found: float, expected: float, filled: float = 1, trained_filled: float = 1) -> bool:
        """Whether the two shares differ beyond chance, by a likelihood-ratio test of them as two samples."""
        assert self._encoding.summary
        ours, theirs = self._examples * filled, self._encoding.summary.rows * trained_filled
        pooled = (ours * found + theirs * expected) / (ours + theirs)
        evidence = ours * _divergence(found, pooled) + theirs * _divergence(expected, pooled)
        return evidence > math.log(len(self._columns) / FALSE_ALARMS)


def _is_far(found: float, expected: float) -> bool:
    return found - expected >= max(FAR * (1 - expected), 0.02)


def _divergence(share: float, other: float) -> float:
    """Kullback and Leibler's, between two coins."""
    return sum(p * math.log(p / q) for p, q in ((share, other), (1 - share, 1 - other)) if p > 0)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{share:.1%}"


def _about(share: float) -> str:
    """A small share is stored as an upper bound."""
    return f"at most {math.ceil(1000 * share) / 10:g}%" if share < 0.5 else f"{share:.0%}"
