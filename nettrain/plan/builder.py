"""A plan: the flat list of operations that make up one step."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nettrain.plan.expressions import Array, DType, Expr, Shape, Tensor, View, as_expr
from nettrain.plan.operations import Assign, ColumnSum, MatMul, Operation, Reshape, RowReduce

Precision = Literal["bf16", "tf32", "float32"]


class Plan:
    """Collects operations in the order they take effect. Work that no lasting result needs is dropped."""

    def __init__(self, precision: Precision = "float32") -> None:
        self.precision = precision
        self.dtype: DType = "bf16" if precision == "bf16" else "float32"  # of activations and gradients
        self.constants: dict[Tensor, NDArray[Any]] = {}
        self._operations: list[Operation] = []

    def append(self, operation: Operation) -> Tensor:
        self._operations.append(operation)
        return operation.written.tensor

    def temporary(self, shape: Shape, dtype: DType | None = None) -> Tensor:
        return Tensor(shape, dtype or self.dtype)

    def constant(self, values: NDArray[Any], dtype: DType = "float32") -> Tensor:
        tensor = Tensor(values.shape, dtype, "data")
        self.constants[tensor] = values
        return tensor

    def row_numbers(self, rows: int) -> Tensor:
        return self.constant(np.arange(rows).reshape(rows, 1), "int32")

    def assign(self, out: Tensor | View, value: Array) -> Tensor:
        return self.append(Assign(out, as_expr(value)))

    def compute(self, value: Array, dtype: DType | None = None, shape: Shape | None = None) -> Tensor:
        """The value as it is at this point of the step, in a temporary, broadcast to `shape`."""
        out = self.temporary(value.shape if shape is None else shape, dtype)
        if isinstance(value, Tensor) and (value.shape, value.dtype, value.life) == (
            out.shape,
            out.dtype,
            out.life,
        ):
            return value
        return self.assign(out, value)

    def row_sum(self, value: Expr) -> Tensor:
        return self.append(RowReduce(self.temporary((*value.shape[:-1], 1), "float32"), value, "sum"))

    def row_max(self, value: Expr) -> Tensor:
        return self.append(RowReduce(self.temporary((*value.shape[:-1], 1), "float32"), value, "max"))

    def column_sum(self, value: Expr, dtype: DType = "float32") -> Tensor:
        return self.append(ColumnSum(self.temporary((value.columns,), dtype), value))

    def reshape(self, source: Tensor, shape: Shape) -> Tensor:
        if source.shape == shape:
            return source
        return self.append(Reshape(self.temporary(shape, source.dtype), source))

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
        shape = (a.columns if transpose_a else a.rows, b.rows if transpose_b else b.columns)
        return self.append(MatMul(self.temporary(shape), a, b, transpose_a, transpose_b, bias))

    def operations(self) -> list[Operation]:
        """Those that lead to a change of state. Layers may so ask for every gradient, needed or not."""
        needed: set[Tensor] = set()
        kept = []
        for operation in reversed(self._operations):
            target = operation.written.tensor
            if target.life != "temporary" or target in needed:
                kept.append(operation)
                needed.update(view.tensor for view in operation.reads)
        return kept[::-1]


def tensors_of(operations: list[Operation]) -> list[Tensor]:
    """Each tensor that the operations touch, once, in the order of first use."""
    views = (view for operation in operations for view in (*operation.reads, operation.written))
    return list(dict.fromkeys(view.tensor for view in views))
