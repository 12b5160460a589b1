"""How far a run has got, and what follows from that: the next rates, the best epoch, and whether to stop."""

import json
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nettrain.config import Config, TrainSettings
from nettrain.engine.training.pace import Pace
from nettrain.engine.training.schedules import Timeline
from nettrain.storage.checkpoint import Checkpoint, Position
from nettrain.storage.formats import Json

RATES_AHEAD = 8192  # steps. Working out a few hundred costs nearly as much, and a GPU is soon through those.


class Progress:
    """Resuming replays the logged epochs, so only `position` needs a place of its own in the checkpoint."""

    def __init__(self, config: Config, rows: int, previous: Checkpoint | None = None) -> None:
        self._settings = settings = config.train
        self.epochs, self._head = settings.epochs, config.head
        self._keeps_best = config.keep == "best"
        self._timeline = Timeline.of(-(-rows // settings.batch_size), settings.epochs, settings.warmup)
        self.rows, self.steps_per_epoch = rows, self._timeline.steps_per_epoch
        self.pace = Pace(self._timeline.total_steps, settings.pace or ())
        self._paced_epoch = self.steps_per_epoch  # the steps in an epoch, as `pace` counts them
        self._lines: list[str] = []
        self._accuracies: list[float] = []  # on the validation data, in percent
        self._best_rank: tuple[float, ...] | None = None
        self._best: Json | None = None
        self._rates_ahead = 0, np.zeros(0)  # from that step on
        self.last: Json | None = None
        self.position = Position()
        if previous:
            for line in previous.metrics.splitlines():
                self._add(json.loads(line))
            self.position = replace(previous.position)
            if self.early_stop() and settings.epochs > previous.model.config.train.epochs:
                self.position.extended_at = self.epoch

    @property
    def epoch(self) -> int:
        """The number of finished epochs, which is also the index of the one under way."""
        return len(self._lines)

    @property
    def epochs_done(self) -> float:
        return self.epoch + self.position.step / self._timeline.steps_per_epoch

    @property
    def steps_left_in_epoch(self) -> int:
        return min(self.steps_per_epoch - self.position.step, self.last_step - self.step)

    @property
    def step(self) -> int:
        """The number of finished steps, with an epoch that was cut short counting as a whole one."""
        return self.epoch * self.steps_per_epoch + self.position.step

    @property
    def last_step(self) -> int:
        return self._own_step(self.pace.last_step)

    def _own_step(self, paced_step: int) -> int:
        return -(-paced_step * self.steps_per_epoch // self._paced_epoch)

    def _next_change(self, step: int) -> int:
        """A block ends where the pace changes, so that all its steps have one speed."""
        changes = (self._own_step(start) for start, _ in self.pace.changes)
        return min([self.last_step, *(each for each in changes if each > step)])

    def speed(self) -> float:
        """How many steps of the written schedule the next one stands for."""
        return self.pace.speed(self.step * self._paced_epoch / self.steps_per_epoch)

    @property
    def planned_epochs(self) -> int:
        return min(self.epochs, math.ceil(self.last_step / self.steps_per_epoch))

    @property
    def unhurried_last_step(self) -> int:
        """The step at which the run would end if the rest of its schedule were run as it was written."""
        (reached,) = self.pace.scheduled(np.array([self.step], float))
        return self.step + max(round(self.pace.total_steps - reached), 1)

    def end_at(self, last_step: int) -> None:
        """Spreads the rest of the schedule over the steps up to there."""
        self.pace = replace(self.pace, changes=(*self.pace.changes, (self.step, last_step)))
        self._rates_ahead = 0, np.zeros(0)

    def paced(self, config: Config) -> Config:
        """Returns the config with the pace so far."""
        return config.with_train(pace=self.pace.changes or None)

    @property
    def kept(self) -> Json | None:
        """The epoch whose weights are set aside as the result; None where the latest weights are."""
        return self._best if self._keeps_best else None

    def metrics(self) -> str:
        return "".join(self._lines)

    def rates(self, epoch: int, step: int, at_most: int) -> NDArray[np.float64]:
        """The learning rates from that step on, up to the end of its epoch."""
        first = epoch * self._timeline.steps_per_epoch + step
        count = min(at_most, self._timeline.steps_per_epoch - step, self._next_change(first) - first)
        if self._settings.schedule.goes_by_scores:
            return self._rates_from(first, count)
        start, rates = self._rates_ahead
        if not start <= first <= start + len(rates) - count:
            start, rates = self._rates_ahead = first, self._rates_from(first, max(count, RATES_AHEAD))
        return rates[first - start : first - start + count]

    def _rates_from(self, first: int, count: int) -> NDArray[np.float64]:
        return self.rates_under(
            self._settings, np.arange(first, first + count), self._timeline.steps_per_epoch
        )

    def rates_under(
        self, settings: TrainSettings, steps: NDArray[np.int64], per_epoch: int
    ) -> NDArray[np.float64]:
        """The learning rates at those steps, for members that have settings of their own."""
        timeline = Timeline.of(per_epoch, self._settings.epochs, settings.warmup)
        if self.pace.changes:
            ratio = self._paced_epoch / per_epoch
            steps = (self.pace.scheduled(steps * np.float64(ratio)) / ratio).round(6).astype(np.int64)
        return settings.learning_rate * settings.schedule.factors(steps, timeline, self._accuracies)

    def finish_steps(self, rates: NDArray[np.float64], seconds: float) -> None:
        if self.position.step == 0:
            self.position.learning_rate = float(rates[0])
        self.position.step += len(rates)
        self.position.seconds += seconds

    def finish_epoch(self, scores: dict[str, Json]) -> tuple[str, Json]:
        """Returns the epoch's line of metrics.jsonl, and what it says."""
        position, self.position = self.position, Position(extended_at=self.position.extended_at)
        timing = {"learning_rate": position.learning_rate, "seconds": round(position.seconds, 6)}
        self._add(epoch := {"epoch": self.epoch + 1, **timing, **scores})
        return self._lines[-1], epoch

    def finished(self) -> bool:
        return self.epoch >= self.planned_epochs or self.early_stop() is not None

    def next_epoch_is_settled(self) -> bool:
        """Whether another follows the one under way, at the same rates, whatever this one scores."""
        since = max(self._best["epoch"] if self._best else 0, self.position.extended_at)
        last = min(self.epochs, since + (self._settings.patience or self.epochs))
        return self.epoch + 1 < last and not self._settings.schedule.goes_by_scores

    def early_stop(self) -> str | None:
        """Why the run should end here rather than after its last epoch, if it should."""
        extended_at, patience = self.position.extended_at, self._settings.patience
        if self._best is None or self.position.step or self.epoch == extended_at:
            return None
        if patience is not None and self.epoch - max(self._best["epoch"], extended_at) >= patience:
            return f"the validation score has not improved since epoch {self._best['epoch']} (train.patience)"
        if self._settings.schedule.stops(self._timeline, self._accuracies):
            return "validation accuracy has stopped rising (train.schedule)"
        return None

    def _add(self, epoch: Json) -> None:
        self._lines.append(json.dumps(epoch) + "\n")
        self.last = epoch
        if score := epoch.get("valid"):
            if "mistakes" in self._head.metrics:
                self._accuracies.append(100 - self._head.rank(score, "mistakes")[0])
            ranked = self._head.rank(score, str(self._settings.metric))
            if self._best_rank is None or ranked < self._best_rank:
                self._best, self._best_rank = epoch, ranked


class RefitProgress(Progress):
    """The second pass follows the first one's schedule, up to the epoch that validation chose."""

    def __init__(self, first: Progress, config: Config, rows: int, epochs: int, previous: Checkpoint | None):
        self._first_accuracies = first._accuracies
        super().__init__(config, rows, previous)
        self.epochs, self.pace, self._paced_epoch = epochs, first.pace, first.steps_per_epoch

    def _add(self, epoch: Json) -> None:
        super()._add(epoch)
        self._accuracies = self._first_accuracies[: self.epoch]
