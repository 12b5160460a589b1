"""A convolution along the steps is planned as a product with what Unfold gives. Some are quicker without."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.images import narrow
from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.images.wide import ByCudnn
from nettrain.backends.cuda.layout import ALIGNMENT
from nettrain.plan import Precision, Tensor
from nettrain.plan.images import Convolution, Convolve, InputGradient, WeightGradient
from nettrain.plan.operations import MatMul, Operation, Reshape
from nettrain.plan.sequences import Fold, Unfold

LEAST_PATCH_NUMBERS = 1 << 22  # Fewer stay in the cache, and are not worth loading cuDNN for.


class _Found(NamedTuple):
    """A convolution, or one of its gradients, and the operations that spell it."""

    kind: type[Convolution]
    geometry: Geometry
    sides: tuple[Tensor, Tensor, Tensor]
    matmul: MatMul
    fold: Fold | None = None


def with_convolutions(operations: list[Operation], precision: Precision, card: Card) -> list[Operation]:
    replaced, by_cudnn = dict[Operation, list[Operation]](), ByCudnn(precision)
    for kind, geometry, (x, weight, y), matmul, fold in _convolutions(operations):
        if narrow.suits(kind, geometry, x, y):
            replaced[matmul] = list(narrow.operations(kind, geometry, x, weight, y, matmul.bias))
        # cuDNN is slow at the weight's gradient, so that needs the patches, and the forward pass shares them.
        elif kind is InputGradient and card.has_cudnn and _is_wide(geometry, x, y):
            replaced[matmul] = list(by_cudnn.operations(kind, geometry, x, weight, y))
        if fold and matmul in replaced:
            replaced[fold] = []
    return _without_unread([new for each in operations for new in replaced.get(each, [each])])


def _is_wide(geometry: Geometry, x: Tensor, y: Tensor) -> bool:
    large = y.rows * geometry.taps * x.columns >= LEAST_PATCH_NUMBERS
    return x.dtype == y.dtype == "bf16" and x.columns >= ALIGNMENT and large


def _convolutions(operations: list[Operation]) -> Iterator[_Found]:
    # A product sees the steps of all rows as one axis, and the weight's taps and channels too.
    sources = {op.written.tensor: op.source for op in operations if _keeps_rows(op)}
    readers = Counter(view.tensor for operation in operations for view in operation.reads)
    unfolds = {op.written.tensor: op for op in operations if isinstance(op, Unfold) and not op.repeats}
    folds = {sources.get(op.dy): op for op in operations if isinstance(op, Fold) and not op.repeats}
    for matmul in (op for op in operations if isinstance(op, MatMul) and op.groups == 1):
        out, a, b = matmul.written.tensor, matmul.a, sources.get(matmul.b, matmul.b)
        if (unfold := unfolds.get(sources.get(a, a))) and not matmul.transpose_b:
            x, geometry = unfold.x, Geometry.of_span(unfold.x, unfold.span)
            if matmul.transpose_a:
                yield _Found(WeightGradient, geometry, (x, out, b), matmul)
            else:
                yield _Found(Convolve, geometry, (x, b, out), matmul)
        elif (fold := folds.get(out)) and matmul.transpose_b and readers[out] == readers[fold.dy] == 1:
            yield _Found(InputGradient, Geometry.of_span(fold.out, fold.span), (fold.out, b, a), matmul, fold)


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
