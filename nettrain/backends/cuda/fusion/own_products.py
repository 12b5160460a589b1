"""The matrix products that we make ourselves, since what follows them can then be done on the way.

They are the small ones, where a launch costs more than the arithmetic. All others are cuBLASLt's.
"""

from dataclasses import dataclass

import numpy as np

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.fusion.epilogue_calls import EpilogueCall, FusedCall
from nettrain.backends.cuda.fusion.groups import Group, Multiplied
from nettrain.backends.cuda.layout import Aliases, numpy_type, round_up, shared_pitch
from nettrain.backends.cuda.tasks import Product, Task
from nettrain.backends.fusion.memory import access_of
from nettrain.backends.fusion.ordering import conflicts
from nettrain.plan import Array, Precision, Tensor
from nettrain.plan.operations import Assign, ColumnSum, MatMul, Operation, RowReduce

SMALL_PRODUCT = 1 << 25  # multiplications
SMALL_GRADIENT = 1 << 27  # A weight's gradient saves more: its bias's sums, and the optimiser's launch.
MOST_MEMBERS = 16  # More share a launch's cost, and then a run takes less time than compiling ours would.
DEEPEST_SMALL_PRODUCT = 512
MOST_REREAD_BYTES = 12 << 20  # when every few rows read the whole of b
MOST_WHOLE_BYTES = 150 << 10
SPARE_SHARED_BYTES = 24 << 10  # for the rows, beside b


@dataclass(frozen=True, eq=False)
class OwnProduct:
    """A product that our own kernel computes.

    In the groups, `Multiplied` stands for the product, or for the sums of b's columns.
    """

    matmul: MatMul
    epilogue: Group
    sums: Group | None

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.matmul.a, self.matmul.b

    @property
    def groups(self) -> list[Group]:
        return [self.epilogue, *filter(None, [self.sums])]

    @property
    def parts(self) -> list[Operation]:
        return [self.matmul, *(operation for group in self.groups for operation in group.operations)]


Fused = Group | OwnProduct | FusedCall | Task


def whole_bytes(b: Tensor) -> int:
    """Returns the bytes that the whole matrix takes in shared memory."""
    return round_up(b.rows, 16) * shared_pitch(b.columns) * numpy_type(b).itemsize


def goes_by_rows(matmul: MatMul, card: Card, members: int = 1) -> bool:
    """Whether a block can take a few rows of the batch through all of b."""
    size, rows = (
        whole_bytes(matmul.b),
        16 * (shared_pitch(matmul.a.columns) + shared_pitch(matmul.out.columns)),
    )
    fits = size <= MOST_WHOLE_BYTES and size + 4 * rows <= card.shared_bytes - SPARE_SHARED_BYTES
    return not matmul.transpose_a and fits and members * size * matmul.a.rows // 16 <= MOST_REREAD_BYTES


def is_own(matmul: MatMul, members: int, precision: Precision, card: Card) -> bool:
    if precision == "float32" or not card.has_tensor_cores or matmul.groups > 1 or members > MOST_MEMBERS:
        return False
    small = members * matmul.multiplications <= (SMALL_GRADIENT if matmul.transpose_a else SMALL_PRODUCT)
    return (small and matmul.depth <= DEEPEST_SMALL_PRODUCT) or goes_by_rows(matmul, card, members)


def with_epilogues(steps: list[Group | Task], aliases: Aliases) -> list[Fused]:
    """Each of our own products and calls takes over the groups that read it and wait for nothing later."""
    result: dict[int, Fused] = {}
    waits = conflicts(access_of(step.parts, aliases) for step in steps)
    for place, (step, earlier) in enumerate(zip(steps, waits, strict=True)):
        last = result.get(max(earlier, default=-1))
        if isinstance(step, Product) and step.own:
            result[place] = _bare(step, aliases)
        elif isinstance(step, EpilogueCall):
            result[place] = FusedCall(step, _storing(step.out, aliases, step.bias))
        elif not (
            isinstance(step, Group) and isinstance(last, OwnProduct | FusedCall) and _absorb(last, step)
        ):
            result[place] = step
    return list(result.values())


def _bare(product: Product, aliases: Aliases) -> OwnProduct:
    epilogue = _storing(product.out, aliases, product.matmul.bias, product.relu)
    return OwnProduct(product.matmul, epilogue, _storing(product.b_sums, aliases) if product.b_sums else None)


def _storing(out: Tensor, aliases: Aliases, bias: Tensor | None = None, relu: bool = False) -> Group:
    value: Array = Multiplied(out.shape)
    value = value if bias is None else value + bias
    return Group(out.rows, out.columns, aliases, [Assign(out, np.maximum(value, 0) if relu else value)])


def _absorb(product: OwnProduct | FusedCall, group: Group) -> bool:
    operands = {group.aliases[operand] for operand in product.operands}
    access = access_of(group.parts, group.aliases)
    if group.count(RowReduce) or group.count(ColumnSum) or not operands.isdisjoint(access.writes):
        return False
    read = [own for own in product.groups if access_of(own.parts, own.aliases).conflicts_with(access)]
    if len(read) != 1 or not all(map(read[0].accepts, group.operations)):
        return False
    read[0].operations += group.operations
    return True
