"""Adds up the gradients that a value gets from its uses."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import Array, DType, Expr, Shape, Tensor, View
from nettrain.plan.operations import ScatterAdd


@dataclass(frozen=True)
class Term:
    """A gradient from one use. `value` broadcasts to `shape`, which is larger where the use broadcast.

    A branch that was not taken may hold NaN, and 0 × NaN is NaN. So where the branch was `taken` is carried
    beside the gradient, and applied as late as can be.
    """

    value: Array
    shape: Shape
    taken: Array | None = None

    @property
    def masked(self) -> Array:
        return self.value if self.taken is None else np.where(self.taken, self.value, 0)


def total(plan: Plan, terms: list[Term], of: Expr, dtype: DType = "float32") -> Term:
    """Sums terms, in the shape of the value whose gradient they are. `dtype` is that of sums over rows."""
    by_shape: dict[Shape, list[Term]] = defaultdict(list)
    for term in terms:
        by_shape[term.shape].append(term)
    if len(terms) == 1 and terms[0].shape == of.shape:
        return terms[0]
    sums = (
        _unbroadcast(plan, _add(term.masked for term in alike), shape, of, dtype)
        for shape, alike in by_shape.items()
    )
    always = any(term.taken is None or term.shape != of.shape for term in terms)
    return Term(_add(sums), of.shape, None if always else reduce(operator.or_, (t.taken for t in terms)))


def gradient_tensor(plan: Plan, tensor: Tensor, uses: dict[Tensor | View, list[Term]]) -> Tensor:
    """Joins the gradients of the whole tensor, of ranges of its columns, and of its picked rows."""
    whole: list[Array] = []
    ranges: list[dict[tuple[int, int], Array]] = []  # Those of one dict do not overlap.
    for place, terms in uses.items():
        value = total(plan, terms, place, tensor.dtype).masked
        if isinstance(place, Tensor):
            whole.append(value)
        elif place.picks is not None:
            whole.append(_scattered(plan, place, place.picks, value))
        else:
            start, stop = place.start, place.start + place.columns
            free = (each for each in ranges if all(stop <= low or high <= start for low, high in each))
            if (found := next(free, None)) is None:
                ranges.append(found := {})
            found[start, stop] = value
    whole += [_padded(plan, tensor.shape, tensor.dtype, each) for each in ranges]
    value = _add(whole or [0])
    # What is stored already stays as it is: a float32 weight's gradient may come out of a bf16 product.
    stored = isinstance(value, Tensor) and tensor.life != "temporary"
    return plan.compute(value, value.dtype if stored else tensor.dtype, tensor.shape)


def _add(values: Iterable[Array]) -> Array:
    return reduce(operator.add, values)


def _unbroadcast(plan: Plan, value: Array, shape: Shape, of: Expr, dtype: DType) -> Array:
    """Sums over the rows and columns along which `of` was repeated to fill `shape`."""
    extent = Expr(shape)
    if of.rows < extent.rows:
        value = plan.column_sum(value, dtype) if value.rows > 1 else value * extent.rows
    if of.columns < extent.columns:
        value = plan.row_sum(value) if value.columns > 1 else value * extent.columns
    return value


def _padded(plan: Plan, shape: Shape, dtype: DType, ranges: dict[tuple[int, int], Array]) -> Tensor:
    """The values in their ranges of columns, and zeros in the others."""
    out = plan.temporary(shape, dtype)
    edges = sorted({0, out.columns}.union(*ranges))
    for columns in pairwise(edges):
        plan.assign(out.part(*columns) if edges[2:] else out, ranges.get(columns, 0))
    return out


def _scattered(plan: Plan, view: View, picks: Expr, value: Array) -> Tensor:
    table = view.tensor
    shape, columns = (*view.shape[:-1], table.columns), (view.start, view.start + view.columns)
    rows, zeros = _padded(plan, shape, "float32", {columns: value}), plan.compute(0, "float32", table.shape)
    return plan.append(ScatterAdd(zeros, rows, plan.compute(picks, "int32")))
