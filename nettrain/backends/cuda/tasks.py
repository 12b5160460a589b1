"""The units of work that a plan becomes on the GPU. Each is one node of the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files

from nettrain.backends.cuda.layout import Members, numpy_type, pitch, round_up
from nettrain.backends.fusion.memory import Task as Task
from nettrain.plan import Precision, Tensor
from nettrain.plan.operations import AllReduce, MatMul

THREADS = 256  # in a block of any Routine
WARPS = THREADS // 32

MOST_BATCHED = 65535  # matrices in one call of cuBLASLt: a grid's third axis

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
    cluster: int = 0  # If set, it has a kernel to itself, with so many blocks to a cluster.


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
    def cluster(self) -> int:
        return max(routine.cluster for routine in self.routines)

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
    members: Members | None = None  # where one call serves them all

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
        """Rows, columns and depth. Each takes in the padding wherever it runs along memory, but in a batched
        product, whose matrices have no rows of padding between them."""
        matmul, columns = self.matmul, round_up(self.out.columns)
        if matmul.groups > 1:
            return self.out.rows // matmul.groups, self.out.columns, matmul.depth
        if matmul.transpose_a:
            return round_up(matmul.a.columns), columns, matmul.a.rows
        return matmul.a.rows, columns, round_up(matmul.a.columns)

    @property
    def count(self) -> int:
        """The number of products that one call makes."""
        return self.matmul.groups * (self.members.count if self.members else 1)

    def stride(self, tensor: Tensor) -> int:
        """Numbers from one of those products' operand to the next's."""
        if self.members and self.matmul.groups == 1:
            return self.members.stride(tensor) // numpy_type(tensor).itemsize
        return tensor.rows // self.matmul.groups * pitch(tensor)

    def for_all(self, members: Members) -> "Product | None":
        """Returns one product for all members, or None unless their matrices lie at even distances."""
        whole, groups = replace(self, members=members), self.matmul.groups
        even = groups == 1 or all(
            members.stride(each) == groups * whole.stride(each) * numpy_type(each).itemsize
            for each in self.tensors
        )
        return whole if even and whole.count <= MOST_BATCHED else None
