"""A convolution is a call of cuDNN. Where that does badly, it is our own kernel or a product with patches."""

from collections.abc import Iterator

from nettrain.backends.cuda.images import narrow
from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.images.patches import Patches, fold
from nettrain.backends.cuda.images.wide import ByCudnn
from nettrain.plan import Precision, Tensor
from nettrain.plan.images import Convolution, Convolve, InputGradient, by_patches
from nettrain.plan.operations import MatMul, Operation

LEAST_SAVED_PIECES = 8  # of a patch, to pay for a pass over the images


def with_convolutions(operations: list[Operation], precision: Precision, cudnn: bool) -> list[Operation]:
    result, patches, by_cudnn = list[Operation](), Patches(operations), ByCudnn(precision)
    for operation in operations:
        if not isinstance(operation, Convolution):
            result.append(operation)
            continue
        (x, _, y), window = operation.sides, operation.window
        geometry = Geometry.of_window(x, window)
        if narrow.suits(type(operation), geometry, x, y):
            result += _as_narrow(operation, geometry, patches)
        elif not cudnn or by_patches(window, x.columns):
            result += _as_product(operation, geometry, patches)
        else:
            result += by_cudnn.operations(type(operation), geometry, *operation.sides)
    return result


def _as_narrow(operation: Convolution, geometry: Geometry, patches: Patches) -> Iterator[Operation]:
    x, weight, y = operation.sides
    # One or three channels leave most of a piece empty. A whole row of the window, as the channels of one
    # pixel, fills them, and the weight's numbers are in the same order for both.
    row, column = geometry.by_axis()
    rows = Tensor((*column.images, row.taps * x.columns), x.dtype)
    saved = narrow.pieces(geometry, x) - narrow.pieces(column, rows)
    if saved >= LEAST_SAVED_PIECES and not isinstance(operation, InputGradient):
        geometry, (x, unfolding) = column, patches.of(x, row, rows.shape)
        yield from unfolding
    yield from narrow.operations(type(operation), geometry, x, weight, y)


def _as_product(operation: Convolution, geometry: Geometry, patches: Patches) -> Iterator[Operation]:
    x, weight, y = operation.sides
    shape = y.rows, weight.rows
    if isinstance(operation, InputGradient):
        yield MatMul(dpatches := Tensor(shape, x.dtype), y, weight, transpose_b=True)
        yield fold(geometry, x, dpatches)
        return
    unfolded, unfolding = patches.of(x, geometry, shape)
    yield from unfolding
    if isinstance(operation, Convolve):
        yield MatMul(y, unfolded, weight)
    else:
        yield MatMul(weight, unfolded, y, transpose_a=True)
