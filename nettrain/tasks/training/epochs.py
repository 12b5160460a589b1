"""The training loop: blocks of steps, and between them scores, checkpoints and signals."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nettrain.config import Config, to_json
from nettrain.engine import Engine, Trainer
from nettrain.engine.training.epoch_ends import EpochEnd, EpochEnds
from nettrain.errors import DivergedError, RunError
from nettrain.storage.checkpoint import Checkpoint
from nettrain.storage.formats import Json, Tensors, Weights
from nettrain.storage.model import Blueprint, Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.training.pacer import Pacer
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.signals import Signals


class CheckpointClock:
    """Says when a checkpoint is due. By default, writing takes at most a fiftieth of the time."""

    def __init__(self, every: float | None) -> None:
        self._every = every
        self.restart(write_seconds=0)

    def restart(self, write_seconds: float) -> None:
        self._due = time.monotonic() + (self._every or max(30, 50 * write_seconds))

    def is_due(self, at_epoch_end: bool) -> bool:
        return (at_epoch_end and self._every == 0) or time.monotonic() >= self._due


@dataclass(frozen=True)
class Block:
    """Steps that have been queued."""

    rates: NDArray[np.float64]
    started: float
    end: EpochEnd | None


@dataclass
class Training:
    blueprint: Blueprint
    engine: Engine
    trainer: Trainer
    validate: Callable[[], Json] | None
    progress: Progress
    writer: RunWriter
    best: Weights | None = field(default=None, repr=False)  # of the epoch that `progress` keeps
    epoch_ends: EpochEnds | None = None  # where a block is a whole epoch, and too short to wait between
    pacer: Pacer | None = field(default=None, kw_only=True)  # under a time limit
    finish: Callable[[Model], Model] | None = field(default=None, kw_only=True)  # before the last save
    _last_finished: float = 0.0

    def run(self, signals: Signals, watch: Callable[[Progress], None]) -> Generator[None, None, Model]:
        """Trains until the run is finished or a signal comes, saves it, and returns the kept model.

        It yields whenever a GPU has a block to work on, so that other runs can have a turn.
        """
        progress, clock = self.progress, CheckpointClock(self.blueprint.config.train.checkpoint_every)
        ahead = None
        if self.pacer or progress.pace.changes:  # The next epoch may not be a whole one.
            self.epoch_ends = None
        if self.pacer:
            self.pacer.start()
        while True:
            block, ahead = ahead or self._start_block(progress.epoch, progress.position.step), None
            must_save = signals.received or clock.is_due(at_epoch_end=True)
            if self.epoch_ends and progress.next_epoch_is_settled() and not must_save:
                ahead = self._start_block(progress.epoch + 1, 0)
            yield
            self._finish_block(block)
            if epoch_ends := progress.steps_left_in_epoch == 0:
                self._finish_epoch(block.end)
            watch(progress)
            if ahead:
                continue  # The trainer is past this point, so it cannot be saved.
            if progress.finished() or signals.received:
                yield  # Saving is slow, and would count as training time for others that end with this one.
                return self._save()
            if clock.is_due(epoch_ends):
                started = time.monotonic()
                self._save()
                clock.restart(time.monotonic() - started)

    def _start_block(self, epoch: int, step: int) -> Block:
        started, rates = time.perf_counter(), self.progress.rates(epoch, step, self.trainer.block_steps)
        self.trainer.run(epoch, step, rates, self.progress.speed())
        return Block(rates, started, self.epoch_ends.queue() if self.epoch_ends else None)

    def _finish_block(self, block: Block) -> None:
        if not (block.end or self.trainer).finite():
            cause = likely_cause(self.blueprint.config)
            raise self._failure("diverged", f"the loss or a weight is no longer finite.\n{cause}")
        started, self._last_finished = max(block.started, self._last_finished), time.perf_counter()
        self.progress.finish_steps(block.rates, self._last_finished - started)
        if self.pacer:
            self.pacer.after_steps(len(block.rates))

    def _finish_epoch(self, end: EpochEnd | None) -> None:
        self.trainer.end_epoch(self.progress.position.step)
        try:
            valid = {"valid": end.validation() if end else self.validate()} if self.validate else {}
        except RunError as error:
            raise self._failure("failed", f"on data.valid, {error}", type(error)) from error
        self.writer.log(*self.progress.finish_epoch({"train": self._train_score(end), **valid}))
        self._keep(end)
        if self.pacer:
            self.pacer.after_epoch()

    def _train_score(self, end: EpochEnd | None) -> Json:
        return (end or self.trainer).finish_epoch()

    def _keep(self, end: EpochEnd | None) -> None:
        if self.progress.kept is self.progress.last:
            self.best = (end or self.engine).weights()

    def _contents(self) -> tuple[Model, Tensors]:
        """Returns what a checkpoint holds: the model, and the trainer's state."""
        state, parameters = self.trainer.state(), self.blueprint.network.parameters
        return self.blueprint.trained(self.best or {p.name: state[p.name] for p in parameters}), state

    def _save(self) -> Model:
        (model, state), backend, progress = self._contents(), self.engine.backend, self.progress
        model = replace(model, config=progress.paced(model.config))
        model = self.finish(model) if self.finish and progress.finished() else model
        self.writer.save(
            Checkpoint(model, state, progress.metrics(), progress.position, backend.name, backend.tuning)
        )
        return model

    def _failure(self, verb: str, cause: str, kind: type[RunError] = DivergedError) -> RunError:
        if self.epoch_ends:
            self.engine.backend.wait()  # An epoch that was queued ahead must not outlive its memory.
        folder = self.writer.folder
        intact = f"\nThe last checkpoint in {folder.path} is intact." if folder.checkpoint.exists() else ""
        return kind(f"Training {verb} in epoch {self.progress.epoch + 1}: {cause}{intact}")


def likely_cause(config: Config) -> str:
    cause = (
        f"The likely cause is too high a train.learning_rate ({config.train.learning_rate:g}): "
        "lower it, or set train.clip_norm."
    )
    if config.data.scale == "none":
        cause += "\nLarge inputs can do the same, and data.scale is none: try standard."
    if "**" in str(to_json(config)["network"]):
        cause += "\nIn a formula, ** is not finite for a root of a negative number or a negative power of 0."
    if advice := config.head.divergence_advice():
        cause += f"\n{advice}"
    return cause
