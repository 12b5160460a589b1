"""The operations on sequences as hand-written kernels."""

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.sequences.attention import attend, attend_gradient
from nettrain.backends.cuda.sequences.convolutions import with_convolutions
from nettrain.backends.cuda.sequences.ctc import ctc
from nettrain.backends.cuda.sequences.decoding import attend_step, suits_vector_product, vector_product
from nettrain.backends.cuda.sequences.scans import kept_for_gradient, scan, scan_gradient
from nettrain.backends.cuda.sequences.steps import pool, rotate, spans
from nettrain.plan import Precision, Tensor
from nettrain.plan import sequences as plan
from nettrain.plan.ctc import CtcLoss
from nettrain.plan.operations import MatMul, Operation


def with_sequences(operations: list[Operation], precision: Precision, card: Card) -> list[Operation]:
    """Leaves none of the operations of plan/sequences.py and plan/ctc.py."""
    exact, result = precision == "float32" or not card.has_tensor_cores, list[Operation]()
    # What a forward kernel keeps for the backward pass, by its output.
    kept = {op.y: kept_for_gradient(op) for op in operations if isinstance(op, plan.ScanGradient)}
    for operation in with_convolutions(operations, precision, card):
        match operation:
            case plan.Unfold() | plan.Fold():
                result.append(spans(operation))
            case plan.PoolSteps() | plan.PoolStepsGradient():
                result.append(pool(operation))
            case plan.Rotate():
                result.append(rotate(operation))
            case plan.Scan():
                result += scan(operation, kept.get(operation.out), exact, card)
            case plan.ScanGradient():
                result += scan_gradient(operation, kept[operation.y], exact, card)
            case plan.Attend(out=out):
                kept[out] = Tensor((out.shape[0] * operation.heads, out.shape[1]))
                result.append(attend(operation, kept[out], exact, card))
            case plan.AttendGradient():
                result += attend_gradient(operation, kept[operation.y], exact, card)
            case plan.AttendStep():
                result.append(attend_step(operation))
            case MatMul() if precision == "float32" and suits_vector_product(operation):
                result.append(vector_product(operation))
            case CtcLoss():
                result.append(ctc(operation))
            case _:
                result.append(operation)
    return result
