"""The rows of operations.py for convolutions. Each has few channels and filters, as our own kernels ask."""

from functools import partial

import numpy as np

from nettrain.plan import Plan
from nettrain.plan.images import Convolve, Window
from nettrain.plan.sequences import Span
from tests.backends.sequence_operations import unfolded


def over_images(on, x, weight, window):
    down, across = window.places(x.shape[1:])
    if isinstance(on, Plan):
        return on.append(
            Convolve(on.temporary((x.shape[0], down, across, weight.columns)), window, x, weight)
        )
    padded = np.pad(x, [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)])
    return sum(
        padded[:, r :: window.stride, s :: window.stride][:, :down, :across] @ weight[r, s]
        for r, s in np.ndindex(window.size)
    )


def over_flat_images(on, x, weight, window):
    return over_images(on, on.reshape(x, (2, 4, 6, 3)), weight, window)


def along_steps(on, x, weight, bias, span):
    return on.matmul(unfolded(on, x, span), weight, bias=bias)


def convolution_rows():
    for window, images, filters in [
        (Window((3, 3), 1, (1, 1), (1, 1)), (2, 5, 7, 24), 64),
        (Window((2, 2), 1, (0, 0), (1, 1)), (3, 4, 3, 41), 17),
        (Window((7, 7), 2, (3, 3), (3, 3)), (2, 9, 8, 3), 10),  # Each row of the window is packed first.
        (Window((6, 6), 3, (1, 2), (2, 3)), (1, 9, 8, 8), 10),  # A block takes only a part of each patch.
        (Window((2, 2), 1), (5, 22, 21, 1), 3),  # The places take several blocks, and several turns in each.
        (Window((3, 3), 1, (1, 1), (1, 1)), (5, 17, 15, 16), 5),  # The same with padding.
        (Window((5, 4), 2, (2, 1), (1, 2)), (4, 23, 18, 8), 9),
    ]:
        yield "convolve", partial(over_images, window=window), [images, (*window.size, images[-1], filters)]
    window = Window((5, 5), 1, (2, 2), (2, 2))
    yield "convolve flat", partial(over_flat_images, window=window), [(2, 4 * 6 * 3), (5, 5, 3, 4)]
    for span, sequences, filters in [
        (Span(7, dilation=4, before=24), (2, 30, 32), 32),
        (Span(3, 2, before=1, after=1), (3, 9, 5), 44),
        (Span(4, 2, before=1, after=2), (3, 11, 12), 20),
    ]:
        shapes = [sequences, (span.size * sequences[-1], filters), (filters,)]
        yield "convolve", partial(along_steps, span=span), shapes
