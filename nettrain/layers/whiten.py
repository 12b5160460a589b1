from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nettrain.layers.base import Context, Layer, Sample, ShapeError, Size, Weight, register
from nettrain.layers.conv import Conv
from nettrain.plan import Shape, Tensor

FLOOR = 5e-4  # of the mean variance, added to each, so that noise in the faintest patterns is not blown up
MOST_NUMBERS = 1024  # in a patch
MOST_CELLS = 1 << 22  # in all the patches that are measured


@register("whiten", main="kernel")
@dataclass(frozen=True)
class Whiten(Layer):
    """A convolution without padding whose filters are fixed: they whiten the training images' patches.

    Each principal component of the patches gives two filters, of unit variance and opposite signs, so that a
    relu after it loses nothing. W is (kernel, kernel, channels, 2 × kernel² × channels). Only b is learnt,
    and it starts where the outputs have a mean of 0.
    """

    kernel: Size = 2

    reads_data = True

    def _conv(self, image: Shape) -> Conv:
        return Conv(2 * self.kernel**2 * image[-1], self.kernel, padding="valid")

    def output_shape(self, *inputs: Shape) -> Shape:
        if len(image := inputs[0]) != 3 or min(image[:2]) < self.kernel:
            need = f"an image of at least {self.kernel} × {self.kernel} pixels"
            raise ShapeError(need, "Set data.shape: [height, width, channels].")
        if self.kernel**2 * image[-1] > MOST_NUMBERS:
            raise ShapeError(f"patches of at most {MOST_NUMBERS:,} numbers", "Give it a smaller kernel.")
        return self._conv(image).output_shape(image)

    def weights(self, *inputs: Shape) -> dict[str, Weight]:
        weights = self._conv(inputs[0]).weights(*inputs)
        return weights | {"weight": replace(weights["weight"], learnt=False)}

    def scratch(self, *inputs: Shape) -> int:
        return self._conv(inputs[0]).scratch(*inputs)

    def fitted(self, sample: Sample) -> dict[str, NDArray[np.float32]]:
        images = sample.inputs.reshape(-1, *sample.shape)
        patch = (self.kernel, self.kernel, images.shape[-1])
        places = sliding_window_view(images, patch, axis=(1, 2, 3))
        some = places[:: -(-places.size // MOST_CELLS)]  # The rows may be in the order of their classes.
        patches = some.reshape(-1, np.prod(patch)).astype(np.float64)
        mean = patches.mean(axis=0)
        variances, components = np.linalg.eigh((patches - mean).T @ (patches - mean) / len(patches))
        half = components / np.sqrt(np.maximum(variances, 0) + (FLOOR * variances.mean() or 1))
        filters = np.hstack([half, -half], dtype=np.float32)
        return {"weight": filters.reshape(*patch, -1), "bias": (-mean @ filters).astype(np.float32)}

    def forward(self, context: Context, *inputs: Tensor) -> Tensor:
        return self._conv(inputs[0].shape[1:]).forward(context, *inputs)
