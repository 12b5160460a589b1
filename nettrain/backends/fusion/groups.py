"""Gathers elementwise operations and reductions into groups that one pass over memory can do."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from nettrain.backends.fusion.memory import Aliases, Task, access_of
from nettrain.plan import View
from nettrain.plan.operations import Assign, ColumnSum, Operation, RowReduce, Watch

Fusable = Assign | RowReduce | ColumnSum | Watch


def extent(operation: Fusable) -> tuple[int, int]:
    """The rows and columns that it runs over."""
    covered = operation.out if isinstance(operation, Assign) else operation.value
    return covered.rows, covered.columns


@dataclass(eq=False)
class Group:
    """Operations over the same rows. A thread keeps its own few numbers through all of them, so
    what one operation writes another may use only at the same place."""

    rows: int
    columns: int
    aliases: Aliases
    operations: list[Fusable] = field(default_factory=list)

    @property
    def parts(self) -> list[Fusable]:
        return self.operations

    def count(self, kind: type[Fusable]) -> int:
        return sum(isinstance(operation, kind) for operation in self.operations)

    def accepts(self, new: Fusable) -> bool:
        """Whether the results would be right. Each back end adds what its kernels can do, and what pays."""
        return all(self._may_follow(old, new) for old in self.operations)

    def passes_on(self, writer: Fusable, read: View) -> bool:
        """Whether a later operation of the group may read that of the writer's result."""
        # A column's sum is complete only when the whole group is.
        return not isinstance(writer, ColumnSum) and self._same_thread(writer.written, read)

    def _may_follow(self, old: Fusable, new: Fusable) -> bool:
        read = (view for view in new.reads if self._overlap(old.written, view))
        if not all(self.passes_on(old, view) for view in read):
            return False
        touched = (view for view in (*old.reads, old.written) if self._overlap(view, new.written))
        return isinstance(new, Watch) or all(self._same_thread(view, new.written) for view in touched)

    def _same_thread(self, a: View, b: View) -> bool:
        same_place = a.tensor is b.tensor and a.start == b.start and a.picks is b.picks
        return same_place and (a.rows, a.columns) == (b.rows, b.columns) == (self.rows, self.columns)

    def _overlap(self, a: View, b: View) -> bool:
        if a.tensor is b.tensor:
            return a.start < b.start + b.columns and b.start < a.start + a.columns
        return self.aliases[a.tensor] is self.aliases[b.tensor]


Kind = TypeVar("Kind", bound=Group)
Other = TypeVar("Other", bound=Operation | Task)


def fuse(work: Iterable[Fusable | Other], aliases: Aliases, kind: type[Kind]) -> list[Kind | Other]:
    """Moves each operation up into the earliest group that shares memory with it and can take it."""
    steps: list[Kind | Other] = []
    last_write: dict[Hashable, int] = defaultdict(int)
    users: dict[Hashable, set[int]] = defaultdict(set)
    for item in work:
        reads, writes = access_of([item], aliases)
        place = len(steps)
        if not isinstance(item, Fusable):
            steps.append(item)
        else:
            conflicts = [
                *(last_write[base] for base in reads),
                *(user for base in writes for user in users[base]),
            ]
            earliest = max(conflicts, default=0)
            whole = (view for view in (*item.reads, item.written) if view.rows == extent(item)[0])
            shared = {aliases[view.tensor] for view in whole if view.tensor.life != "feed"} & (reads | writes)
            near = sorted({user for base in shared for user in users[base] if user >= earliest})
            place = next(
                (at for at in near if isinstance(group := steps[at], kind) and group.accepts(item)), place
            )
            if place == len(steps):
                steps.append(kind(*extent(item), aliases))
            chosen = steps[place]
            assert isinstance(chosen, Group)
            chosen.operations.append(item)
        last_write.update(dict.fromkeys(writes, place))
        for base in reads | writes:
            users[base].add(place)
    return steps
