"""The language between layers, which write a step in it, and back ends, which run it."""

from nettrain.plan.builder import Plan, Precision, Workspace, tensors_of
from nettrain.plan.expressions import (
    Array,
    ColumnNumber,
    DType,
    Expr,
    Noise,
    Shape,
    Tensor,
    View,
    erf,
    with_gradient,
)

__all__ = [
    "Array",
    "ColumnNumber",
    "DType",
    "Expr",
    "Noise",
    "Plan",
    "Precision",
    "Shape",
    "Tensor",
    "View",
    "Workspace",
    "erf",
    "tensors_of",
    "with_gradient",
]
