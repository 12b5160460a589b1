"""A batch of windows in a plan: their channels, and the seasonal naive forecast that others build on."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.concat import join
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import WindowSpec

MOST_SEASONS, MOST_LONG_SEASONS = 7, 3
WEEKS_OF_A_YEAR = 364  # days


def columns_at(plan: Plan, x: Array, places: NDArray[Any]) -> Tensor:
    """`x[:, places]` for a matrix of places. A plan can pick only rows, so x is turned and turned back."""
    rows = plan.permute(plan.compute(x), (1, 0)).pick(plan.constant(places[..., None], "int32"))
    return plan.permute(plan.compute(rows), (2, 0, 1))


def standardised(plan: Plan, x: Array, seen: Array) -> Array:
    """Each row by its own mean and deviation where it is `seen`, and 0 elsewhere."""
    count = np.maximum(plan.row_sum(seen), 1)
    centered = plan.compute((x - plan.row_sum(x * seen) / count) * seen)
    return centered / (np.sqrt(plan.row_sum(centered * centered) / count) + 1e-3)


def lag_places(window: WindowSpec) -> NDArray[np.int64]:
    """Returns, for each future step, the past steps at the same point of a season, the latest first."""
    ahead, (season, *longer) = np.arange(window.horizon), window.seasons
    periods = [(season, MOST_SEASONS), *((each, MOST_LONG_SEASONS) for each in longer)]
    if WEEKS_OF_A_YEAR in longer:  # Some holidays keep their date, and not their weekday.
        periods.append((WEEKS_OF_A_YEAR + 1, 1))
    lags = (
        ahead % period - turns * period
        for period, most in periods
        for turns in range(1, min(window.steps // period, most) + 1)
    )
    return window.steps + np.stack(list(lags), axis=1)


class Past:
    def __init__(self, plan: Plan, x: Tensor, window: WindowSpec) -> None:
        self.plan, self.x, self.window, self.rows = plan, x, window, x.rows
        self.values: Array = plan.compute(x.part(0, window.steps))
        self.seen: Array = plan.compute(self.channels(window.columns, 1).part(0, window.steps))

    def channels(self, first: int, count: int) -> Array:
        return self.x.part(first * self.window.length, (first + count) * self.window.length)

    @property
    def calendar(self) -> Array:
        return self.x.part(self.window.channels * self.window.length, self.x.columns - 2)

    @property
    def level(self) -> Array:
        """A tenth of the center over the scale, and whether the series has been negative."""
        return self.x.part(self.x.columns - 2, self.x.columns)

    def by_channel(self, x: Array, count: int) -> Tensor:
        """Reshapes `count` channels that lie side by side into a row for each."""
        return self.plan.reshape(self.plan.compute(x), (self.rows * count, x.columns // count))

    def repeated(self, x: Array, count: int) -> Tensor:
        """A row of x for each of so many channels."""
        return self.by_channel(join(self.plan, [x] * count), count)

    def for_each_step(self, x: Array) -> Array:
        """Repeats (batch, n) as (batch, horizon, n)."""
        return columns_at(self.plan, x, np.tile(np.arange(x.columns), (self.window.horizon, 1)))

    def by_step(self, table: NDArray[Any]) -> Array:
        """A constant with a row for each future step, for every window."""
        flat = self.plan.compute(self.plan.constant(table.ravel()), shape=(self.rows, table.size))
        return self.plan.reshape(flat, (self.rows, *table.shape))

    @cached_property
    def lags(self) -> tuple[Array, Array]:
        """The values at the `lag_places`, and which are seen."""
        places = lag_places(self.window)
        return columns_at(self.plan, self.values, places), columns_at(self.plan, self.seen, places)

    @cached_property
    def naive(self) -> Array:
        """(batch, horizon, 1): the latest value at the same point of the season, or else the center."""
        (values, seen), naive = self.lags, 0.0
        for at in reversed(range(min(self.window.steps // self.window.seasons[0], MOST_SEASONS))):
            naive = np.where(seen.part(at, at + 1) > 0, values.part(at, at + 1), naive)  # type: ignore[assignment]
        return self.plan.compute(naive)

    def changes(self, lag: int) -> tuple[Array, Array]:
        """Returns the changes over `lag` steps, and a mask of those that are seen at both ends."""
        steps, values, seen = self.window.steps, self.values, self.seen
        both: Array = self.plan.compute(seen.part(lag, steps) * seen.part(0, steps - lag))
        return self.plan.compute((values.part(lag, steps) - values.part(0, steps - lag)) * both), both

    def latest_means(self, values: Array, seen: Array, counts: Sequence[int]) -> Array:
        """A column for each count: the mean of those seen among so many last columns, or 0."""
        plan = self.plan
        spans = plan.compute(plan.constant(np.arange(values.columns, 0, -1)[:, None] <= np.array(counts)))
        totals: Array = plan.matmul(seen, spans)
        return plan.matmul(plan.compute(values), spans) / np.maximum(totals, 1)

    @cached_property
    def usual_change(self) -> Array:
        """(batch, 1): the mean absolute change over a season, which is the size of a naive error."""
        (changes, seen), plan = self.changes(self.window.seasons[0]), self.plan
        count = plan.row_sum(seen)
        return plan.compute(
            np.where(count > 0, plan.row_sum(np.abs(changes)) / np.maximum(count, 1), 1) + 1e-3
        )
