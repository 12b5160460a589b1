"""A convolution along the steps is planned as a product with what Unfold gives. A narrow one needs none."""

from collections import Counter

from nettrain.backends.cuda.images import narrow
from nettrain.backends.cuda.ready import Ready
from nettrain.plan import Tensor
from nettrain.plan.operations import MatMul, Operation
from nettrain.plan.sequences import Fold, Span, Unfold


def with_narrow_convolutions(operations: list[Operation]) -> list[Operation]:
    readers = _readers(operations)
    unfolds = {op.written.tensor: op for op in operations if isinstance(op, Unfold) and not op.repeats}
    folds = {
        op.dy: op for op in operations if isinstance(op, Fold) and not op.repeats and readers[op.dy] == 1
    }
    replaced: dict[Operation, list[Ready]] = {}
    for matmul in (op for op in operations if isinstance(op, MatMul) and op.groups == 1):
        out, a, b = matmul.written.tensor, matmul.a, matmul.b
        if (unfold := unfolds.get(a)) and not matmul.transpose_b:
            x, geometry = unfold.x, _geometry(unfold.x, unfold.span)
            if matmul.transpose_a and narrow.is_narrow(x, b):
                replaced[matmul] = list(narrow.weight_gradient(geometry, out, x, b))
            elif not matmul.transpose_a and narrow.is_narrow(x, out):
                replaced[matmul] = list(narrow.convolve(geometry, out, x, b, matmul.bias))
        elif (fold := folds.get(out)) and matmul.transpose_b and not (matmul.transpose_a or matmul.bias):
            dx = fold.out
            if fold.span.stride == 1 and narrow.is_narrow(dx, a):
                replaced[matmul] = list(narrow.input_gradient(_geometry(dx, fold.span), dx, a, b))
                replaced[fold] = []
    result = [new for operation in operations for new in replaced.get(operation, [operation])]
    unread = {unfolds[tensor] for tensor in unfolds.keys() - _readers(result).keys()}
    return [operation for operation in result if operation not in unread]


def _readers(operations: list[Operation]) -> Counter[Tensor]:
    return Counter(view.tensor for operation in operations for view in operation.reads)


def _geometry(x: Tensor, span: Span) -> narrow.Geometry:
    batch, steps, _ = x.shape
    places = 1, span.places(steps)
    return narrow.Geometry(
        (batch, 1, steps), (1, span.size), span.stride, (0, span.before), places, span.dilation
    )
