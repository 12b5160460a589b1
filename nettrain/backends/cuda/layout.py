"""Where a tensor's numbers lie on the GPU.

Rows and columns are padded with zeros to multiples of 8, which tensor cores and 16-byte loads need.
Nothing writes anything else into the padding, so a matrix product may run over it.
"""

from dataclasses import dataclass
from typing import Any, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from nettrain.backends.fusion import memory
from nettrain.plan import DType, Tensor
from nettrain.plan.operations import MatMul, Operation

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
    """Returns the bytes of one member's copy of a tensor."""
    return _stored_rows(tensor) * pitch(tensor) * numpy_type(tensor).itemsize


def _stored_rows(tensor: Tensor) -> int:
    return (
        round_up(tensor.rows)
        if len(tensor.shape) > 1 and tensor.life not in ("data", "feed")
        else tensor.rows
    )


def padded(tensor: Tensor, values: NDArray[Any]) -> NDArray[Any]:
    """Returns a tensor's values as they lie on the card."""
    content = np.zeros(tensor.members * byte_count(tensor), np.uint8)
    _numbers(tensor, content)[...] = values.reshape(tensor.members, tensor.rows, tensor.columns)
    return content


def unpadded(tensor: Tensor, content: NDArray[np.uint8]) -> NDArray[Any]:
    dtype = np.float32 if tensor.dtype == "bf16" else None
    return np.ascontiguousarray(_numbers(tensor, content), dtype).reshape(tensor.host_shape)


def _numbers(tensor: Tensor, content: NDArray[np.uint8]) -> NDArray[Any]:
    copies = content.view(numpy_type(tensor)).reshape(tensor.members, _stored_rows(tensor), pitch(tensor))
    return copies[:, : tensor.rows, : tensor.columns]


class Aliases(memory.Aliases):
    def __init__(self, operations: list[Operation]) -> None:
        # A product reads on into the rows of padding below its b, which another shape's memory may lack.
        factors = (operation.b for operation in operations if isinstance(operation, MatMul))
        self._ragged = {b for b in factors if b.rows % ALIGNMENT}
        super().__init__(operations)

    def shares(self, source: Tensor, out: Tensor) -> bool:
        aligned = source.columns % ALIGNMENT == out.columns % ALIGNMENT == 0
        same_rows = source.columns == out.columns and len(source.shape) > 1 and len(out.shape) > 1
        return source.life == "temporary" and (aligned or same_rows) and out not in self._ragged


@dataclass(frozen=True)
class Members:
    """The members that run a plan, and where each finds its tensors. Their copies lie one after another."""

    count: int
    aliases: Aliases

    def copies(self, tensor: Tensor) -> int:
        return self.count if tensor.life == "temporary" else tensor.members

    def stride(self, tensor: Tensor) -> int:
        """Bytes from one copy to the next."""
        return byte_count(self.aliases[tensor]) if self.copies(tensor) > 1 else 0

    def offset(self, tensor: Tensor, member: int) -> int:
        return member % self.copies(tensor) * self.stride(tensor)


def shared_pitch(columns: int) -> int:
    """Returns the pitch of a matrix in a block's shared memory, as Shared in fragments.cuh has it."""
    return round_up(columns, 16) + 8
