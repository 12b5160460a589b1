"""Several runs on one device. Each queues a block of steps, which a GPU runs while the others take turns."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nettrain.backends import Backend
from nettrain.errors import DivergedError
from nettrain.notes import warn
from nettrain.storage.formats import Json
from nettrain.tasks.training.epochs import Training
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.signals import Signals
from nettrain.tasks.training.train import Order, turns

MOST_NETWORKS = 16  # about as many small ones as a large GPU runs at once
FILLING_STEP_SECONDS = 1e-4  # A step with more work than this keeps a whole GPU busy.


@dataclass
class Member:
    run: Path
    memory: int  # that training it takes
    order: Order
    valid: Json | None = None  # the score of its kept weights, once it has finished
    divergence: str | None = None  # the error, if it has diverged


@dataclass(frozen=True)
class Running:
    member: Member
    turns: Generator[Training | None, None, Json | None]
    share: float  # of the device


def train_side_by_side(
    members: Sequence[Member], backend: Backend, signals: Signals, watch: Callable[[Progress], None]
) -> None:
    """Trains members until all have finished or diverged, or a signal has come and those under way are
    saved."""
    waiting, running = deque(members), deque[Running]()
    memory = backend.free_memory() // 2  # The rest is for the data.
    try:
        while running or (waiting and not signals.received):
            if waiting and not signals.received and has_room(running, waiting[0], memory):
                member = waiting.popleft()
                run = turns(member.order, backend.sibling(member.order.config.precision), signals, watch)
                running.append(Running(member, run, share_of(next(run))))
            elif take_turn(running[0]):
                running.rotate(-1)
            else:
                running.popleft()
    finally:
        for each in running:
            each.turns.close()


def has_room(running: Sequence[Running], member: Member, memory: int) -> bool:
    needed = member.memory + sum(each.member.memory for each in running)
    return not running or (sum(each.share for each in running) < 1 and needed <= memory)


def share_of(training: Training | None) -> float:
    if training is None:
        return 0  # It has finished before.
    if not training.engine.backend.traits.accelerator or training.trainer.step_seconds > FILLING_STEP_SECONDS:
        return 1
    return len(training.engine.network.members) / MOST_NETWORKS


def take_turn(running: Running) -> bool:
    """Whether it wants another."""
    member = running.member
    try:
        next(running.turns)
    except StopIteration as end:
        member.valid = end.value and end.value["valid"]
    except DivergedError as error:
        member.divergence = f"{member.run}: {error}"
        warn(member.divergence)
    else:
        return True
    return False
