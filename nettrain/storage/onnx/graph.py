"""An ONNX graph under construction. Values are known by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper

from nettrain.errors import InputError

ML_DOMAIN = "ai.onnx.ml"
ROWS = 2  # A plan needs some batch size. Any but 1, which broadcasts, gives the same graph.
# A plan is written for so many steps. Whatever strides make of it, no width is ever mistaken for it.
ANY_SIZE = 10**15 + 37
MAX_BYTES = 2_000_000_000  # Protocol buffers end at 2 GiB, and the nodes need some room too.


def tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._first_input = ""  # with at least one row
        # Sizes in the plan that stand for a number of steps, each with the scalar that holds the real one.
        self.varying: dict[int, str] = {}

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """Appends a node, and gives the name of its first output."""
        if operator == "Transpose" and inputs[0] in self._constants:
            # Quantisers shrink only those weights that a product or a convolution reads directly.
            turned = self._constants[inputs[0]].transpose(attributes["perm"])
            return self.constant(
                turned, turned.dtype, f"{inputs[0]}.axes_{''.join(map(str, attributes['perm']))}"
            )
        name = f"{operator}_{len(self.nodes)}"
        names = [name, *(f"{name}_{place}" for place in range(1, outputs))]
        self.nodes.append(helper.make_node(operator, inputs, names, name, **attributes))
        return name

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int | str], blank: Any) -> str:
        """Declares an input, whose named sizes are free. If one is 0, the value has a `blank` in its place,
        since onnxruntime's recurrent layers crash on an empty batch."""
        shape = ["rows", *row_shape]
        self._inputs.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))
        for axis in (axis for axis, size in enumerate(shape) if isinstance(size, str)):
            name = self.at_least_one(name, axis, blank, dtype)
        self._first_input = self._first_input or name
        return name

    def optional_input(self, name: str, dtype: DTypeLike, default: str) -> str:
        """Declares an input of one number a row, which a caller may leave out."""
        kind = helper.make_tensor_type_proto(tensor_type(dtype), ["rows"])
        self._inputs.append(helper.make_value_info(name, helper.make_optional_type_proto(kind)))

        def branch(operator: str, source: str) -> onnx.GraphProto:
            result = helper.make_tensor_value_info(f"{name}_{operator}", tensor_type(dtype), [None])
            return helper.make_graph(
                [helper.make_node(operator, [source], [result.name])], operator, [], [result]
            )

        given, otherwise = branch("OptionalGetElement", name), branch("Identity", default)
        return self.add("If", self.add("OptionalHasElement", name), then_branch=given, else_branch=otherwise)

    def at_least_one(self, value: str, axis: int, blank: Any, dtype: DTypeLike) -> str:
        before, own, after = (
            self.add("Shape", value, **ends)
            for ends in ({"end": axis}, {"start": axis, "end": axis + 1}, {"start": axis + 1})
        )
        lacking = self.cast(self.add("Equal", own, self.integers(0)), np.int64)
        blanks = self.add(
            "Expand", self.constant(blank, dtype), self.add("Concat", before, lacking, after, axis=0)
        )
        return self.add("Concat", value, blanks, axis=axis)

    def output(self, name: str, value: str, dtype: DTypeLike, row_shape: Sequence[int | str]) -> None:
        """Declares an output, for the rows that the caller gave."""
        zero, rows = self.integers([0]), self.add("Shape", self._inputs[0].name, end=1)
        self.nodes.append(helper.make_node("Slice", [value, zero, rows, zero], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, tensor_type(dtype), ["rows", *row_shape]))

    def finish(self) -> onnx.GraphProto:
        read = {each for node in self.nodes for each in node.input}
        constants = {key: array for key, array in self._constants.items() if key in read}
        if (size := sum(array.nbytes for array in constants.values())) > MAX_BYTES:
            raise InputError(
                f"This model has {size:,} bytes of weights, and the limit of an ONNX file is "
                f"{MAX_BYTES:,}.\nExport it to .safetensors or .bin."
            )
        initializers = [onnx.numpy_helper.from_array(array, key) for key, array in constants.items()]
        return helper.make_graph(self.nodes, "nettrain", self._inputs, self._outputs, initializers)

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32, name: str | None = None) -> str:
        name = name or f"constant_{len(self._constants)}"
        with np.errstate(over="ignore"):
            self._constants[name] = np.asarray(values, dtype)
        return name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=tensor_type(dtype))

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
        return self.add("Concat", self.add("Shape", self._first_input, end=1), self._sizes(rest), axis=0)

    def size(self, value: str, axis: int) -> str:
        """Returns the length of an axis, as a scalar."""
        return self.add("Squeeze", self.add("Shape", value, start=axis, end=axis + 1))

    def any_size(self, scalar: str) -> int:
        """A size for the plan that stands for this one. Strides and padding never turn it into another's."""
        size = ANY_SIZE + 10**13 * len(self.varying)
        self.varying[size] = scalar
        return size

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
