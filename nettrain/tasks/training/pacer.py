"""Keeping one pass of a run to a deadline."""

import time
from dataclasses import dataclass

from nettrain.tasks.training.progress import Progress

clock = time.monotonic


@dataclass
class Pacer:
    """Times a pass as it goes, and moves its last step so that it ends at the `deadline`."""

    progress: Progress
    deadline: float
    slack: float  # seconds. A schedule that is off by less is left as it is.
    scoring_steps: float = 0.0  # A guess at how many steps an epoch's end takes as long as.
    step_seconds: float = 0.0
    _steps: float = 0.0
    _scoring_seconds: float | None = None
    _last: float | None = None

    def start(self) -> None:
        self._last = clock()

    def after_steps(self, steps: int) -> None:
        """Earlier blocks count for less and less, since the machine's load may change."""
        self._steps = 0.8 * self._steps + steps
        self.step_seconds += (self._lap() - steps * self.step_seconds) / self._steps
        if self.progress.steps_left_in_epoch:
            self._plan()

    def after_epoch(self) -> None:
        lap = self._lap()
        self._scoring_seconds = lap if self._scoring_seconds is None else (self._scoring_seconds + lap) / 2
        if not self.progress.finished():
            self._plan()

    def _lap(self) -> float:
        before, self._last = self._last, clock()
        return self._last - (self._last if before is None else before)

    def _plan(self) -> None:
        progress, step, per_epoch = self.progress, self.step_seconds, self.progress.steps_per_epoch
        if step <= 0:
            return
        scoring = self.scoring_steps * step if self._scoring_seconds is None else self._scoring_seconds
        # Counted from this epoch's start. Each epoch is scored, and so is a last one that is cut short.
        seconds = self.deadline - clock() + progress.position.step * step
        epochs, rest = divmod(max(seconds, 0), per_epoch * step + scoring)
        last = int((progress.epoch + epochs) * per_epoch + max(rest - scoring, 0) / step)
        last = min(max(last, progress.step + 1), progress.unhurried_last_step)
        if abs(last - progress.last_step) * (step + scoring / per_epoch) > self.slack:
            progress.end_at(last)
