"""Which rows make up each batch, in training, scoring and predicting.

A plan has fixed shapes, so the batches come in a few shapes, and each has a plan of its own.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.buckets import Bucket, Indices
from nettrain.engine.training.shuffles import Shuffles
from nettrain.examples import Examples
from nettrain.plan import random


@dataclass(frozen=True, eq=False)
class BatchShape:
    """A number of `batches` of `size` rows from one bucket, for each of the members that run side by side."""

    bucket: Bucket
    size: int
    batches: int
    spans: list[slice]  # of each member's rows, once they are sorted by bucket. They repeat to fill it.
    counts: list[int] | None = None  # of each member's rows that count, where some are only there to fill it

    @property
    def places(self) -> int:
        return self.batches * self.size

    def counted(self, members: Sequence[int]) -> NDArray[np.float32]:
        """Batches × members × size: 1 for a row that counts."""
        counts = np.array(self.counts or [self.places] * len(self.spans))[list(members)]
        return (np.arange(self.places).reshape(-1, 1, self.size) < counts[:, None]).astype(np.float32)


class Batcher:
    """Cuts each member's rows into batches, so that all members have the same shapes at the same steps."""

    def __init__(
        self,
        examples: Examples,
        buckets: Sequence[Bucket],
        batch_size: Callable[[Bucket], int],
        members: Sequence[Indices] | None = None,
        levelled: bool = False,
    ) -> None:
        """`members` has the rows of each. Without it there is one, which has them all.

        If `levelled`, a member with fewer rows than another takes some twice, and they count twice.
        """
        self.members, self._rows = members, len(examples)
        self.count = len(members) if members else 1
        self._bucket_of: NDArray[np.uint8] | None = None
        if len(buckets) == 1 and members is None:
            self.shapes = list(_full_then_short(buckets[0], batch_size(buckets[0])))
        else:
            self._bucket_of = np.zeros(len(examples), np.uint8)
            for place, bucket in enumerate(buckets):
                self._bucket_of[bucket.rows] = place
            self.shapes = list(self._filled(buckets, batch_size, levelled))
        self.is_bucketed = len(buckets) > 1
        self.batches = sum(shape.batches for shape in self.shapes)
        # In one pass, by all the members together
        self.counted_rows = sum(sum(shape.counts or [shape.places] * self.count) for shape in self.shapes)

    def rows_of(self, member: int) -> Indices:
        return np.arange(self._rows, dtype=np.int32) if self.members is None else self.members[member]

    def in_order(self, members: Sequence[int] = (0,)) -> list[Indices]:
        """Returns for each shape the row numbers of batches × members × size, with no shuffling."""
        return self.cut({member: self.rows_of(member) for member in members})

    def cut(self, orders: dict[int, Indices]) -> list[Indices]:
        """Returns for each shape the row numbers of batches × members × size, given each member's order."""
        if self.is_bucketed and (bucket_of := self._bucket_of) is not None:
            orders = {key: rows[np.argsort(bucket_of[rows], kind="stable")] for key, rows in orders.items()}

        def own(shape: BatchShape, member: int) -> Indices:
            rows = orders[member][shape.spans[member]]
            return np.resize(rows if len(rows) else self.rows_of(member)[:1], (shape.batches, shape.size))

        return [np.stack([own(shape, member) for member in orders], axis=1) for shape in self.shapes]

    def _filled(
        self, buckets: Sequence[Bucket], batch_size: Callable[[Bucket], int], levelled: bool
    ) -> Iterator[BatchShape]:
        assert self._bucket_of is not None
        members = [self.rows_of(member) for member in range(self.count)]
        sizes = np.array([np.bincount(self._bucket_of[rows], minlength=len(buckets)) for rows in members])
        ends, totals = sizes.cumsum(axis=1), sizes.sum(axis=1, keepdims=True)
        counts = np.diff(ends * totals.max() // totals, prepend=0) if levelled else sizes
        for place, bucket in enumerate(buckets):
            if not (most := int(counts[:, place].max())):
                continue
            size = batch_size(bucket)
            batches = math.ceil(most / size)
            if len(buckets) > 1:  # Batches of equal size leave fewer places to fill than there are batches.
                size = math.ceil(most / batches)
            is_whole = (levelled and len(buckets) == 1) or (counts[:, place] == batches * size).all()
            # A member with no row in this bucket fills it with one of its own, never with one held out.
            fillers = [rows[0] for rows, count in zip(members, sizes[:, place], strict=True) if not count]
            yield BatchShape(
                Bucket(np.union1d(bucket.rows, np.array(fillers, np.int32)), bucket.steps),
                size,
                batches,
                list(map(slice, (ends - sizes)[:, place].tolist(), ends[:, place].tolist())),
                None if is_whole else counts[:, place].tolist(),
            )


def _full_then_short(bucket: Bucket, batch_size: int) -> Iterator[BatchShape]:
    full, rest = divmod(len(bucket.rows), batch_size)
    if full:
        yield BatchShape(bucket, batch_size, full, [slice(0, full * batch_size)])
    if rest:
        yield BatchShape(bucket, rest, 1, [slice(full * batch_size, None)])


class Streak(NamedTuple):
    """Batches of one shape that follow one another."""

    shape: int  # its place in the batcher's `shapes`
    batches: slice  # among that shape's own
    steps: slice  # among those that were asked for


class Epochs:
    """The batches of every epoch, for some of a batcher's members: a pure function of keys and epoch."""

    def __init__(
        self,
        batcher: Batcher,
        keys: dict[int, random.Words | None],
        common_key: random.Words | None,
        on_gpu: bool = False,
    ) -> None:
        """`keys` shuffle each member's rows, and `common_key` the buckets. None keeps the file's order.

        `on_gpu` leaves the shuffling to the card, which needs a single member with a single bucket.
        """
        self._batcher, self._common_key, self._on_gpu = batcher, common_key, on_gpu
        self._shuffles = {each: Shuffles(key, len(batcher.rows_of(each))) for each, key in keys.items()}
        counts = [shape.batches for shape in batcher.shapes]
        self._counts, self._starts = np.array(counts), np.cumsum([0, *counts]).tolist()
        self.rows = functools.lru_cache(maxsize=2)(self._rows)
        self._turns = functools.lru_cache(maxsize=2)(self._draw_turns)

    def streaks(self, epoch: int, first: int, end: int) -> Iterator[Streak]:
        """Yields the streaks that make up the epoch's batches from `first` up to `end`."""
        if not self._batcher.is_bucketed:
            for place, start in enumerate(self._starts[:-1]):
                if (low := max(start, first)) < (high := min(self._starts[place + 1], end)):
                    yield Streak(place, slice(low - start, high - start), slice(low - first, high - first))
            return
        shapes, numbers = (each[first:end].tolist() for each in self._turns(epoch))
        starts = [at for at, shape in enumerate(shapes) if not at or shape != shapes[at - 1]]
        for start, stop in zip(starts, [*starts[1:], len(shapes)], strict=False):
            yield Streak(shapes[start], slice(numbers[start], numbers[stop - 1] + 1), slice(start, stop))

    def _rows(self, epoch: int) -> list[Any]:
        """Returns, for each shape, the row numbers of its batches × members × size, flat."""
        batcher = self._batcher
        if batcher.members is None and not batcher.is_bucketed:
            shuffles = self._shuffles[0]
            order = shuffles.order_for_gpu(epoch) if self._on_gpu else shuffles.order(epoch)
            return [order[shape.spans[0]] for shape in batcher.shapes]
        orders = {each: batcher.rows_of(each)[own.order(epoch)] for each, own in self._shuffles.items()}
        return [rows.ravel() for rows in batcher.cut(orders)]

    def _draw_turns(self, epoch: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each step's shape, and its batch of that shape. Every bucket is spread evenly over the epoch."""
        shapes = np.repeat(np.arange(len(self._counts)), self._counts)
        numbers = np.arange(len(shapes)) - np.repeat(self._starts[:-1], self._counts)
        offsets: Any = 0.5
        if self._common_key is not None:
            keys = random.derive(random.derive(self._common_key, epoch), np.arange(len(shapes)))
            offsets = random.uniform(keys)
        order = np.argsort((numbers + offsets) / self._counts[shapes], kind="stable")
        return shapes[order], numbers[order]
