"""The learning rate of every step.

A schedule keeps no state. It is a function of the step and of the validation accuracies so far, so a resumed
run gets the same rates from the epochs it has logged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge
from numpy.typing import NDArray


@dataclass(frozen=True)
class Timeline:
    """The length of a run, in steps."""

    steps_per_epoch: int
    total_steps: int
    warmup_steps: int = 0

    @classmethod
    def of(cls, steps_per_epoch: int, epochs: int, warmup: float = 0) -> "Timeline":
        return cls(steps_per_epoch, epochs * steps_per_epoch, round(warmup * steps_per_epoch))

    def progress(self, steps: NDArray[np.int64], end: float = 1.0) -> NDArray[np.float64]:
        """Maps steps to a number that is 0 after the warm-up, and `end` after the last step."""
        length = max(self.total_steps - self.warmup_steps, 1)
        return np.asarray(end * np.maximum(steps - self.warmup_steps, 0) / length)


@dataclass(frozen=True)
class Schedule:
    kind: ClassVar[str]
    main: ClassVar[str | None] = None
    goes_by_scores: ClassVar[bool] = False

    def factors(
        self, steps: NDArray[np.int64], timeline: Timeline, accuracies: Sequence[float]
    ) -> NDArray[np.float64]:
        """What multiplies the learning rate at `steps`, given each finished epoch's accuracy in percent."""
        warmed = np.minimum(1, (steps + 1) / max(timeline.warmup_steps, 1))
        return warmed * self.decay(steps, timeline, accuracies)

    def decay(
        self, steps: NDArray[np.int64], timeline: Timeline, accuracies: Sequence[float]
    ) -> NDArray[np.float64] | float:
        return 1.0

    def stops(self, timeline: Timeline, accuracies: Sequence[float]) -> bool:
        """Whether the run should end after the epochs that reached `accuracies`."""
        return False


@dataclass(frozen=True)
class Constant(Schedule):
    kind = "constant"


@dataclass(frozen=True)
class Cosine(Schedule):
    """Half a cosine wave, from 1 after the warm-up to 0 after the last step."""

    kind = "cosine"

    def decay(
        self, steps: NDArray[np.int64], timeline: Timeline, accuracies: Sequence[float]
    ) -> NDArray[np.float64]:
        return np.asarray(0.5 + 0.5 * np.cos(timeline.progress(steps, np.pi)))


@dataclass(frozen=True)
class Linear(Schedule):
    """A straight line, from 1 after the warm-up to 0 after the last step."""

    kind = "linear"

    def decay(
        self, steps: NDArray[np.int64], timeline: Timeline, accuracies: Sequence[float]
    ) -> NDArray[np.float64]:
        return 1 - timeline.progress(steps)


@dataclass(frozen=True)
class Exponential(Schedule):
    """× e^−rate after every epoch."""

    kind = "exponential"
    main = "rate"

    rate: Annotated[float, Ge(0)]

    def decay(
        self, steps: NDArray[np.int64], timeline: Timeline, accuracies: Sequence[float]
    ) -> NDArray[np.float64]:
        return np.asarray(np.exp(-self.rate * (steps // timeline.steps_per_epoch)))


@dataclass(frozen=True)
class Newbob(Schedule):
    """× 0.6 every epoch once an epoch has gained under 0.5 points; after that, a gain under 0.1 ends the run.

    Epochs of the warm-up are not judged.
    """

    kind = "newbob"
    goes_by_scores = True

    def decay(self, steps: NDArray[np.int64], timeline: Timeline, accuracies: Sequence[float]) -> float:
        return 0.6 ** self.cuts(timeline, accuracies)

    def stops(self, timeline: Timeline, accuracies: Sequence[float]) -> bool:
        return self.cuts(timeline, accuracies) > 1 and gain(accuracies, len(accuracies) - 1) < 0.1

    @staticmethod
    def cuts(timeline: Timeline, accuracies: Sequence[float]) -> int:
        first = max(1, -(-timeline.warmup_steps // timeline.steps_per_epoch))
        slow = (epoch for epoch in range(first, len(accuracies)) if gain(accuracies, epoch) < 0.5)
        return len(accuracies) - next(slow, len(accuracies))


def gain(accuracies: Sequence[float], epoch: int) -> float:
    return round(accuracies[epoch] - accuracies[epoch - 1], 9)  # Or 90.1 − 90.0 would be under 0.1.


SCHEDULES: dict[str, type[Schedule]] = {
    each.kind: each for each in (Constant, Cosine, Linear, Exponential, Newbob)
}
