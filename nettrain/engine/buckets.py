"""Buckets of rows of like length, so that little of a batch's work is spent on padding."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Traits
from nettrain.engine.costs import RowCost
from nettrain.examples import Examples

Indices = NDArray[np.int32]

MOST_BUCKETS = 12  # Each has a plan to compile.
TOLERATED_PADDING = 0.1  # as a share of the real work
LEAST_SHARE_SAVED = 0.015  # of the real work, by one more bucket
LEAST_NUMBERS_SAVED = 1 << 20  # A pass over so many takes milliseconds, and compiling a plan far longer.
USUAL_PASSES = (
    10  # of training or validation. The true count would make the batches depend on `train.epochs`.
)


@dataclass(frozen=True, eq=False)
class Bucket:
    rows: Indices  # rising
    steps: Mapping[str, int]  # that each ragged input is padded to, by its key in `Examples.ragged`

    @cached_property
    def key(self) -> Hashable:
        """A value that is the same for equal buckets."""
        return *self.steps.items(), self.rows.tobytes()


@dataclass(frozen=True)
class Split:
    """One bucket cut in two."""

    saved: float  # as a share of the work with padding
    halves: tuple[Bucket, Bucket]
    others: list[Bucket]


def rounded_up(lengths: Any, per_doubling: int = 8) -> Any:
    """Rounds lengths up to the next of so many evenly spaced sizes between two powers of two."""
    unit = np.maximum((1 << np.frexp(np.maximum(lengths, 1))[1] - 1) // per_doubling, 1)
    return -(-np.maximum(lengths, 1) // unit) * unit


def one_bucket(examples: Examples) -> Bucket:
    steps = {key: max(each.steps, 1) for key, each in examples.ragged.items()}
    return Bucket(np.arange(len(examples), dtype=np.int32), steps)


def buckets_of(
    examples: Examples,
    cost: RowCost,
    traits: Traits,
    passes: int = USUAL_PASSES,
    allows: Callable[[Split], bool] = lambda split: True,
) -> list[Bucket]:
    """Again and again makes the split that saves most work, among those that the caller `allows`.

    Over so many `passes`, a split must save the time that its plan takes to compile. The bucket with the most
    work comes first.
    """
    buckets = [one_bucket(examples)]
    if not examples.ragged or not len(examples):
        return buckets
    lengths = {key: each.lengths for key, each in examples.ragged.items()}
    real = float(np.sum(cost.of(lengths)))
    compiling = LEAST_NUMBERS_SAVED * max(traits.compile_cost * cost.layers / passes, 1)
    least = max(LEAST_SHARE_SAVED * real, compiling)

    def work(bucket: Bucket) -> float:
        return float(len(bucket.rows) * cost.of(bucket.steps))

    def bucket_of(rows: Indices) -> Bucket:
        return Bucket(rows, {key: int(each[rows].max(initial=1)) for key, each in lengths.items()})

    if work(buckets[0]) - work(tight := bucket_of(buckets[0].rows)) >= least:
        buckets = [tight]  # These rows were taken from among longer ones.

    def splits(total: float) -> Iterator[Split]:
        found = [
            (work(bucket) - left, place, key, edge)
            for place, bucket in enumerate(buckets)
            for left, key, edge in _cuts({key: each[bucket.rows] for key, each in lengths.items()}, cost)
        ]
        for saved, place, key, edge in sorted((each for each in found if each[0] >= least), reverse=True):
            rows = buckets[place].rows
            is_short = lengths[key][rows] <= edge
            halves = bucket_of(rows[is_short]), bucket_of(rows[~is_short])
            yield Split(saved / total, halves, buckets[:place] + buckets[place + 1 :])

    while len(buckets) < MOST_BUCKETS and (total := sum(map(work, buckets))) > (1 + TOLERATED_PADDING) * real:
        if (split := next(filter(allows, splits(total)), None)) is None:
            break
        buckets = [*split.others, *split.halves]
    return sorted(buckets, key=work, reverse=True)


def _cuts(lengths: Mapping[str, Indices], cost: RowCost) -> Iterator[tuple[float, str, int]]:
    """Each way to cut these rows at one input's length: the work that is left, the input, and the length."""
    for key, own in lengths.items():
        edges, places, counts = np.unique(rounded_up(own), return_inverse=True, return_counts=True)
        longest = {name: np.zeros(len(edges), np.int32) for name in lengths}
        for name, each in lengths.items():
            np.maximum.at(longest[name], places, each)
        short = cost.of({name: np.maximum.accumulate(each)[:-1] for name, each in longest.items()})
        long = cost.of({name: np.maximum.accumulate(each[::-1])[-2::-1] for name, each in longest.items()})
        below = counts.cumsum()[:-1]
        for left, edge in zip(below * short + (len(own) - below) * long, edges, strict=False):
            yield float(left), key, int(edge)
