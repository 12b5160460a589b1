"""Cuts an expression that is too long for one loop, such as a large ensemble's mean, into several."""

from collections.abc import Iterator
from dataclasses import replace

from nettrain.backends.compiled.loops import MOST_NODES
from nettrain.plan import Expr, Tensor
from nettrain.plan.expressions import PREDICATES, Call, substituted, walk
from nettrain.plan.operations import Assign, Operation

PIECE_NODES = MOST_NODES // 4


def in_pieces(operation: Operation) -> Iterator[Operation]:
    """Every result is in float32 already, so storing one changes no bit."""
    nodes = list(walk([operation.value], into=Call)) if isinstance(operation, Assign) else []
    if len(nodes) <= MOST_NODES or any(read.tensor.dtype == "float64" for read in operation.reads):
        yield operation
        return
    assert isinstance(operation, Assign)
    stored, below = dict[Expr, Expr](), dict[Expr, set[Expr]]()
    for node in nodes:
        below[node] = {node}.union(*(below.get(operand, ()) for operand in node.operands))
        can_be_stored = isinstance(node, Call) and node.primitive not in (*PREDICATES, "pack")
        if can_be_stored and len(below[node]) > PIECE_NODES:
            yield Assign(piece := Tensor(node.shape), substituted(node, stored))
            stored[node], below[node] = piece, {piece}
    yield replace(operation, value=substituted(operation.value, stored))
