"""Cuts an expression that is too long for one loop, such as a large ensemble's mean, into several."""

from dataclasses import replace

from nettrain.backends.compiled.loops import MOST_NODES
from nettrain.plan import Expr, Tensor
from nettrain.plan.expressions import PREDICATES, Call, substituted, walk
from nettrain.plan.operations import Assign, Operation

PIECE_NODES = MOST_NODES // 4


def in_pieces(operation: Operation) -> list[Operation]:
    """Every result is in float32 already, so storing one changes no bit."""
    if not isinstance(operation, Assign):
        return [operation]
    nodes = list(walk([operation.value], into=Call))
    if len(nodes) <= MOST_NODES or any(read.tensor.dtype == "float64" for read in operation.reads):
        return [operation]
    pieces = list[Operation]()
    stored, below = dict[Expr, Expr](), dict[Expr, set[Expr]]()
    for node in nodes:
        below[node] = {node}.union(*(below.get(operand, ()) for operand in node.operands))
        can_be_stored = isinstance(node, Call) and node.primitive not in (*PREDICATES, "pack")
        if can_be_stored and len(below[node]) > PIECE_NODES:
            pieces.append(Assign(piece := Tensor(node.shape), substituted(node, stored)))
            stored[node], below[node] = piece, {piece}
    return [*pieces, replace(operation, value=substituted(operation.value, stored))]
