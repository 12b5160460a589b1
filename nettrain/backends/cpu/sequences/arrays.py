"""A sequence's tensors as the arrays that NumPy works on."""

import numpy as np

from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.plan import Tensor


def shaped(calls: Calls, *tensors: Tensor) -> list[Matrix]:
    return [calls.arrays[tensor].reshape(tensor.shape) for tensor in tensors]


def lengths_of(calls: Calls, lengths: Tensor | None, sequence: Tensor) -> Matrix:
    """(batch, 1)"""
    batch, steps, _ = sequence.shape
    return calls.arrays[lengths] if lengths else np.full((batch, 1), steps)
