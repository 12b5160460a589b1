"""The memory that a piece of work touches."""

from collections.abc import Iterable, Sequence

from nettrain.backends.fusion.ordering import Access
from nettrain.plan import Tensor
from nettrain.plan.operations import Operation, Reshape, Watch


class Aliases:
    """Each tensor's base, which owns its memory: itself, unless it is a reshaping that moves no number."""

    def __init__(self, operations: list[Operation]) -> None:
        self._shared: dict[Tensor, Tensor] = {}
        for operation in operations:
            if isinstance(operation, Reshape) and self.shares(operation.source, operation.written.tensor):
                self._shared[operation.written.tensor] = self[operation.source]

    def shares(self, source: Tensor, out: Tensor) -> bool:
        """Whether the two sides of a reshaping lie alike in memory, as they do without padding."""
        return True

    def __getitem__(self, tensor: Tensor) -> Tensor:
        return self._shared.get(tensor, tensor)


class Task:
    """Work in a back end's own terms. Its tensors' addresses are handed to it in the order of `tensors`."""

    @property
    def tensors(self) -> Sequence[Tensor]:
        raise NotImplementedError

    @property
    def writes(self) -> set[Tensor]:
        raise NotImplementedError

    @property
    def reads(self) -> set[Tensor]:
        return set(self.tensors) - self.writes

    @property
    def parts(self) -> Sequence["Operation | Task"]:
        return [self]


def access_of(parts: Iterable[Operation | Task], aliases: Aliases) -> Access:
    reads: set[Tensor] = set()
    writes: set[Tensor] = set()
    for part in parts:
        if isinstance(part, Task):
            reads |= part.reads
            writes |= part.writes
        else:
            reads.update(view.tensor for view in part.reads)
            writes.update([] if isinstance(part, Watch) else [part.written.tensor])
    return Access({aliases[tensor] for tensor in reads}, {aliases[tensor] for tensor in writes})
