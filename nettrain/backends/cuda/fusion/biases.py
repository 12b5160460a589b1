"""Adds a bias where the sum is read, for a library that cannot add it on the way."""

from dataclasses import replace

from nettrain.backends.fusion.groups import Fusable
from nettrain.plan import Expr, Tensor, View
from nettrain.plan.expressions import as_expr, as_view, substituted, walk
from nettrain.plan.operations import Assign, Operation


def with_bias_in_readers(
    operations: list[Operation], y: Tensor, bare: Tensor, bias: Tensor
) -> list[Operation]:
    """The operations read y, and write only `bare`. It is y without the bias."""
    readers = [op for op in operations if any(view.tensor is y for view in op.reads)]
    fusable = [
        op for op in readers if isinstance(op, Fusable) and all(view.picks is None for view in op.reads)
    ]
    if len(fusable) < len(readers) or y.life != "temporary":
        after = 1 + next(at for at, op in enumerate(operations) if op.out is bare)
        return [*operations[:after], Assign(y, bare + bias), *operations[after:]]

    def biased(node: Tensor | View) -> Expr:
        if isinstance(node, Tensor):
            return as_expr(bare + bias)
        return as_expr(bare.part(node.start, end := node.start + node.columns) + bias.part(node.start, end))

    new: dict[Operation, Operation] = {}
    for op in fusable:
        reads = (
            node for node in walk([op.value]) if isinstance(node, Tensor | View) and as_view(node).tensor is y
        )
        new[op] = replace(op, value=substituted(op.value, {node: biased(node) for node in reads}))
    return [new.get(op, op) for op in operations]
