"""Windows on series, which are cut and scaled when a batch asks for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.spec import WindowSpec

Array = NDArray[Any]
Picks = NDArray[np.integer[Any]] | slice


@dataclass(frozen=True, eq=False)
class WindowRows:
    """A row is what may be seen at one origin, laid out as `spec` says."""

    spec: WindowSpec
    columns: Sequence[Array]  # each with all the series' steps: the label, the known channels, the others
    origins: Array  # the place there of each row's first future step
    pasts: Array  # how many steps its series has before that
    centers: Array
    scales: Array
    extras: Array  # the calendar and the level
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.origins), self.spec.width

    def __getitem__(self, rows: Picks) -> NDArray[np.float32]:
        spec, own = self.spec, self.take(rows)
        numbers, offsets = np.zeros(own.shape, np.float32), np.arange(-spec.steps, spec.horizon)
        places, exists = own.origins[:, None] + offsets, offsets >= -own.pasts[:, None]
        for at, column in enumerate(self.columns):
            end = spec.length if 1 <= at <= spec.known else spec.steps
            values = column.take(places[:, :end], mode="clip")
            if at == 0:
                values = (values - own.centers[:, None]) / own.scales[:, None]
            seen = exists[:, :end] & ~np.isnan(values)
            np.copyto(numbers[:, at * spec.length :][:, :end], values, where=seen)
            if at < spec.masks:
                numbers[:, (spec.columns + at) * spec.length :][:, :end] = seen
        numbers[:, spec.channels * spec.length :] = own.extras
        return numbers

    def take(self, rows: Picks) -> "WindowRows":
        names = ("origins", "pasts", "centers", "scales", "extras")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})
