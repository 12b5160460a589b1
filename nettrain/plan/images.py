"""The operations on images, which are tensors of (batch, height, width, channels)."""

from dataclasses import dataclass
from typing import Literal

from nettrain.plan.expressions import Shape, Tensor
from nettrain.plan.operations import Operation

Pair = tuple[int, int]  # down, then across


@dataclass(frozen=True)
class Window:
    """A rectangle that moves over an image with zeros around it. Where it would stick out, it stops."""

    size: Pair
    stride: int
    before: Pair = (0, 0)  # rows of zeros above, and columns on the left
    after: Pair = (0, 0)

    @property
    def area(self) -> int:
        return self.size[0] * self.size[1]

    def places(self, image: Shape) -> Pair:
        """How often it fits into an image of (height, width, …)."""
        down, across = (
            (self.before[axis] + image[axis] + self.after[axis] - self.size[axis]) // self.stride + 1
            for axis in (0, 1)
        )
        return down, across


def by_patches(window: Window, channels: int) -> bool:
    """Whether a GPU writes out the numbers under every place of the window, for a matrix product.

    To cuDNN, one or three channels would be mostly padding, and few of its kernels take uneven borders.
    """
    return channels < 8 or window.before != window.after


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """Computes one of a convolution's three tensors, or its gradient, from the other two."""

    out: Tensor
    window: Window

    @property
    def sides(self) -> tuple[Tensor, Tensor, Tensor]:
        """The tensors in the places of the input, the (height, width, channels, filters) and the output."""
        raise NotImplementedError

    @property
    def multiplications(self) -> int:
        _, weight, y = self.sides
        return y.size * weight.rows


@dataclass(frozen=True, eq=False)
class Convolve(Convolution):
    """Each pixel of `out` is the numbers under the window, as one row, times `weight`."""

    x: Tensor
    weight: Tensor

    @property
    def sides(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.x, self.weight, self.out


@dataclass(frozen=True, eq=False)
class InputGradient(Convolution):
    weight: Tensor
    dy: Tensor

    @property
    def sides(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.out, self.weight, self.dy


@dataclass(frozen=True, eq=False)
class WeightGradient(Convolution):
    x: Tensor
    dy: Tensor

    @property
    def sides(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.x, self.out, self.dy


@dataclass(frozen=True, eq=False)
class Pool(Operation):
    """One number for each channel under the window. A maximum keeps NaN.

    A maximum overlooks the window's padding, and a mean counts it as zeros.
    """

    out: Tensor
    window: Window
    how: Literal["max", "mean"]
    x: Tensor


@dataclass(frozen=True, eq=False)
class PoolGradient(Operation):
    """The gradient of `pool.x`. Of equal maxima the first takes it all, and of several NaN the last."""

    out: Tensor
    pool: Pool
    dy: Tensor


@dataclass(frozen=True, eq=False)
class Warp(Operation):
    """Resamples each row of `images`, which is a flat image of `shape`, between its four nearest pixels.

    With the row's `maps` as a 2 × 3 matrix M, the pixel at (down, across) from the centre is taken from
    M @ (down, across, 1). Outside the image its edge goes on. With `nearest` it mixes no pixels.
    """

    out: Tensor
    shape: Shape
    images: Tensor
    maps: Tensor
    nearest: bool = False
