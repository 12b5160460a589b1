"""The operations on images as hand-written kernels, matrix products and calls of cuDNN."""

from nettrain.backends.cuda.images.convolutions import with_convolutions
from nettrain.backends.cuda.images.pools import with_pools
from nettrain.backends.cuda.images.wide import CudnnCall
from nettrain.backends.cuda.ready import Ready, by_eights, template
from nettrain.plan import Precision
from nettrain.plan.images import Warp
from nettrain.plan.operations import Operation

__all__ = ["CudnnCall", "with_images"]


def with_images(operations: list[Operation], precision: Precision, cudnn: bool = True) -> list[Operation]:
    """Leaves none of plan/images.py's operations. Without `cudnn`, every convolution is a matrix product."""
    operations = with_convolutions(with_pools(operations), precision, cudnn)
    return [_warp(operation) if isinstance(operation, Warp) else operation for operation in operations]


def _warp(warp: Warp) -> Ready:
    function = template("warp", warp.out.rows, *warp.shape, warp.nearest)
    return by_eights(function, warp.out, [warp.images, warp.maps], ("windows.cuh", "warp.cuh"))
