"""Prints a plan's operations and expressions as ONNX nodes. It knows no layer and no function."""

from collections.abc import Callable, Mapping
from functools import singledispatchmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import Array, ColumnNumber, Expr, Tensor, View
from nettrain.plan.expressions import PREDICATES, Call, Constant, walk
from nettrain.plan.images import Convolve, Pool, Warp, Window
from nettrain.plan.operations import Assign, MatMul, Operation, Permute, Reshape, RowReduce
from nettrain.storage.onnx.graph import Graph

OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "where": "Where",
    "absolute": "Abs",
    "sign": "Sign",
    "floor": "Floor",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
    "cos": "Cos",
    "tanh": "Tanh",
    "erf": "Erf",
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "logical_not": "Not",
}


def expm1(x: Array) -> Array:
    return np.where(np.abs(x) < 0.01, x + x * x * (1 / 2 + x * (1 / 6)), np.exp(x) - 1)


def log1p(x: Array) -> Array:
    return np.where(np.abs(x) < 0.01, x - x * x * (1 / 2 - x * (1 / 3)), np.log(1 + x))


# The primitives that ONNX lacks. Near 0 the plain formulas would lose every digit, so a series takes over.
COMPOSED: dict[str, Callable[..., Array]] = {
    "expm1": expm1,
    "log1p": log1p,
    "not_equal": lambda a, b: ~np.equal(a, b),
}


class Printer:
    """Prints a plan as ONNX nodes.

    In a plan for inference each temporary is written once, whole or in ranges of columns.
    """

    def __init__(self, graph: Graph, stored: Mapping[Tensor, tuple[str | None, NDArray[Any]]]) -> None:
        self.graph = graph
        self.names: dict[Expr, str] = {}
        self.makers: dict[Expr, Operation] = {}
        self.stored = stored  # with their names; only those that are read enter the file
        self._parts: dict[Tensor, dict[int, str]] = {}

    def print(self, operation: Operation) -> None:
        result = self.result(operation)
        if isinstance(operation.out, View):
            self._parts.setdefault(operation.out.tensor, {})[operation.out.start] = result
        else:
            self.names[operation.out], self.makers[operation.out] = result, operation

    @singledispatchmethod
    def result(self, operation: Operation) -> str:
        raise NotImplementedError(f"{type(operation).__name__} has no ONNX form")

    @result.register
    def _(self, operation: Assign) -> str:
        value, shape = self.number(operation.value), operation.out.shape
        if operation.value.shape == shape:
            return value
        return self.graph.add("Expand", value, self.graph.batch_shape(*shape[1:]))

    @result.register
    def _(self, operation: RowReduce) -> str:
        operator = {"sum": "ReduceSum", "max": "ReduceMax"}[operation.how]
        # Counted from the front, because onnxruntime overlooks a negative axis when the batch is empty.
        axis = self.graph.integers([len(operation.value.shape) - 1])
        return self.graph.add(operator, self.number(operation.value), axis)

    @result.register
    def _(self, operation: Reshape) -> str:
        return self.graph.reshape(self.number(operation.source), operation.out.shape)

    @result.register
    def _(self, operation: Permute) -> str:
        return self.graph.add("Transpose", self.number(operation.source), perm=operation.axes)

    @result.register
    def _(self, operation: MatMul) -> str:
        a, b, *bias = map(self.number, filter(None, (operation.a, operation.b, operation.bias)))
        if len(operation.out.shape) == 2:
            flags = {"transA": int(operation.transpose_a), "transB": int(operation.transpose_b)}
            return self.graph.add("Gemm", a, b, *bias, **flags)
        a = self._transposed(operation.a) if operation.transpose_a else a
        b = self._transposed(operation.b) if operation.transpose_b else b
        product = self.graph.add("MatMul", a, b)
        return self.graph.add("Add", product, *bias) if bias else product

    def _transposed(self, matrices: Tensor) -> str:
        *leading, rows, columns = range(len(matrices.shape))
        return self.graph.add("Transpose", self.number(matrices), perm=[*leading, columns, rows])

    @result.register
    def _(self, operation: Convolve) -> str:
        weight = self.graph.add("Transpose", self.number(operation.weight), perm=[3, 2, 0, 1])
        return self._slide("Conv", operation.window, operation.x, weight)

    @result.register
    def _(self, operation: Pool) -> str:
        if operation.how == "max":
            return self._slide("MaxPool", operation.window, operation.x)
        return self._slide("AveragePool", operation.window, operation.x, count_include_pad=1)

    @result.register
    def _(self, operation: Warp) -> str:
        """GridSample takes each pixel's source as (across, down), from −1 at one edge to 1 at the other."""
        graph, (height, width, _) = self.graph, operation.shape
        half = (np.array([height, width]) - 1) / 2
        places = np.c_[np.indices((height, width)).reshape(2, -1).T - half, np.ones(height * width)]
        maps = graph.add("Transpose", graph.reshape(self.number(operation.maps), (1, 2, 3)), perm=[0, 2, 1])
        sources = graph.add("MatMul", graph.constant(places), maps)
        sources = graph.add("MatMul", sources, graph.constant(np.diag(1 / np.maximum(half, 0.5))[:, ::-1]))
        images = graph.reshape(self.number(operation.images), (1, *operation.shape))
        sampled = graph.add(
            "GridSample",
            graph.add("Transpose", images, perm=[0, 3, 1, 2]),
            graph.reshape(sources, (1, height, width, 2)),
            align_corners=1,
            padding_mode="border",
        )
        return graph.reshape(graph.add("Transpose", sampled, perm=[0, 2, 3, 1]), operation.out.shape)

    def _slide(self, operator: str, window: Window, image: Tensor, *weights: str, **options: int) -> str:
        """ONNX has the channels first. Runtimes cancel the transposes between one layer and the next."""
        result = self.graph.add(
            operator,
            self.graph.add("Transpose", self.number(image), perm=[0, 3, 1, 2]),
            *weights,
            kernel_shape=window.size,
            strides=[window.stride] * 2,
            pads=[*window.before, *window.after],
            **options,
        )
        return self.graph.add("Transpose", result, perm=[0, 2, 3, 1])

    def number(self, value: Expr) -> str:
        name = self._name(value)
        return self.graph.cast(name, np.float32) if is_truth(value) else name

    def truth(self, value: Expr) -> str:
        name = self._name(value)
        return name if is_truth(value) else self.graph.cast(name, np.bool_)

    def _name(self, value: Expr) -> str:
        if value not in self.names:
            for node in walk([value]):
                if node not in self.names:
                    self.names[node] = self._node(node)
        return self.names[value]

    def _node(self, node: Expr) -> str:
        match node:
            case Constant():
                return self.graph.constant(node.value)
            case ColumnNumber(columns=count):
                end = self.graph.varying.get(count) or self.graph.integers(count)
                return self.graph.cast(self.graph.count(end), np.float32)
            case Call():
                return self._call(node)
            case View():
                return self._view(node)
            case Tensor() if node in self._parts:
                return self.graph.join([name for _, name in sorted(self._parts[node].items())])
            case Tensor():
                name, values = self.stored[node]
                return self.graph.constant(values, name=name)
        raise NotImplementedError(f"{type(node).__name__} has no ONNX form")

    def _call(self, call: Call) -> str:
        if call.primitive in COMPOSED:
            return self._name(COMPOSED[call.primitive](*call.arguments))
        truths = (
            len(call.arguments) if call.primitive.startswith("logical") else int(call.primitive == "where")
        )
        inputs = [*map(self.truth, call.arguments[:truths]), *map(self.number, call.arguments[truths:])]
        return self.graph.add(OPERATORS[call.primitive], *inputs)

    def _view(self, view: View) -> str:
        name = self._name(view.tensor)
        if view.columns != view.tensor.columns:
            name = self.graph.columns(name, view.start, view.start + view.columns)
        if view.picks is not None:
            name = self.graph.add("GatherND", name, self.graph.cast(self._name(view.picks), np.int64))
        return name


def is_truth(value: Expr) -> bool:
    return isinstance(value, Call) and value.primitive in PREDICATES
