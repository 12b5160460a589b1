"""The groups that a GPU does in one kernel."""

from dataclasses import dataclass

from nettrain.backends.fusion import groups
from nettrain.backends.fusion.groups import Fusable, extent
from nettrain.plan import Expr, Tensor, View
from nettrain.plan.expressions import views_in
from nettrain.plan.operations import Assign, ColumnSum, RowReduce, Watch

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


class Group(groups.Group):
    """One block takes whole rows, so a row's total can be used in the group that sums it."""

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
        if self.columns == 1 and self._writes_picks_of(new):
            return False
        first_sum = isinstance(new, ColumnSum) and not self.count(ColumnSum)
        if first_sum and isinstance(new.value, Tensor) and new.value.size < CACHED_NUMBERS:
            return False
        if isinstance(new, RowReduce) and self.count(ColumnSum):
            return False
        return len(self.operations) < MOST_OPERATIONS and super().accepts(new)

    def _writes_picks_of(self, new: Fusable) -> bool:
        """A row's picks are read before its columns are worked out, even where there is only one."""
        picks = views_in(view.picks for view in (new.written, *new.reads) if view.picks is not None)
        written = {operation.written.tensor for operation in self.operations}
        return any(view.tensor in written for view in picks)

    def passes_on(self, writer: Fusable, read: View) -> bool:
        known_to_row = (
            read.tensor is writer.out and read.tensor.life == "temporary" and read.tensor.columns == 1
        )
        whole_row = known_to_row and read.picks is None and not isinstance(writer, ColumnSum)
        return whole_row or super().passes_on(writer, read)
