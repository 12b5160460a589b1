"""A convolution is a call of cuDNN. Where that does badly, it is our own kernel or a product with patches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nettrain.backends.cuda.images import narrow
from nettrain.backends.cuda.images.calling import by_kernel, windows_of
from nettrain.backends.cuda.layout import pitch
from nettrain.backends.cuda.ready import Ready
from nettrain.backends.cuda.tasks import Task
from nettrain.plan import Precision, Tensor
from nettrain.plan.images import Convolution, Convolve, InputGradient, WeightGradient, Window, by_patches
from nettrain.plan.operations import MatMul, Operation

Made = dict[tuple[Tensor, Window], Tensor]  # patches and reordered weights, which the backward pass uses too


@dataclass(frozen=True, eq=False)
class CudnnCall(Task):
    """Its weight is (filters, height, width, channels). cuDNN takes all padding for more channels."""

    convolution: Convolution
    precision: Precision

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.convolution.sides

    @property
    def writes(self) -> set[Tensor]:
        return {self.convolution.out}


def with_convolutions(operations: list[Operation], precision: Precision, cudnn: bool) -> list[Operation]:
    result: list[Operation] = []
    made: Made = {}
    for operation in operations:
        if not isinstance(operation, Convolution):
            result.append(operation)
        elif routines := _if_narrow(operation):
            result += routines
        elif not cudnn or by_patches(operation.window, operation.sides[0].columns):
            result += _as_product(operation, made)
        else:
            result += _by_cudnn(operation, made, precision)
    return result


def _if_narrow(operation: Convolution) -> list[Ready]:
    (x, weight, y), window = operation.sides, operation.window
    geometry = narrow.Geometry(
        x.shape[:3], window.size, window.stride, window.before, window.places(x.shape[1:])
    )
    if not narrow.is_narrow(x, y):
        return []
    if isinstance(operation, InputGradient):
        return list(narrow.input_gradient(geometry, x, y, weight)) if window.stride == 1 else []
    if isinstance(operation, Convolve):
        return list(narrow.convolve(geometry, y, x, weight))
    return list(narrow.weight_gradient(geometry, weight, x, y))


def _as_product(operation: Convolution, made: Made) -> Iterator[Operation]:
    (x, weight, y), window = operation.sides, operation.window
    patches, windows = Tensor((y.rows, weight.rows), x.dtype), windows_of(x, window)
    if isinstance(operation, InputGradient):
        yield MatMul(patches, y, weight, transpose_b=True)
        yield by_kernel("convolution.cuh", "fold", [windows], x, patches)
        return
    if made.setdefault((x, window), patches) is patches:
        yield by_kernel("convolution.cuh", "unfold", [windows], patches, x)
    if isinstance(operation, Convolve):
        yield MatMul(y, made[x, window], weight)
    else:
        yield MatMul(weight, made[x, window], y, transpose_a=True)


def _by_cudnn(operation: Convolution, made: Made, precision: Precision) -> Iterator[Operation]:
    (x, weight, _), window = operation.sides, operation.window
    theirs = Tensor((pitch(weight), *weight.shape[:-1]), weight.dtype)
    constants = [windows_of(x, window), weight.columns]
    if isinstance(operation, WeightGradient):
        yield Ready(theirs, CudnnCall(replace(operation, out=theirs), precision))
        yield by_kernel("convolution.cuh", "filters_last", constants, weight, theirs)
        return
    assert isinstance(operation, Convolve | InputGradient)
    if made.setdefault((weight, window), theirs) is theirs:
        yield by_kernel("convolution.cuh", "filters_first", constants, theirs, weight)
    yield Ready(operation.out, CudnnCall(replace(operation, weight=made[weight, window]), precision))
