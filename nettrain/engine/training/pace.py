"""A schedule that is run through faster than it was written, so that it ends at an earlier step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Changes = tuple[tuple[int, int], ...]  # each a step, and from then on the step at which the run is to end


@dataclass(frozen=True)
class Pace:
    """The changes of speed that a time limit makes to a schedule.

    After each change, what is left of the schedule is spread evenly over the steps that are left.

    A later change never alters an earlier step, so the list repeats a run that found it as it went.
    """

    total_steps: int  # of the schedule as it was written
    changes: Changes = ()

    @property
    def last_step(self) -> int:
        return self.changes[-1][1] if self.changes else self.total_steps

    def scheduled(self, steps: NDArray[np.float64]) -> NDArray[np.float64]:
        """The places on the written schedule that these steps stand for."""
        places = steps
        for start, reached, speed in self._stretches():
            places = np.where(steps >= start, reached + (steps - start) * speed, places)
        return places

    def speed(self, step: float) -> float:
        """How many steps of the written schedule that one stands for."""
        return [1.0, *(speed for start, _, speed in self._stretches() if start <= step)][-1]

    def _stretches(self) -> Iterator[tuple[int, float, float]]:
        """Yields for each change: its step, its place on the written schedule, and the speed from there."""
        start, reached, speed = 0, 0.0, 1.0
        for step, last in self.changes:
            start, reached = step, reached + (step - start) * speed
            speed = max(self.total_steps - reached, 1) / (last - step)
            yield start, reached, speed
