"""What the engine asks of a back end."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import DType, Plan, Precision, Tensor, tensors_of
from nettrain.plan.operations import Operation


@dataclass(frozen=True)
class Picked:
    """`values[rows]`, left for the back end to gather a few steps at a time, into its own buffers."""

    values: Any  # whatever gives rows when it is indexed with their numbers
    rows: NDArray[np.int32]  # steps × batch
    next_rows: Callable[[], NDArray[np.int32]] | None = None  # a guess at those of the program's next run

    def __getitem__(self, step: int) -> Any:
        return self.values[self.rows[step]]

    def parts(self, first: int, steps: int) -> Iterator["Picked"]:
        """Yields the steps from `first` on, at most so many at a time.

        After the last come those that are guessed.
        """
        for start in range(first, len(self.rows), steps):
            yield Picked(self.values, self.rows[start : start + steps])
        if self.next_rows:
            yield from Picked(self.values, self.next_rows()).parts(0, steps)


@dataclass(frozen=True)
class Shuffled:
    """Row numbers for a GPU to look up: `permutation[permutation[places] - turn]`, or at turn 0 just
    `permutation[places]`. The plan's other feeds must be scalars."""

    permutation: NDArray[np.int32]
    turn: int
    places: range

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, part: slice) -> "Shuffled":
        return Shuffled(self.permutation, self.turn, self.places[part])


# Each has one value of its tensor for every step. None may change later: a back end need not send them twice.
Feeds = Mapping[Tensor, NDArray[Any] | Picked | Shuffled]


class Program(Protocol):
    """A compiled plan."""

    @property
    def path(self) -> str:
        """How it runs, as `nettrain bench` names it."""

    @property
    def step_seconds(self) -> float:
        """A rough estimate."""

    def run(self, steps: int, feeds: Feeds) -> None:
        """May return before the steps are done. Reads and writes wait for them."""


class Readable(Protocol):
    def read_all(self, tensors: Sequence[Tensor], clear: bool = False) -> list[NDArray[Any]]:
        """Quicker than one by one, for small tensors. `clear` sets them to zero, unless a snapshot has."""


@dataclass(frozen=True)
class Traits:
    """How a back end likes to be given work."""

    accelerator: bool  # It has memory of its own, and works through a queue while the host goes on.
    batch_bytes: int  # of all the layers' outputs, in a batch that is only scored or predicted
    product_rows: int  # of each side, in a product that can be cut into blocks of any size
    # The millions of numbers that it computes in the time that a layer takes to compile
    compile_cost: float = 0
    threads: int = 1  # that can each run a member of a plan


class Backend(Readable, Protocol):
    name: str  # as `--device` has it
    traits: Traits
    precision: Precision  # of training
    tuning: dict[str, Any]  # Timed choices that change the rounding. Hand them back to repeat a run exactly.
    lasting: MutableMapping[Tensor, Any]  # the memory of state and data

    def sibling(self, precision: Precision) -> "Backend":
        """Sees the same state and data, but has a queue of its own, so that the two can work at once."""

    def wait(self) -> None:
        """Waits until all that was queued is done. Only then may a sibling use the results."""

    def free_memory(self) -> int: ...

    def can_hold(self, size: int) -> bool:
        """Whether data of so many bytes should be written once, rather than fed batch by batch."""

    def for_feeding(self, values: NDArray[Any], dtype: DType) -> NDArray[Any]:
        """Data that will be fed again and again, in the form that is quickest to pick rows from."""

    def write(self, tensor: Tensor, values: NDArray[Any]) -> None: ...

    def read(self, tensor: Tensor) -> NDArray[Any]:
        """A copy of its own, in the tensor's shape."""

    def snapshots(self, tensors: Sequence[Tensor], cleared: Collection[Tensor]) -> Callable[[], Readable]:
        """Each call queues a copy of the tensors, and then clears some. The last two copies can be read."""

    def compile(self, plan: Plan, tune: bool = False) -> Program:
        """`tune` pays for a plan that runs many times. The plan's `data` must have been written."""

    def finish_compiling(self) -> None:
        """Plans may compile side by side in the background. A program's first run would wait for its own."""


@dataclass(frozen=True)
class Speed:
    """A machine's rough rates, each per second."""

    multiplications: float
    numbers: float
    operations: float

    def seconds(self, operations: list[Operation], members: int = 1) -> float:
        touched = sum(view.size for operation in operations for view in (operation.written, *operation.reads))
        products = sum(operation.multiplications for operation in operations)
        return (
            members * (products / self.multiplications + touched / self.numbers)
            + len(operations) / self.operations
        )


def feeds_of(operations: list[Operation]) -> list[Tensor]:
    return [tensor for tensor in tensors_of(operations) if tensor.life == "feed"]
