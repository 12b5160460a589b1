"""Everything a back end must be able to do. Each operation writes `out` and reads its other fields."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from nettrain.plan.expressions import Expr, Tensor, View, as_view, views_in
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
        """In matrix products and convolutions; for estimates of time."""
        return 0


@dataclass(frozen=True, eq=False)
class Assign(Operation):
    """`out[...] = value`. Picked rows of `out` must differ from one another."""

    value: Expr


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
    """The same numbers in the same order. Neither side is written again, so the two may share memory."""

    source: Tensor


@dataclass(frozen=True, eq=False)
class MatMul(Operation):
    """`out = a @ b + bias`, where at most one of `a` and `b` is transposed first."""

    a: Tensor
    b: Tensor
    transpose_a: bool = False
    transpose_b: bool = False
    bias: Tensor | None = None

    @property
    def depth(self) -> int:
        """The length of the axis that is summed over."""
        return self.a.rows if self.transpose_a else self.a.columns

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
