"""Gathers elementwise operations and reductions into groups that one pass over memory can do."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from nettrain.backends.cuda.layout import Aliases
from nettrain.backends.cuda.ordering import Access
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Expr, Tensor, View
from nettrain.plan.operations import Assign, ColumnSum, Operation, RowReduce, Watch

Fusable = Assign | RowReduce | ColumnSum | Watch

MOST_OPERATIONS = 32
CACHED_NUMBERS = 1 << 23  # Reading so many again costs less than making other work wait for their sum.
MOST_COLUMN_SUMS = 4  # Each takes shared memory.


@dataclass(frozen=True, eq=False, repr=False)
class Reshaped(Expr):
    """Another tensor's numbers in this shape, where padding keeps the two from sharing memory."""

    source: Tensor

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False, repr=False)
class Multiplied(Expr):
    """The result of a matrix product, in the code that the product's own kernel ends with."""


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

    def stages(self) -> list[list[Fusable]]:
        """A new one starts where a row's total is needed. An operation on one number a row has its own."""
        stages: list[list[Fusable]] = []
        for operation in self.operations:
            last = stages[-1] if stages else []
            unfinished = {op.written.tensor for op in last if isinstance(op, RowReduce)}
            waits = any(view.tensor in unfinished for view in operation.reads)
            if last and not waits and extent(last[0])[1] == extent(operation)[1] == self.columns:
                last.append(operation)
            else:
                stages.append([operation])
        return stages

    def reloaded(self) -> set[Tensor]:
        """What one stage assigns and a later one reads. Only a row's single numbers stay in registers."""
        found: set[Tensor] = set()
        read_later: set[Tensor] = set()
        for stage in reversed(self.stages()):
            wide = (op for op in stage if isinstance(op, Assign) and op.out.columns == self.columns)
            found |= read_later & {operation.written.tensor for operation in wide}
            read_later |= {view.tensor for operation in stage for view in operation.reads}
        return found

    def accepts(self, new: Fusable) -> bool:
        rows, columns = extent(new)
        once_a_row = columns == 1 and isinstance(new, Assign | Watch) and self.count(RowReduce)
        if (
            isinstance(new.value, Reshaped)
            or rows != self.rows
            or not (columns == self.columns or once_a_row)
        ):
            return False
        if isinstance(new, ColumnSum) and (
            self.count(RowReduce) or self.count(ColumnSum) == MOST_COLUMN_SUMS
        ):
            return False
        first_sum = isinstance(new, ColumnSum) and not self.count(ColumnSum)
        if first_sum and isinstance(new.value, Tensor) and new.value.size < CACHED_NUMBERS:
            return False
        if isinstance(new, RowReduce) and self.count(ColumnSum):
            return False
        return len(self.operations) < MOST_OPERATIONS and all(
            self._may_follow(old, new) for old in self.operations
        )

    def _may_follow(self, old: Fusable, new: Fusable) -> bool:
        read = (view for view in new.reads if self._overlap(old.written, view))
        if not all(self._passes_on(old, view) for view in read):
            return False
        touched = (view for view in (*old.reads, old.written) if self._overlap(view, new.written))
        return isinstance(new, Watch) or all(self._same_thread(view, new.written) for view in touched)

    def _passes_on(self, writer: Fusable, read: View) -> bool:
        if isinstance(writer, ColumnSum):  # Complete only when the whole kernel is.
            return False
        known_to_row = (
            read.tensor is writer.out and read.tensor.life == "temporary" and read.tensor.columns == 1
        )
        return (known_to_row and read.picks is None) or self._same_thread(writer.written, read)

    def _same_thread(self, a: View, b: View) -> bool:
        same_place = a.tensor is b.tensor and a.start == b.start and a.picks is b.picks
        return same_place and (a.rows, a.columns) == (b.rows, b.columns) == (self.rows, self.columns)

    def _overlap(self, a: View, b: View) -> bool:
        if a.tensor is b.tensor:
            return a.start < b.start + b.columns and b.start < a.start + a.columns
        return self.aliases[a.tensor] is self.aliases[b.tensor]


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


def fuse(work: list[Fusable | Task], aliases: Aliases) -> list[Group | Task]:
    """Moves each operation up into the earliest group that shares memory with it and can take it."""
    steps: list[Group | Task] = []
    last_write: dict[Hashable, int] = defaultdict(int)
    users: dict[Hashable, set[int]] = defaultdict(set)
    for item in work:
        reads, writes = access_of([item], aliases)
        place = len(steps)
        if isinstance(item, Task):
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
                (at for at in near if isinstance(group := steps[at], Group) and group.accepts(item)), place
            )
            if place == len(steps):
                steps.append(Group(*extent(item), aliases))
            chosen = steps[place]
            assert isinstance(chosen, Group)
            chosen.operations.append(item)
        last_write.update(dict.fromkeys(writes, place))
        for base in reads | writes:
            users[base].add(place)
    return steps
