"""A hand-written routine that hands its results to the elementwise work after it, as our own products do."""

from collections.abc import Sequence
from dataclasses import dataclass

from nettrain.backends.cuda.fusion.groups import Group
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Tensor
from nettrain.plan.operations import Operation


@dataclass(frozen=True, eq=False)
class EpilogueCall(Task):
    """`function(block, operands…, epilogue)`, whose results plus `bias` are `out`."""

    function: str
    blocks: int
    operands: tuple[Tensor, ...]
    out: Tensor
    bias: Tensor | None
    vector: int  # columns that the epilogue gets at a time
    headers: tuple[str, ...]
    shared_bytes: int = 0

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.operands, self.out, *filter(None, [self.bias])]

    @property
    def writes(self) -> set[Tensor]:
        return {self.out}


@dataclass(frozen=True, eq=False)
class FusedCall:
    """A hand-written call with its epilogue. In the group, `Multiplied` stands for the call's results."""

    call: EpilogueCall
    epilogue: Group

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return self.call.operands

    @property
    def groups(self) -> list[Group]:
        return [self.epilogue]

    @property
    def parts(self) -> Sequence[Operation | Task]:
        return [self.call, *self.epilogue.operations]
