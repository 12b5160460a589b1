"""Gradient accumulation: one plan runs for each part of a batch, and a second then updates the weights.

Only one part's activations are in memory at a time. Each part's gradient is that of its own weighted mean, so
the batch's is their mean, weighted by each part's sum of row and class weights.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Feeds, Picked, Program
from nettrain.engine.training.sparse_updates import of_all_ranks
from nettrain.layers.base import Lookup
from nettrain.network import Network, Parameter
from nettrain.plan import Array, DType, Plan, Tensor, random


def check_parts(network: Network, parts: int) -> None:
    """Refuses a network whose parts of a batch would not add up to the gradient of the whole."""
    for node in (node for member in network.members for node in member.nodes) if parts > 1 else ():
        entry = node.entry
        if advice := entry.layer.mixes_rows(entry.frozen):
            raise entry.error(
                f"train.accumulate works through a batch in parts, but {entry.layer.kind} needs all its rows "
                f"at once.\n{advice}"
            )


class Parts:
    """A batch of `rows` in parts of one `size`. The last is filled up with rows that count for nothing."""

    def __init__(self, plan: Plan, rows: int, size: int, sums: dict[Parameter, Tensor]) -> None:
        """`plan` is that of one part. `sums` holds the gradients, and serves batches of every size."""
        self.size, self.count = size, math.ceil(rows / size)
        self.feeds: dict[Tensor, NDArray[Any]] = {}  # with a row for each part, the same in every step
        self.update = Plan(plan.precision)
        self.update.may_flush = plan.may_flush
        self._plan, self._sums = plan, sums
        is_real = np.arange(self.count * size).reshape(self.count, size) < rows
        self.mask: Array = self._feed(is_real[:, plan.share.place] if plan.share else is_real)
        self._is_first = self._feed(np.arange(self.count) == 0) > 0

    def split(self, batches: NDArray[np.int32]) -> NDArray[np.int32]:
        """Turns the row numbers of steps × … × batch into those of (steps × parts) × … × part."""
        places = np.arange(self.count * self.size).reshape(self.count, self.size) % batches.shape[-1]
        return np.moveaxis(batches[..., places], -2, 1).reshape(-1, *batches.shape[1:-1], self.size)

    def accumulate(
        self, gradients: Mapping[Parameter, Tensor], lookups: Mapping[Parameter, Lookup], weight: Array
    ) -> tuple[dict[Parameter, Array], dict[Parameter, Tensor]]:
        """Adds a part's gradients, whose rows have that `weight` in all.

        Returns the batch's gradients as the `update` plan sees them, and the rows that it looked up.
        """
        total = self._add(Tensor((1,), life="state"), weight)
        inverse = self.update.compute(np.where(total > 0, 1 / total, 0), "float32")
        whole, rows = {}, {}
        for parameter, gradient in gradients.items():
            if parameter in lookups:
                rows[parameter] = self._collect(of_all_ranks(self._plan, lookups[parameter].rows), "int32")
                summed = self._collect(of_all_ranks(self._plan, gradient) * weight, "float32")
            else:
                sums = self._sums.setdefault(parameter, Tensor(parameter.shape, life="state"))
                summed = self._add(sums, gradient * weight)
            whole[parameter] = summed * inverse
        return whole, rows

    def _add(self, total: Array, value: Array) -> Array:
        """The first part starts the sum anew, so nothing lasts from step to step or needs a checkpoint."""
        return self._plan.assign(total, np.where(self._is_first, 0, total) + value)

    def _collect(self, value: Array, dtype: DType) -> Array:
        """Every part's rows, one part after another."""
        plan, shape = self._plan, (value.rows, value.columns)
        whole = Tensor((self.count * value.rows, value.columns), dtype, "state")
        places = self._feed(np.arange(whole.rows).reshape(self.count, -1), "int32")
        return plan.assign(whole.pick(places), plan.reshape(plan.compute(value, dtype), shape))

    def _feed(self, values: NDArray[Any], dtype: DType = "float32") -> Array:
        tensor = Tensor((*values.shape[1:], 1), dtype, "feed")
        self.feeds[tensor] = values.astype(dtype)
        return tensor


class PartsProgram:
    """Runs the two compiled plans as one. Feeds of rows come from `Parts.split`, and others are by step."""

    def __init__(
        self,
        parts: Parts,
        part: Program,
        update: Program,
        noise_key: Tensor,
        stacked: Callable[[Tensor], Tensor],
    ) -> None:
        self._count, self._part, self._update, self._noise_key = parts.count, part, update, stacked(noise_key)
        self._feeds = {
            stacked(tensor): np.repeat(values[:, None], stacked(tensor).members, axis=1)
            for tensor, values in parts.feeds.items()
        }
        self.path = part.path
        self.step_seconds = parts.count * part.step_seconds + update.step_seconds

    def run(self, steps: int, feeds: Feeds) -> None:
        count = self._count
        for step in range(steps):
            own = {tensor: _of_step(feed, step, steps, count) for tensor, feed in feeds.items()}
            key = own[self._noise_key].reshape(count, -1)
            # With one key, every part would drop the same units.
            keys = random.derive(key, np.arange(count)[:, None])
            self._part.run(count, own | self._feeds | {self._noise_key: keys})
            self._update.run(1, {t: each[:1] for t, each in own.items() if not isinstance(each, Picked)})


def _of_step(feed: Any, step: int, steps: int, count: int) -> Any:
    """A value for each of one step's parts."""
    own = slice(step * count, (step + 1) * count)
    if isinstance(feed, Picked):
        return Picked(feed.values, feed.rows[own])
    return np.repeat(feed[step : step + 1], count, axis=0) if len(feed) == steps else feed[own]
