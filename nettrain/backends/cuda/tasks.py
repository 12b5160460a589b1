"""The units of work that a plan becomes on the GPU. Each is one node of the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from nettrain.backends.cuda.layout import round_up
from nettrain.backends.fusion.memory import Task as Task
from nettrain.plan import Precision, Tensor
from nettrain.plan.operations import AllReduce, MatMul

THREADS = 256  # in a block of any Routine

Launch = Callable[[Sequence[int]], None]  # Queues one task on the current stream, given its addresses.


@cache
def source_file(name: str) -> str:
    """Pasted into the source rather than included, since CuPy's cache would miss a change to an include."""
    return files(__package__).joinpath("kernels", name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class Routine:
    """Device code for `blocks` blocks. The body sees `block`, and its tensors as t0, t1, …"""

    body: str
    blocks: int
    tensors: tuple[Tensor, ...]
    written: frozenset[Tensor]
    unordered: frozenset[Tensor] = frozenset()  # written, but in any order with the same result
    headers: tuple[str, ...] = ()  # files in kernels/ that the body needs
    shared_bytes: int = 0  # of shared_memory()
    resident_bytes: int = 0  # of shared memory that lasts from step to step, in a persistent kernel


@dataclass(eq=False)
class Kernel(Task):
    """Routines that do not depend on one another, side by side in one launch."""

    routines: list[Routine] = field(default_factory=list)

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for routine in self.routines for tensor in routine.tensors]

    @property
    def writes(self) -> set[Tensor]:
        return {tensor for routine in self.routines for tensor in routine.written - routine.unordered}

    @property
    def blocks(self) -> int:
        return sum(routine.blocks for routine in self.routines)

    @property
    def shared_bytes(self) -> int:
        return max(routine.shared_bytes for routine in self.routines)

    @property
    def resident_bytes(self) -> int:
        return max(routine.resident_bytes for routine in self.routines)


@dataclass(frozen=True, eq=False)
class Exchange(Task):
    """A sum over the ranks."""

    operation: AllReduce

    TURN = Tensor(())  # All claim to write it, which keeps them in the plan's order on every rank.

    @property
    def tensors(self) -> list[Tensor]:
        return [self.operation.source, self.operation.written.tensor]

    @property
    def writes(self) -> set[Tensor]:
        return {self.operation.written.tensor, self.TURN}


@dataclass(frozen=True, eq=False)
class Product(Task):
    """A matrix product, with what cuBLASLt's epilogue can do."""

    matmul: MatMul
    out: Tensor
    precision: Precision
    own: bool = False  # It is to become a kernel of ours instead.
    relu: bool = False
    b_sums: Tensor | None = None  # receives the sums of b's columns: a bias's gradient

    @property
    def vector(self) -> Tensor | None:
        return self.matmul.bias or self.b_sums

    @property
    def tensors(self) -> list[Tensor]:
        return [self.matmul.a, self.matmul.b, self.out, *filter(None, [self.vector])]

    @property
    def writes(self) -> set[Tensor]:
        return {self.out, *filter(None, [self.b_sums])}

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Rows, columns and depth. Each takes in the padding wherever it runs along memory."""
        a, columns = self.matmul.a, round_up(self.out.columns)
        if self.matmul.transpose_a:
            return round_up(a.columns), columns, a.rows
        return a.rows, columns, round_up(a.columns)
