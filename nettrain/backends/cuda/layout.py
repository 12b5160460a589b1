"""Where a tensor's numbers lie on the GPU.

Rows and columns are padded with zeros to multiples of 8, which tensor cores and 16-byte loads need.
Nothing writes anything else into the padding, so a matrix product may run over it.
"""

from typing import Any, get_args

import ml_dtypes
import numpy as np

from nettrain.backends.fusion import memory
from nettrain.plan import DType, Tensor

ALIGNMENT = 8
NUMPY_TYPES: dict[DType, np.dtype[Any]] = {
    name: np.dtype(ml_dtypes.bfloat16 if name == "bf16" else name) for name in get_args(DType)
}


def round_up(count: int, multiple: int = ALIGNMENT) -> int:
    return -(-count // multiple) * multiple


def pitch(tensor: Tensor) -> int:
    """Numbers from one row to the next. What the host supplies in bulk is not padded."""
    return tensor.columns if tensor.life in ("data", "feed") else round_up(tensor.columns)


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    return NUMPY_TYPES[tensor.dtype]


def byte_count(tensor: Tensor) -> int:
    padded = len(tensor.shape) > 1 and tensor.life not in ("data", "feed")
    return (round_up(tensor.rows) if padded else tensor.rows) * pitch(tensor) * numpy_type(tensor).itemsize


class Aliases(memory.Aliases):
    def shares(self, source: Tensor, out: Tensor) -> bool:
        return source.life == "temporary" and source.columns % ALIGNMENT == out.columns % ALIGNMENT == 0


def shared_pitch(columns: int) -> int:
    """Of a matrix in a block's shared memory, as Shared in fragments.cuh has it."""
    return round_up(columns, 16) + 8
