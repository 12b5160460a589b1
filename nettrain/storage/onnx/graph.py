"""An ONNX graph under construction. Values are known by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from nettrain.errors import InputError

ML_DOMAIN = "ai.onnx.ml"
MAX_BYTES = 2_000_000_000  # Protocol buffers end at 2 GiB, and the nodes need some room too.


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._bytes = 0
        self.first_input = "numbers"
        # Sizes in the plan that stand for a number of steps, each with the scalar that holds the real one.
        self.varying: dict[int, str] = {}

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """Appends a node, and gives the name of its first output."""
        name = f"{operator}_{len(self.nodes)}"
        names = [name, *(f"{name}_{place}" for place in range(1, outputs))]
        self.nodes.append(onnx.helper.make_node(operator, inputs, names, name, **attributes))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32, name: str | None = None) -> str:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise InputError(
                f"This model has {self._bytes:,} or more bytes of weights, and the limit of an ONNX file is "
                f"{MAX_BYTES:,}.\nExport it to .safetensors or .bin."
            )
        name = name or f"constant_{len(self.initializers)}"
        self.initializers.append(onnx.numpy_helper.from_array(array, name))
        return name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: str, shape: tuple[int, ...]) -> str:
        """The first axis takes what is left over, since it grows with the batch."""
        return self.add("Reshape", value, self._sizes([-1, *shape[1:]]))

    def columns(self, value: str, start: int, stop: int) -> str:
        return self.add("Slice", value, *(self.integers([each]) for each in (start, stop, -1)))

    def pick_columns(self, value: str, picks: list[int], width: int) -> str:
        if picks == list(range(width)):
            return value
        return self.add("Gather", value, self.integers(picks), axis=1)

    def join(self, values: list[str]) -> str:
        return self.add("Concat", *values, axis=-1) if values[1:] else values[0]

    def batch_shape(self, *rest: int) -> str:
        return self.add("Concat", self.add("Shape", self.first_input, end=1), self._sizes(rest), axis=0)

    def count(self, end: str) -> str:
        """0, 1, 2, … up to that scalar."""
        return self.add("Range", self.integers(0), end, self.integers(1))

    def _sizes(self, sizes: Sequence[int]) -> str:
        if self.varying.keys().isdisjoint(sizes):
            return self.integers(sizes)
        scalars = (self.varying.get(size) or self.integers(size) for size in sizes)
        return self.add(
            "Concat", *(self.add("Unsqueeze", each, self.integers([0])) for each in scalars), axis=0
        )
