"""A convolution along the steps is planned as a product with what Unfold gives. A narrow one needs none."""

from collections import Counter
from typing import TypeGuard

from nettrain.backends.cuda.images import narrow
from nettrain.backends.cuda.ready import Ready
from nettrain.plan import Tensor
from nettrain.plan.operations import MatMul, Operation, Reshape
from nettrain.plan.sequences import Fold, Span, Unfold


def with_narrow_convolutions(operations: list[Operation]) -> list[Operation]:
    # A product's gradients see the steps of all rows as one axis.
    sources = {op.written.tensor: op.source for op in operations if _keeps_rows(op)}
    readers = Counter(view.tensor for operation in operations for view in operation.reads)
    unfolds = {op.written.tensor: op for op in operations if isinstance(op, Unfold) and not op.repeats}
    folds = {sources.get(op.dy): op for op in operations if isinstance(op, Fold) and not op.repeats}
    replaced: dict[Operation, list[Ready]] = {}
    for matmul in (op for op in operations if isinstance(op, MatMul) and op.groups == 1):
        out, a, b = matmul.written.tensor, matmul.a, matmul.b
        if (unfold := unfolds.get(sources.get(a, a))) and not matmul.transpose_b:
            x, geometry = unfold.x, _geometry(unfold.x, unfold.span)
            if matmul.transpose_a and narrow.is_narrow(x, b):
                replaced[matmul] = list(narrow.weight_gradient(geometry, out, x, b))
            elif not matmul.transpose_a and narrow.is_narrow(x, out):
                replaced[matmul] = list(narrow.convolve(geometry, out, x, b, matmul.bias))
        elif (fold := folds.get(out)) and matmul.transpose_b:
            dx, only_folded = fold.out, readers[out] == readers[fold.dy] == 1
            if only_folded and fold.span.stride == 1 and narrow.is_narrow(dx, a):
                replaced[matmul] = list(narrow.input_gradient(_geometry(dx, fold.span), dx, a, b))
                replaced[fold] = []
    return _without_unread([new for operation in operations for new in replaced.get(operation, [operation])])


def _keeps_rows(operation: Operation) -> TypeGuard[Reshape]:
    return isinstance(operation, Reshape) and operation.source.rows == operation.out.rows


def _without_unread(operations: list[Operation]) -> list[Operation]:
    read, kept = set[Tensor](), []
    for operation in reversed(operations):
        out = operation.written.tensor
        if out in read or out.life != "temporary" or not isinstance(operation, Unfold | Reshape):
            kept.append(operation)
            read.update(view.tensor for view in operation.reads)
    return kept[::-1]


def _geometry(x: Tensor, span: Span) -> narrow.Geometry:
    batch, steps, _ = x.shape
    places = 1, span.places(steps)
    return narrow.Geometry(
        (batch, 1, steps), (1, span.size), span.stride, (0, span.before), places, span.dilation
    )
