"""The operations on sequences, which are tensors of (batch, steps, channels).

`lengths` has the number of real steps in each row, as a temporary of one column of int32. It is None where
all steps are real. Whatever lies in the padding must be finite.

A layer reaches other steps only through `unfold`, `scan`, `attend` and `step_numbers`. decoding.py gives each
of those a form that keeps its state, which is all that a causal network needs to generate step by step.
"""

from dataclasses import dataclass
from functools import singledispatch
from typing import Literal

import numpy as np

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import Array, ColumnNumber, Tensor
from nettrain.plan.operations import MatMul, Operation

Cell = Literal["lstm", "gru"]
Reduction = Literal["sum", "mean", "max", "last"]

MOST_STEPS = 100_000  # in a row
GATES: dict[Cell, int] = {"lstm": 4, "gru": 3}


@dataclass(frozen=True)
class Span:
    """A window of `size` taps that moves along the steps.

    At place p, tap k lies on the step p × stride + k × dilation − before.
    """

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        """Steps from the first tap to the last."""
        return (self.size - 1) * self.dilation + 1

    @property
    def lost(self) -> int:
        """How many fewer places than steps there are at a stride of 1."""
        return self.extent - 1 - self.before - self.after

    @property
    def keeps_length(self) -> bool:
        return self.stride == 1 and not self.lost

    def places(self, steps: int) -> int:
        """How often it fits. A sequence that is too short for it still has one place."""
        return max((steps - self.lost - 1) // self.stride + 1, 1)

    def lengths(self, lengths: Array) -> Array:
        """`places` as an expression. The half keeps an inexact quotient from falling just short."""
        return np.maximum(np.floor((lengths - (self.lost + 0.5)) * (1 / self.stride)) + 1, 1)


@dataclass(frozen=True, eq=False)
class Unfold(Operation):
    """Lays the steps under the taps side by side, for each place of the span.

    A tap outside the tensor reads zeros. With `repeats`, which needs a stride of 1, a tap outside the row's
    real steps reads the nearest of them.
    """

    out: Tensor
    span: Span
    x: Tensor
    repeats: bool = False
    lengths: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Fold(Operation):
    """The gradient of an `Unfold`'s x."""

    out: Tensor
    span: Span
    dy: Tensor
    repeats: bool = False
    lengths: Tensor | None = None


@dataclass(frozen=True, eq=False)
class PoolSteps(Operation):
    """One number for each channel from the real steps under a span, or 0 where there are none.

    The span has neither dilation nor padding. Without one, `out` is (batch, channels), from all real steps.
    """

    out: Tensor
    span: Span | None
    how: Reduction
    x: Tensor
    lengths: Tensor | None


@dataclass(frozen=True, eq=False)
class PoolStepsGradient(Operation):
    """The gradient of x, where y is what it was pooled to. Of equal maxima the first takes it all."""

    out: Tensor
    span: Span | None
    how: Reduction
    x: Tensor
    lengths: Tensor | None
    y: Tensor
    dy: Tensor


@dataclass(frozen=True, eq=False)
class Scan(Operation):
    """Runs a recurrent cell over each row's real steps, from a state of zeros. Other steps give zeros.

    `inputs` has each step's own part of the gates, in PyTorch's order. The state's part is the previous
    output times `weight`, plus `bias`.
    """

    out: Tensor
    cell: Cell
    reverse: bool
    inputs: Tensor
    weight: Tensor
    bias: Tensor | None
    lengths: Tensor | None

    @property
    def multiplications(self) -> int:
        return self.out.rows * self.weight.size


@dataclass(frozen=True, eq=False)
class ScanGradient(Operation):
    """The gradient of the `inputs` of the scan that gave y, which is also that of the state's part.

    Only in a GRU's last gate do the two differ, so there the state's follows as a fourth.
    """

    out: Tensor
    cell: Cell
    reverse: bool
    inputs: Tensor
    weight: Tensor
    bias: Tensor | None
    lengths: Tensor | None
    y: Tensor
    dy: Tensor

    @property
    def multiplications(self) -> int:
        return self.out.rows * self.weight.size


@dataclass(frozen=True, eq=False)
class Rotate(Operation):
    """Rotary positions for the queries and keys in `qkv`, as `Attend` takes it. The values stay as they are.

    In each head, number i of the first half and number i of the second are a point of the plane. At step t
    it turns by `sign × t × turns[i]` whole circles.
    """

    out: Tensor
    qkv: Tensor
    turns: Tensor
    sign: int = 1


@dataclass(frozen=True, eq=False)
class Attend(Operation):
    """softmax(q kᵀ / √size) v for each head, among a row's real steps. Other steps give zeros.

    A step of `qkv` has the queries of all heads, then their keys, then their values.
    """

    out: Tensor
    heads: int
    causal: bool  # A step sees no later one.
    qkv: Tensor
    lengths: Tensor | None

    @property
    def multiplications(self) -> int:
        return 2 * self.out.size * self.out.shape[1]


@dataclass(frozen=True, eq=False)
class AttendGradient(Operation):
    """The gradient of `qkv`, where y is what attending gave."""

    out: Tensor
    heads: int
    causal: bool
    qkv: Tensor
    lengths: Tensor | None
    y: Tensor
    dy: Tensor

    @property
    def multiplications(self) -> int:
        return 7 * self.y.size * self.y.shape[1]


@dataclass(frozen=True, eq=False)
class AttendStep(Operation):
    """`Attend` for the newest step of one row. `out` is (heads, size).

    `cache` has a row for each head's query. Then come each key head's keys, and then their values, with room
    for `window` steps each, of which `lengths` are in use.
    """

    out: Tensor
    key_heads: int
    cache: Tensor
    lengths: Tensor

    @property
    def window(self) -> int:
        return (self.cache.rows - self.out.rows) // (2 * self.key_heads)

    @property
    def multiplications(self) -> int:
        return self.out.size * self.window


@dataclass(frozen=True)
class Heads:
    """How a step's numbers divide into queries, then keys, then values, each `size` numbers long.

    Neighbouring query heads share a key head, which has both a key and a value.
    """

    queries: int
    keys: int
    size: int
    rotary_base: float | None = None

    @property
    def count(self) -> int:
        return self.queries + 2 * self.keys

    @property
    def turns(self) -> Array:
        """The turns that each pair of channels makes in a step, for `Rotate`."""
        assert self.rotary_base
        return self.rotary_base ** -(np.arange(half := self.size // 2) / half) / (2 * np.pi)


@singledispatch
def attend(plan: Plan, qkv: Tensor, heads: Heads, causal: bool, lengths: Tensor | None) -> Tensor:
    qkv = _with_all_key_heads(plan, qkv, heads)
    if heads.rotary_base:
        qkv = plan.append(Rotate(plan.temporary(qkv.shape), qkv, plan.constant(heads.turns)))
    out = plan.temporary((*qkv.shape[:-1], heads.queries * heads.size))
    return plan.append(Attend(out, heads.queries, causal, qkv, lengths))


def _with_all_key_heads(plan: Plan, qkv: Tensor, heads: Heads) -> Tensor:
    """Gives each query head a copy of its key and value, which costs little beside the products."""
    if heads.keys == heads.queries:
        return qkv
    size, sharing = heads.size, heads.queries // heads.keys
    own = [qkv.part(head * size, (head + 1) * size) for head in range(heads.count)]
    copies = own[: heads.queries] + [each for each in own[heads.queries :] for _ in range(sharing)]
    out = plan.temporary((*qkv.shape[:-1], len(copies) * size))
    for head, each in enumerate(copies):
        plan.assign(out.part(head * size, (head + 1) * size), each)
    return out


@singledispatch
def scan(plan: Plan, operation: Scan) -> Tensor:
    return plan.append(operation)


@singledispatch
def step_numbers(plan: Plan, steps: int) -> Array:
    """The place of each step in its sequence, as one row."""
    return ColumnNumber((steps,))


@singledispatch
def unfold(plan: Plan, x: Tensor, span: Span, repeats: bool = False, lengths: Tensor | None = None) -> Tensor:
    batch, steps, channels = x.shape
    if span == Span(1):
        return x
    out = plan.temporary((batch, span.places(steps), span.size * channels), x.dtype)
    return plan.append(Unfold(out, span, x, repeats, lengths))


def pool_steps(
    plan: Plan, x: Tensor, how: Reduction, lengths: Tensor | None, span: Span | None = None
) -> Tensor:
    batch, steps, channels = x.shape
    shape = (batch, span.places(steps), channels) if span else (batch, channels)
    return plan.append(PoolSteps(plan.temporary(shape, x.dtype), span, how, x, lengths))


def is_one_step(matmul: MatMul) -> bool:
    """Whether it multiplies one step of one sequence by a matrix."""
    return matmul.a.shape[:-1] == (1, 1) and not matmul.transpose_a


def real_steps(plan: Plan, lengths: Tensor, steps: int) -> Tensor:
    """(batch, steps, 1): 1 at a real step, and 0 in the padding."""
    return plan.reshape(plan.compute(ColumnNumber((steps,)) < lengths), (lengths.rows, steps, 1))
