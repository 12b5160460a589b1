"""Training on several ranks. Rank 0 runs the command as if it were alone, with a Leader for its trainer.

The other ranks read no config and write no file. They are sent the work, and repeat the Leader's calls.
"""

import atexit
import signal
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Device, open_backend
from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.training.recipe import Recipe
from nettrain.engine.training.trainer import Trainer
from nettrain.errors import InputError, NettrainError
from nettrain.examples import Examples
from nettrain.layers.heads.scores import Score
from nettrain.network import Entry, Network
from nettrain.notes import logger, note
from nettrain.plan import Precision
from nettrain.plan.share import rows_of
from nettrain.ranks import SIGNALS, Ranks, connect, explain_training_alone, launched, world
from nettrain.spec import Signature


def join_ranks(command: str) -> None:
    """Returns on rank 0 alone. The others follow each training that it starts, and exit when it does."""
    if world():
        return
    if launched() < 2:
        explain_training_alone()
        return
    ranks = connect()
    commands = ranks.exchange(command)
    if ranks.rank:
        _follow(ranks)
    atexit.register(_dismiss, ranks)
    if len(set(commands)) > 1:
        raise InputError(
            f"the {ranks.count} ranks train one run together, but were given different commands.\n"
            "Give all the same, or start each run with a launcher of its own."
        )


def start_trainer(engine: Engine, examples: Examples, recipe: Recipe) -> Trainer:
    """The engine's weights must be loaded, or else restored afterwards."""
    ranks = world()
    return Leader(engine, examples, recipe, ranks) if ranks else Trainer(engine, examples, recipe)


@dataclass(frozen=True)
class Work:
    entries: tuple[Entry, ...]
    signature: Signature
    examples: Examples
    recipe: Recipe
    weights: Arrays
    device: Device
    precision: Precision
    tuning: dict[str, Any]

    @classmethod
    def of(cls, engine: Engine, examples: Examples, recipe: Recipe) -> "Work":
        network, backend = engine.network, engine.backend
        setup = cast(Device, backend.name), backend.precision, backend.tuning
        return cls(network.entries, network.signature, examples, recipe, engine.weights(), *setup)


class Leader(Trainer):
    """Every rank holds all the weights and moves them alike, so rank 0's own serve to score and to save."""

    ranks: Ranks

    def __init__(self, engine: Engine, examples: Examples, recipe: Recipe, ranks: Ranks) -> None:
        note(
            f"Sharing each batch of {min(recipe.batch_size, len(examples)):,} rows among {ranks.count} ranks."
        )
        with _together(ranks, "start", Work.of(engine, examples, recipe)):
            super().__init__(engine, examples, recipe, ranks)
            ranks.meet()

    def run(self, epoch: int, first_step: int, rates: Sequence[float] | NDArray[np.float64]) -> None:
        with _together(self.ranks, "run", epoch, first_step, rates):
            super().run(epoch, first_step, rates)
            # Nobody goes on until all have finished, so a later fault here leaves no rank in mid-step.
            self._reports = self.ranks.exchange((super().finite(), False))
        if any(signalled for _, signalled in self._reports):
            signal.raise_signal(signal.SIGTERM)

    def finite(self) -> bool:
        return all(finite for finite, _ in self._reports)

    def finish_epoch(self) -> Score:
        self._collect_totals(clear=True)
        return super().finish_epoch()

    def state(self) -> Arrays:
        """The same whatever the number of ranks, so that any number can resume from it."""
        self._collect_totals(clear=False)
        return super().state()

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        with _together(self.ranks, "restore", state):
            super().restore(state)

    def _collect_totals(self, clear: bool) -> None:
        with _together(self.ranks, "send_totals", clear):
            for step, totals in zip(self.steps, _all_totals(self, self.ranks), strict=True):
                self.engine.backend.write(step.tally.tensor, totals)


class Follower:
    """Its public methods are the orders that a Leader gives."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._signalled = ranks, False
        for number in SIGNALS:  # A launcher passes a signal on to all, and rank 0 needs the others to save.
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))

    def start(self, work: Work) -> None:
        backend = open_backend(work.device, work.precision, self._ranks.local_rank)
        if backend.precision != work.precision:
            raise InputError(f"its GPU lacks {work.precision}. Set train.precision to {backend.precision}.")
        backend.tuning.clear()
        backend.tuning.update(work.tuning)
        engine = Engine(Network(work.entries, work.signature), backend)
        engine.load(work.weights)
        self._trainer = Trainer(engine, work.examples, work.recipe, self._ranks)
        self._ranks.meet()

    def run(self, epoch: int, first_step: int, rates: NDArray[np.float64]) -> None:
        self._trainer.run(epoch, first_step, rates)
        finite, signalled, self._signalled = self._trainer.finite(), self._signalled, False
        self._ranks.exchange((finite, signalled))

    def restore(self, state: Arrays) -> None:
        self._trainer.restore(state)

    def send_totals(self, clear: bool) -> None:
        _all_totals(self._trainer, self._ranks)
        if clear:
            self._trainer.finish_epoch()


def _all_totals(trainer: Trainer, ranks: Ranks) -> list[NDArray[Any]]:
    """Each rank has summed the scores at its own places in the batch."""
    tallies = (trainer.engine.backend.read(step.tally.tensor) for step in trainer.steps)
    own = (tally[rows_of(ranks.rank, ranks.count, len(tally))] for tally in tallies)
    return [np.concatenate(ranks.exchange(part)) for part in own]


@contextmanager
def _together(ranks: Ranks, *order: object) -> Iterator[None]:
    with ranks.in_step():
        ranks.meet()
        ranks.broadcast(order)
        yield


def _follow(ranks: Ranks) -> NoReturn:
    follower, logger.disabled = Follower(ranks), True
    while True:
        with ranks.in_step():
            ranks.meet()
            try:
                if not (order := ranks.broadcast()):
                    break
                getattr(follower, order[0])(*order[1:])
            except NettrainError as error:
                raise type(error)(f"rank {ranks.rank}, on {socket.gethostname()}: {error}") from error
            del order  # It may hold a whole checkpoint.
    sys.exit(0)


def _dismiss(ranks: Ranks) -> None:
    if not ranks.failed:
        with _together(ranks):
            pass
