"""The time between steps, which is an input where it varies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nettrain.data.features.precision import NOTICEABLE
from nettrain.data.layout import Layout
from nettrain.data.readers.rows import Array, Indices
from nettrain.data.readers.sequences.steps import Times
from nettrain.errors import DataError

EVEN = 1.12  # The longest gap over the shortest. Months, and days across a change of clocks, lie within it.
_LEAST_DEVIATION = 0.25  # of the logs. With less, one lost line among even steps would be a wild outlier.


@dataclass(frozen=True)
class Gaps:
    """(ln(a step's time − that of the step before) − center) × factor, or 0 at a sequence's first step."""

    column: str
    center: float
    factor: float
    in_days: bool  # The times are dates.
    float64: bool  # float32 cannot hold the times closely enough to give their differences.

    @classmethod
    def fit(cls, times: Times | None, layout: Layout, rows: Indices) -> "Gaps | None":
        """Fits the scaling of the time between steps, or returns None if steps have no times or are even."""
        if times is None:
            return None
        gaps = _gaps(layout, times.values)[rows]
        rounded = _gaps(layout, times.values.astype(np.float32).astype(np.float64))[rows]
        gaps, rounded = gaps[gaps > 0], rounded[gaps > 0]
        if not len(gaps) or gaps.max() <= EVEN * gaps.min():
            return None
        logs = np.log(gaps)
        factor = 1 / max(float(logs.std()), _LEAST_DEVIATION)
        float64 = bool(np.abs(rounded / gaps - 1).max() * factor > NOTICEABLE)
        return cls(times.column, float(logs.mean()), factor, times.in_days, float64)

    def encode(self, times: Times | None, layout: Layout, rows: Indices, place: str) -> Array:
        if times is None or times.in_days != self.in_days:
            raise DataError(
                f"{place}: the model takes the time between steps. Give each step its {self.column!r} "
                f"as the training data did: a {'date' if self.in_days else 'number or a duration'}."
            )
        gaps = _gaps(layout, times.values)[rows]
        logs = np.log(gaps, np.full(len(gaps), self.center), where=gaps > 0)
        return np.asarray((logs - self.center) * self.factor, np.float32)

    def to_input(self) -> dict[str, Any]:
        """Returns the gap's item in the manifest's `inputs`."""
        return {"column": self.column, "op": "gap", "center": self.center, "factor": self.factor}


def _gaps(layout: Layout, times: Array) -> Array:
    """NaN at each sequence's first step."""
    gaps = np.diff(times, prepend=np.nan)
    gaps[layout.firsts(np.arange(layout.count))] = np.nan
    return gaps
