"""Working on several ranks. Rank 0 runs the command as if it were alone, and gives the others orders.

The others read no config. They are sent the work, and repeat the calls that rank 0 makes on its own part.
"""

import atexit
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, cast

from nettrain.backends import Backend, Device, open_backend
from nettrain.engine.training.members import Member, Roster
from nettrain.engine.training.worker import Worker
from nettrain.errors import InputError, NettrainError
from nettrain.notes import logger, note, plural
from nettrain.plan import Precision
from nettrain.ranks import SIGNALS, Ranks, connect, explain_training_alone, launched, world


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
        Follower(ranks).follow()
    atexit.register(_dismiss, ranks)
    if len(set(commands)) > 1:
        raise InputError(
            f"the {ranks.count} ranks train one run together, but were given different commands.\n"
            "Give all the same, or start each run with a launcher of its own."
        )


class Team:
    """A worker on every rank, or this process's alone. Rank 0 always has the first member."""

    def __init__(self, backend: Backend, roster: Roster, ranks: Ranks | None) -> None:
        self._ranks = ranks
        if not ranks:
            self.worker = Worker(backend, roster)
            return
        note(_sharing(roster, ranks.count))
        setup = cast(Device, backend.name), backend.precision, backend.tuning
        with ordering(ranks, _start_worker, roster, *setup):
            self.worker = Worker(backend, roster, ranks)
            replies(ranks, None)

    def order(self, method: str, *arguments: object) -> list[Any]:
        """What that method of `Worker` returns on each rank."""
        if not self._ranks:
            return [getattr(self.worker, method)(*arguments)]
        with ordering(self._ranks, _call_worker, method, *arguments):
            answer = getattr(self.worker, method)(*arguments)
            # Nobody goes on until all have finished, so a later fault here leaves no rank in mid-step.
            self.worker.wait()
            answers, signalled = replies(self._ranks, answer)
        if signalled:
            signal.raise_signal(signal.SIGTERM)
        return answers

    def gather(self, method: str, *arguments: object) -> dict[Member, Any]:
        """Calls a method that answers member by member on every rank, and joins the answers in the members'
        order."""
        answers = {member: own for each in self.order(method, *arguments) for member, own in each.items()}
        return {member: answers[member] for member in sorted(answers)}


def _sharing(roster: Roster, ranks: int) -> str:
    if roster.is_one_network:
        rows = min(roster.settings[0].hparams.batch_size, len(roster.examples))
        return f"Sharing each batch of {rows:,} rows among {ranks} ranks."
    members = len(roster.settings) * roster.copies
    idle = f", which leaves {ranks - members} without work" if members < ranks else ""
    return f"Sharing {plural(members, 'member')} among {ranks} ranks{idle}."


@contextmanager
def ordering(ranks: Ranks, *order: object) -> Iterator[None]:
    """The other ranks call `order[0]` with their `Follower` and the rest. Collect their `replies` inside."""
    with ranks.in_step():
        ranks.meet()
        ranks.broadcast(order)
        yield


def replies(ranks: Ranks, own: object, signalled: bool = False) -> tuple[list[Any], bool]:
    """Returns, on rank 0, each rank's answer, and whether any has had a signal."""
    ranks.meet()
    both = ranks.gather((own, signalled))
    return [answer for answer, _ in both], any(flag for _, flag in both)


class Follower:
    worker: Worker

    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.signalled = ranks, False
        for number in SIGNALS:  # A launcher passes a signal on to all, and rank 0 needs the others to save.
            signal.signal(number, lambda *_: setattr(self, "signalled", True))

    def follow(self) -> NoReturn:
        ranks, logger.disabled = self.ranks, True
        while True:
            with ranks.in_step():
                ranks.meet()
                try:
                    if not (order := ranks.broadcast()):
                        break
                    task: Callable[..., object] = order[0]
                    answer = task(self, *order[1:])
                except NettrainError as error:
                    raise type(error)(f"rank {ranks.rank}, on {socket.gethostname()}: {error}") from error
                # Rank 0 heeds a signal only in answer to a call, so one during the set-up must wait.
                signalled = self.signalled and task is _call_worker
                self.signalled &= not signalled
                replies(ranks, answer, signalled)
                del order, answer  # Either may hold a whole checkpoint.
        sys.exit(0)


def _start_worker(
    follower: Follower, roster: Roster, device: Device, precision: Precision, tuning: dict[str, Any]
) -> None:
    backend = open_backend(device, precision, follower.ranks.local_rank)
    if backend.precision != precision:
        raise InputError(f"its GPU lacks {precision}. Set train.precision to {backend.precision}.")
    backend.tuning.clear()
    backend.tuning.update(tuning)
    follower.worker = Worker(backend, roster, follower.ranks)


def _call_worker(follower: Follower, method: str, *arguments: object) -> object:
    answer = getattr(follower.worker, method)(*arguments)
    follower.worker.wait()
    return answer


def _dismiss(ranks: Ranks) -> None:
    if not ranks.failed:
        with ordering(ranks):
            pass
