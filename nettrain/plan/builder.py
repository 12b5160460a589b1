"""A plan: the flat list of operations that make up one step."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.plan.expressions import Array, ColumnNumber, DType, Expr, Noise, Shape, Tensor, View, as_expr
from nettrain.plan.operations import (
    AllReduce,
    Assign,
    ColumnSum,
    MatMul,
    Operation,
    Permute,
    Reshape,
    RowReduce,
)
from nettrain.plan.share import Share

Precision = Literal["bf16", "tf32", "float32"]


class Workspace:
    """Plans that name the same one never run at the same time, so their temporaries may share memory."""


class Plan:
    """Collects operations in the order they take effect. Work that no lasting result needs is dropped.

    With a `share` it sees only some of the batch's rows. A layer that looks across rows then needs `whole`
    and `all_reduce`, which otherwise change nothing.
    """

    def __init__(self, precision: Precision = "float32", share: Share | None = None) -> None:
        self.precision, self.share = precision, share
        self.members = 1  # how many networks run it, each on tensors of its own
        self.may_flush = False  # whether a back end may round subnormal results to zero, as a GPU always does
        self.is_fair_sample = True  # whether its batch's statistics can stand for those of the data
        self.workspace: Workspace | None = None
        self.first_row = share.place.start if share else 0
        self._reduced: dict[Expr, Tensor] = {}
        self.row_totals: list[Tensor] = []  # all that `all_reduce` has given
        self.dtype: DType = "bf16" if precision == "bf16" else "float32"  # of activations and gradients
        self.constants: dict[Tensor, NDArray[Any]] = {}
        self.written: list[Operation] = []  # needed or not
        # What some images were made from, for a convolution that reads those instead
        self.joined: dict[Tensor, tuple[Tensor, ...]] = {}
        self.doubled: dict[Tensor, Tensor] = {}

    def append(self, operation: Operation) -> Tensor:
        self.written.append(operation)
        return operation.written.tensor

    def temporary(self, shape: Shape, dtype: DType | None = None) -> Tensor:
        return Tensor(shape, dtype or self.dtype)

    def constant(self, values: NDArray[Any], dtype: DType = "float32") -> Tensor:
        tensor = Tensor(values.shape, dtype, "data")
        self.constants[tensor] = values
        return tensor

    def row_numbers(self, rows: int) -> Tensor:
        """The places of this plan's rows in the batch."""
        return self.constant(self.first_row + np.arange(rows).reshape(rows, 1), "int32")

    def own_rows(self, tensor: Tensor) -> Tensor | View:
        """Returns this plan's part of a tensor that has a row for each of the batch's."""
        return tensor.pick(self.row_numbers(self.share.rows)) if self.share else tensor

    def whole(self, count: int) -> int:
        """A count of this plan's rows, or of the numbers in them, as it is for the whole batch."""
        return count // self.share.rows * self.share.whole if self.share else count

    def all_reduce(self, total: Tensor) -> Tensor:
        """A sum over this plan's rows, as it is for the whole batch."""
        if self.share and total not in self._reduced:
            own = self.compute(total * 0 if self.share.idle else total, total.dtype)
            out = self.temporary(total.shape, total.dtype)
            self._reduced[total] = self.append(AllReduce(out, own, self.share.ranks))
        self.row_totals.append(self._reduced.get(total, total))
        return self.row_totals[-1]

    def noise(self, shape: Shape, key: Tensor, stream: int) -> Noise:
        """The first of several axes is the batch. A single axis is drawn once for all its rows."""
        return Noise(shape, key, stream, self.first_row * math.prod(shape[1:]) if len(shape) > 1 else 0)

    def assign(self, out: Tensor | View, value: Array) -> Tensor:
        return self.append(Assign(out, as_expr(value)))

    def compute(self, value: Array, dtype: DType | None = None, shape: Shape | None = None) -> Tensor:
        """The value as it is at this point of the step, in a temporary, broadcast to `shape`."""
        out = self.temporary(as_expr(value).shape if shape is None else shape, dtype)
        if isinstance(value, Tensor) and (value.shape, value.dtype, value.life) == (
            out.shape,
            out.dtype,
            out.life,
        ):
            return value
        return self.assign(out, value)

    def row_sum(self, value: Array) -> Array:
        return self.append(RowReduce(self.temporary((*value.shape[:-1], 1), "float32"), value, "sum"))

    def row_max(self, value: Array) -> Array:
        return self.append(RowReduce(self.temporary((*value.shape[:-1], 1), "float32"), value, "max"))

    def row_argmax(self, value: Array, highest: Array) -> Array:
        """The first column that holds its row's maximum."""
        columns: Array = ColumnNumber((value.columns,))
        return -self.row_max(np.where(value < highest, -value.columns, -columns))

    def column_sum(self, value: Expr, dtype: DType = "float32") -> Tensor:
        return self.append(ColumnSum(self.temporary((value.columns,), dtype), value))

    def reshape(self, source: Tensor, shape: Shape) -> Tensor:
        if source.shape == shape:
            return source
        if math.prod(shape) != source.size:
            raise ValueError(f"{source.shape} cannot be reshaped to {shape}")
        return self.append(Reshape(self.temporary(shape, source.dtype), source))

    def permute(self, source: Tensor, axes: tuple[int, ...]) -> Tensor:
        if sorted(axes) != list(range(len(source.shape))):
            raise ValueError(f"{axes} is not an order of the axes of {source.shape}")
        out = self.temporary(tuple(source.shape[axis] for axis in axes), source.dtype)
        return self.append(Permute(out, source, axes))

    def flatten(self, source: Tensor) -> Tensor:
        """One row for each example."""
        return self.reshape(source, (source.shape[0], source.size // source.shape[0]))

    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        transpose_a: bool = False,
        transpose_b: bool = False,
        bias: Tensor | None = None,
    ) -> Tensor:
        """Multiplies matrices as NumPy does, but where `b` has more than two axes, its leading ones must be
        those of `a`."""
        leading = b.shape[:-2]
        groups = math.prod(leading)
        rows, depth = (a.columns, a.rows // groups) if transpose_a else (a.rows // groups, a.columns)
        b_depth, columns = (b.columns, b.rows // groups) if transpose_b else (b.rows // groups, b.columns)
        paired = a.shape[:-2] == leading or not (leading or transpose_a)
        biased = bias is None or (not leading and bias.shape == (columns,))
        if depth != b_depth or not paired or not biased or (transpose_a and transpose_b):
            transposed = " transposed" if transpose_a or transpose_b else ""
            raise ValueError(f"there is no{transposed} product of {a.shape} and {b.shape}")
        shape = (*leading, rows, columns) if transpose_a else (*a.shape[:-1], columns)
        return self.append(MatMul(self.temporary(shape), a, b, transpose_a, transpose_b, bias, groups))

    def operations(self) -> list[Operation]:
        """The operations that lead to a change of state. Anything may so be written, needed or not."""
        needed: set[Tensor] = set()
        kept = []
        for operation in reversed(self.written):
            target = operation.written.tensor
            if target.life != "temporary" or target in needed:
                kept.append(operation)
                needed.update(view.tensor for view in operation.reads)
        return kept[::-1]


def tensors_of(operations: list[Operation]) -> list[Tensor]:
    """Each tensor that the operations touch, once, in the order of first use."""
    views = (view for operation in operations for view in (*operation.reads, operation.written))
    return list(dict.fromkeys(view.tensor for view in views))
