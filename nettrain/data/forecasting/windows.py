"""Cuts a panel into examples. Whatever a window is scaled by comes from the steps before its origin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nettrain.data.forecasting.panel import Panel
from nettrain.data.inputs.window import Window
from nettrain.data.readers.rows import Array, Indices, row_blocks
from nettrain.examples import Examples, Rows
from nettrain.rows import WindowRows
from nettrain.spec import INPUT, field_of

OLDER_WEIGHT = 1e-12  # in a window's center, of the steps before its last season
ROUNDING = 1e-14  # A spread of so little beside the level is none.
FLAT_SPREAD = 0.1  # of its level, for a window of one value. It falls with the square of their count.
ZERO_SPREAD = 1e-6  # of the usual spread, for a window of zeros
FARTHEST_LEVEL = 30  # spreads from zero
NO_FLOOR = -1e30


def center_weights(input: Window) -> Array:
    return np.where(np.arange(input.steps, 0, -1) <= input.seasons[0], 1, OLDER_WEIGHT)


@dataclass(frozen=True)
class Windows:
    """Forecasts of a panel's `series`, each from the `pasts` steps before its origin."""

    panel: Panel
    input: Window
    series: Indices
    pasts: Indices

    def take(self, windows: Indices) -> "Windows":
        return Windows(self.panel, self.input, self.series[windows], self.pasts[windows])

    @cached_property
    def origins(self) -> Indices:
        return self.panel.starts[self.series] + self.pasts

    @cached_property
    def times(self) -> Array:
        """The times of each window's future steps."""
        return self.panel.times(self.series[:, None], self.pasts[:, None] + np.arange(self.input.horizon))

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """Each one's center, which is its last season's mean, and scale, its mean absolute deviation."""
        blocks = [self._scaling(block) for block in row_blocks(len(self.series), self.input.steps)]
        return np.concatenate([each[0] for each in blocks]), np.concatenate([each[1] for each in blocks])

    @cached_property
    def may_be_negative(self) -> Array:
        return self._past_sums(self.panel.values < 0) > 0

    @cached_property
    def floors(self) -> Array:
        """Zero in each one's own units, if its series has never been below that."""
        return np.where(self.may_be_negative, NO_FLOOR, -self.scaling[0] / self.scaling[1])

    def inputs(self) -> Examples:
        (centers, scales), specs = self.scaling, {INPUT: self.input.spec} | self.input.companions
        angles = 2 * np.pi * (self.times[:, :, None] / np.array(self.input.cycles) % 1).astype(np.float32)
        calendar = np.concatenate([np.sin(angles), np.cos(angles)], axis=2).reshape(len(centers), -1)
        level = np.clip(centers / scales, -FARTHEST_LEVEL, FARTHEST_LEVEL) / 10
        extras = np.column_stack([calendar, level, self.may_be_negative]).astype(np.float32)
        columns, fields = [self.panel.values, *self.panel.channels], dict[str, Rows]()
        for name, spec in specs.items():
            assert spec.window
            own = extras[:, : spec.window.extras]
            rows = WindowRows(spec.window, columns, self.origins, self.pasts, centers, scales, own)
            fields[field_of(name, "numbers")] = rows
        return Examples(fields)

    def actual(self, ends: Indices | None = None) -> Array:
        """The future values, with NaN from each series' end on."""
        ahead = np.arange(self.input.horizon)
        values = self.panel.values[self.origins[:, None] + ahead]
        return (
            values
            if ends is None
            else np.where(ahead < (ends[self.series] - self.pasts)[:, None], values, np.nan)
        )

    def labels(self, ends: Indices | None = None) -> Examples:
        """What the head needs, in each window's own units."""
        (centers, scales), actual, (_, spread) = self.scaling, self.actual(ends), self.input.usual
        fields = {
            "future": np.nan_to_num((actual - centers[:, None]) / scales[:, None]),
            "given": ~np.isnan(actual),
            "floor": self.floors,
            "unit": scales / spread,
            "scaled unit": scales / self._seasonal_change(1),
        }
        return Examples({name: each.astype(np.float32) for name, each in fields.items()})

    def baseline(self) -> Examples:
        """The seasonal naive forecast and its standard error, in each window's own units."""
        (centers, scales), season, ahead = self.scaling, self.input.seasons[0], np.arange(self.input.horizon)
        naive = np.zeros((len(centers), len(ahead)))
        for seasons in range(self.input.steps // season, 0, -1):
            values = (self._at(ahead % season - seasons * season) - centers[:, None]) / scales[:, None]
            naive = np.where(np.isnan(values), naive, values)
        errors = (self._seasonal_change(2) / scales)[:, None] * np.sqrt(ahead // season + 1)
        return Examples({"naive": naive.astype(np.float32), "naive error": errors.astype(np.float32)})

    def _at(self, offsets: Indices, block: slice = slice(None)) -> Array:
        values = self.panel.values.take(self.origins[block, None] + offsets, mode="clip")
        return np.where(offsets >= -self.pasts[block, None], values, np.nan)

    def _scaling(self, block: slice) -> tuple[Array, Array]:
        offsets, (level, spread) = np.arange(-self.input.steps, 0), self.input.usual
        seen = ~np.isnan(values := self._at(offsets, block))
        values, counts = np.where(seen, values, 0), seen.sum(axis=1)
        weights = seen * center_weights(self.input)
        with np.errstate(invalid="ignore", divide="ignore"):
            centers = (values * weights).sum(axis=1) / weights.sum(axis=1)
            scales = (np.abs(values - (values.sum(axis=1) / counts)[:, None]) * seen).sum(axis=1) / counts
            flat = np.where(centers != 0, FLAT_SPREAD * np.abs(centers) / counts**2, ZERO_SPREAD * spread)
            scales = np.where(scales > ROUNDING * np.abs(centers), scales, flat)
        if not counts.all():  # The series' last value lies before the window, if it has any.
            last = self._last_places[np.maximum(self.origins[block] - 1, 0)]
            has_any = (self.pasts[block] > 0) & (last >= self.origins[block] - self.pasts[block])
            centers = np.where(counts > 0, centers, np.where(has_any, self.panel.values[last], level))
        return centers, np.where(counts > 0, scales, spread)

    @cached_property
    def _last_places(self) -> Indices:
        """Finds, for each of the panel's steps, the latest up to it that has a value, or -1."""
        values = self.panel.values
        return np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))

    def _seasonal_change(self, power: int) -> Array:
        """The mean of that order of all the past's changes over a season. Where there has been none, it is
        that over a step, or else the usual spread."""
        values, means = self.panel.values, np.full(len(self.series), self.input.usual[1])
        steps = np.arange(len(values)) - np.repeat(self.panel.starts[:-1], np.diff(self.panel.starts))
        for lag in sorted({1, self.input.seasons[0]}):
            changes = np.where(steps >= lag, np.abs(values - np.roll(values, lag)), np.nan)
            sums = self._past_sums(np.nan_to_num(changes) ** power)
            counts = np.maximum(self._past_sums(~np.isnan(changes)), 1)
            means = np.where(sums > 0, (sums / counts) ** (1 / power), means)
        return means

    def _past_sums(self, steps: Array) -> Array:
        """Sums `steps` over each window's whole past.

        One running sum would lose a small series beside a large one.
        """
        if steps.dtype == bool:
            counts = np.r_[0, np.cumsum(steps)]
            return np.asarray(counts[self.origins] - counts[self.origins - self.pasts])
        sums, starts = np.zeros(len(steps)), self.panel.starts
        for first, end in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
            steps[first : end - 1].cumsum(out=sums[first + 1 : end])
        return np.asarray(sums[self.origins])
