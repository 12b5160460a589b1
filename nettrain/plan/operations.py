"""Everything a back end must be able to do. Each operation writes `out` and reads its other fields."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from nettrain.plan.expressions import Expr, Tensor, View, as_view, broadcast, views_in
from nettrain.ranks import Ranks


@dataclass(frozen=True, eq=False)
class Operation:
    out: Tensor | View

    @cached_property
    def written(self) -> View:
        return as_view(self.out)

    @cached_property
    def reads(self) -> list[View]:
        inputs = [getattr(self, name) for name in self.__dataclass_fields__ if name != "out"]
        return views_in([*self.out.operands, *(value for value in inputs if isinstance(value, Expr))])

    @property
    def multiplications(self) -> int:
        """The number of multiplications in matrix products and convolutions, for estimates of time."""
        return 0


@dataclass(frozen=True, eq=False)
class Assign(Operation):
    """`out[...] = value`. A row of `out` that is picked twice must get the same value both times, and
    must not be read again before an operation that cannot be fused, nor since the last."""

    value: Expr

    def __post_init__(self) -> None:
        whole = Expr(broadcast(self.out.shape, self.value.shape))
        if whole.size != self.out.size:
            raise ValueError(f"a value of {self.value.shape} cannot be assigned to {self.out.shape}")


@dataclass(frozen=True, eq=False)
class RowReduce(Operation):
    """One number for each row of `value`. A maximum keeps NaN."""

    value: Expr
    how: Literal["sum", "max"]


@dataclass(frozen=True, eq=False)
class ColumnSum(Operation):
    """One number for each column of `value`."""

    value: Expr


@dataclass(frozen=True, eq=False)
class Watch(Operation):
    """Sets `out` to 1 if any of `value` is infinite or NaN, and otherwise leaves it alone."""

    value: Expr


@dataclass(frozen=True, eq=False)
class Reshape(Operation):
    """Gives the same numbers another shape. Neither side is written again, so the two may share memory."""

    source: Tensor


@dataclass(frozen=True, eq=False)
class Permute(Operation):
    """`out = source.transpose(axes)`"""

    source: Tensor
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class MatMul(Operation):
    """`out = a @ b + bias`, where at most one of `a` and `b` is transposed first.

    A batched product has several `groups`: each tensor's rows are then so many matrices, one after another.
    """

    a: Tensor
    b: Tensor
    transpose_a: bool = False
    transpose_b: bool = False
    bias: Tensor | None = None
    groups: int = 1

    @property
    def depth(self) -> int:
        """The length of the axis that is summed over."""
        return self.a.rows // self.groups if self.transpose_a else self.a.columns

    @property
    def multiplications(self) -> int:
        return self.out.size * self.depth


@dataclass(frozen=True, eq=False)
class ScatterAdd(Operation):
    """`out[picks[i]] += values[i]`, with repeated picks added in the order of i."""

    values: Tensor
    picks: Tensor


@dataclass(frozen=True, eq=False)
class AllReduce(Operation):
    """The sum of every rank's `source`. All ranks must reach these operations in the same order."""

    source: Tensor
    ranks: Ranks
