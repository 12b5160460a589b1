"""A small network's steps in one kernel that stays on one cluster of multiprocessors.

Its tasks become phases with a barrier between them. That is nearly as quick as a graph, and it leaves
the rest of the card, and its queue of launches, free for other trainings.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nettrain.backends.cuda.card import PORTABLE_CLUSTER, Card
from nettrain.backends.cuda.codegen.source import CudaSource
from nettrain.backends.cuda.fusion.chains import Chain
from nettrain.backends.cuda.layout import Aliases
from nettrain.backends.cuda.lowering import MOST_POINTERS, Step, tasks_of
from nettrain.backends.cuda.runtime.feeding import FeedBuffer
from nettrain.backends.cuda.runtime.replaying import ReplayedProgram
from nettrain.backends.cuda.tasks import Kernel, Task
from nettrain.plan import Tensor

if TYPE_CHECKING:
    from nettrain.backends.cuda.runtime.capture import Node

CLUSTER = PORTABLE_CLUSTER
MOST_PHASES = 4
MOST_STEPS = 4096  # in a launch


def persistent_phases(steps: list[Step], aliases: Aliases, card: Card) -> list[Kernel]:
    """Returns the phases of a persistent kernel, or none where a graph would be the better way or the only
    one."""
    if not card.has_clusters or card.cluster_blocks < CLUSTER:
        return []
    if not any(isinstance(step, Chain) for step in steps):
        return []
    if any(isinstance(step, Task) and not isinstance(step, Kernel) for step in steps):  # a library's call
        return []
    tasks = tasks_of(steps, aliases, card, CLUSTER, persistent=True)
    phases = [
        task for task in tasks if isinstance(task, Kernel) and task.blocks <= CLUSTER and not task.cluster
    ]
    if len(phases) < len(tasks) or len(phases) > MOST_PHASES or len(_tensors(phases)) > MOST_POINTERS:
        return []
    return phases if _shared_bytes(phases) <= card.shared_bytes else []


def _shared_bytes(phases: list[Kernel]) -> int:
    return max(phase.shared_bytes for phase in phases) + sum(phase.resident_bytes for phase in phases)


def _tensors(tasks: list[Kernel]) -> list[Tensor]:
    return list(dict.fromkeys(tensor for task in tasks for tensor in task.tensors))


@dataclass
class PersistentProgram(ReplayedProgram):
    phases: list[Kernel]
    path = "persistent"

    def __post_init__(self) -> None:
        self._buffer, self._tensors = FeedBuffer(self.gpu, self.feeds, MOST_STEPS), _tensors(self.phases)
        source = CudaSource(exact=False)
        name = source.add_loop(self.phases, self._tensors, self._buffer.stride)
        launch_of = self.gpu.compile(source.text, exact=False)
        self._launch = launch_of(name, CLUSTER, _shared_bytes(self.phases), as_cluster=True)

    def _nodes(self, steps: int) -> list[Node]:
        """Replaying even a single node costs the host much less than launching it."""
        return [(self._launch, [*(self._address(tensor, 0) for tensor in self._tensors), steps], [])]
