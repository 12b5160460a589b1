"""A sweep on several ranks: each trains some of the members, and writes their run folders itself."""

import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from nettrain.backends import Backend, Device, open_backend
from nettrain.config import Config
from nettrain.engine.training.parallel import Follower, ordering, replies
from nettrain.errors import InputError
from nettrain.notes import warn
from nettrain.plan import Precision
from nettrain.ranks import LONGEST_NAP, Ranks, on_its_own
from nettrain.storage.formats import Json
from nettrain.storage.run_folder import Origin, claim
from nettrain.storage.sweep_folder import SweepFolder
from nettrain.tasks.sweep.shared_data import SharedData
from nettrain.tasks.sweep.side_by_side import Member, train_side_by_side
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.signals import Signals, catching_signals
from nettrain.tasks.training.train import Order

Sent = tuple[Path, int, Config, Origin, bool]  # of a member: its run, its memory, and its order's own fields


def train_across_ranks(
    members: Sequence[Member],
    ranks: Ranks,
    backend: Backend,
    signals: Signals,
    watch: Callable[[Progress], None],
) -> None:
    """The members are dealt to the ranks in turn."""
    sent = [(m.run.absolute(), m.memory, m.order.config, m.order.origin, m.order.resume) for m in members]
    with ordering(ranks, _follow, sent, cast(Device, backend.name), backend.precision):
        _train(members[:: ranks.count], ranks, backend, signals, watch)
        outcomes, _ = replies(ranks, None)
    for rank in range(1, ranks.count):
        for member, outcome in zip(members[rank :: ranks.count], outcomes[rank], strict=True):
            member.valid, member.divergence = outcome
            if member.divergence:
                warn(member.divergence)


def _follow(
    follower: Follower, sent: Sequence[Sent], device: Device, precision: Precision
) -> list[tuple[Json | None, str | None]]:
    ranks, load, folder = follower.ranks, SharedData().load, SweepFolder(sent[0][0].parent)
    if not folder.holds_sweep():
        raise InputError(
            f"it cannot see {folder.path}. Every machine must see a sweep's folder and its data."
        )
    members = [
        Member(run, memory, Order(config, origin, claim(run, ""), resume, load=load))
        for run, memory, config, origin, resume in sent[ranks.rank :: ranks.count]
    ]
    backend = open_backend(device, precision, ranks.local_rank)
    with catching_signals() as signals, signals.deferring():
        if follower.signalled:
            follower.signalled = False
            signals.handle(signal.SIGTERM, None)
        _train(members, ranks, backend, signals, lambda progress: None)
    return [(member.valid, member.divergence) for member in members]


def _train(
    members: Sequence[Member],
    ranks: Ranks,
    backend: Backend,
    signals: Signals,
    watch: Callable[[Progress], None],
) -> None:
    """Returns when every rank has finished. A signal to one stops all."""
    roll = RollCall(ranks, signals)

    def between_blocks(progress: Progress) -> None:
        roll.answer(finished=False)
        watch(progress)

    with on_its_own():
        train_side_by_side(members, backend, signals, between_blocks)
    while not roll.answer(finished=True):
        time.sleep(LONGEST_NAP)


class RollCall:
    """Round after round, counts the ranks that have finished and that have had a signal. It never waits."""

    def __init__(self, ranks: Ranks, signals: Signals) -> None:
        self._ranks, self._signals = ranks, signals
        self._own, self._counts = np.zeros(2, np.int32), np.zeros(2, np.int32)
        self._is_counted = ranks.start_sum(self._own, self._counts)

    def answer(self, finished: bool) -> bool:
        """Whether all have finished, which every rank learns in the same round."""
        if not self._is_counted():
            return False
        if self._counts[1]:
            self._signals.handle(signal.SIGTERM, None)
        if self._counts[0] == self._ranks.count:
            return True
        self._own[:] = finished, bool(self._signals.received)
        self._is_counted = self._ranks.start_sum(self._own, self._counts)
        return False
