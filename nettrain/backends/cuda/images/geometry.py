"""How a window moves over a batch of images. A sequence is an image of one row."""

import math
from dataclasses import dataclass

from nettrain.backends.cuda.ready import template
from nettrain.plan import Shape, Tensor
from nettrain.plan.images import Pair, Window
from nettrain.plan.sequences import Span


@dataclass(frozen=True)
class Geometry:
    images: Shape  # how many, their height and their width
    size: Pair
    stride: Pair
    before: Pair
    after: Pair
    dilation: int = 1  # along a row

    @staticmethod
    def of_window(x: Tensor, window: Window) -> "Geometry":
        return Geometry(x.shape[:3], window.size, (window.stride, window.stride), window.before, window.after)

    @staticmethod
    def of_span(x: Tensor, span: Span) -> "Geometry":
        batch, steps, _ = x.shape
        after = max(span.after, span.extent - span.before - steps)  # Even a short sequence has one place.
        size, stride = (1, span.size), (1, span.stride)
        return Geometry((batch, 1, steps), size, stride, (0, span.before), (0, after), span.dilation)

    @property
    def taps(self) -> int:
        return math.prod(self.size)

    @property
    def spans(self) -> tuple[Span, Span]:
        down, across = map(Span, self.size, self.stride, (1, self.dilation), self.before, self.after)
        return down, across

    @property
    def places(self) -> Pair:
        down, across = map(Span.places, self.spans, self.images[1:])
        return down, across

    def cells(self, side: int) -> int:
        """The COUNT of windows.cuh's Cell."""
        lengths = (zeros % side + pixels for zeros, pixels in zip(self.before, self.images[1:], strict=True))
        return self.images[0] * math.prod(math.ceil(length / side) for length in lengths)

    def band(self, count: int) -> int:
        """The most pixels of windows.cuh's Band that lie under so many places."""
        (down, across), (rows, columns) = self.spans, self.places
        wide = (columns - 1) * across.stride + across.extent
        # A step to a new row of places, or to a new image, goes further than the one before it by so much.
        new_row, new_image = down.stride * wide - columns * across.stride, (down.extent - down.stride) * wide
        jumps = (1, across.stride), (columns, new_row), (rows * columns, new_image)
        steps = sum(math.ceil((count - 1) / every) * max(length, 0) for every, length in jumps)
        return steps + (down.extent - 1) * wide + across.extent

    def strip(self, count: int) -> int:
        """The LENGTH of windows.cuh's Strips, for so many places."""
        across = self.spans[1]
        new_rows = math.ceil((count - 1) / self.places[1])
        return (count - 1) * across.stride + new_rows * max(across.extent - across.stride, 0) + across.extent

    def reversed(self) -> "Geometry":
        """The geometry of the convolution that gives the input's gradient, at a stride of 1."""
        down, across = (span.extent - 1 for span in self.spans)
        before, after = ((down - rows, across - columns) for rows, columns in (self.before, self.after))
        return Geometry((self.images[0], *self.places), self.size, (1, 1), before, after, self.dilation)

    def by_axis(self) -> tuple["Geometry", "Geometry"]:
        """One row of the window over the images, and then one column over the places of that row."""
        (count, height, _), (rows, columns), (down, across) = self.images, self.size, self.stride
        (top, left), (bottom, right) = self.before, self.after
        row = Geometry(self.images, (1, columns), (1, across), (0, left), (0, right), self.dilation)
        return row, Geometry((count, height, self.places[1]), (rows, 1), (down, 1), (top, 0), (bottom, 0))

    def windows(self, x: Tensor) -> str:
        """The type in windows.cuh."""
        sizes = *self.size, *self.stride, *self.before, *self.places, self.dilation
        return template("Windows", *self.images, x.columns, *sizes)
