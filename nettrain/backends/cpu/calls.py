"""Expressions as NumPy calls that write into scratch arrays, a few rows at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nettrain.plan import packing, random
from nettrain.plan.expressions import (
    PACKING,
    PREDICATES,
    Call,
    ColumnNumber,
    Constant,
    Expr,
    Noise,
    Tensor,
    View,
    as_expr,
    as_view,
    walk,
)

Matrix = NDArray[Any]

CHUNK = 1 << 16  # numbers: an expression's few scratch arrays then stay in the cache
CACHE_LINE = 64
NARROW_COLUMNS = 6


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Matrix:
    """Starts on a cache line, so that no vector load straddles two. NumPy's own need not."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, offset=-memory.ctypes.data % CACHE_LINE)


def chunks(value: Expr) -> Iterator[slice]:
    step = max(CHUNK // value.columns, 1)
    return (slice(start, min(start + step, value.rows)) for start in range(0, value.rows, step))


def is_narrow(shape: tuple[int, ...]) -> bool:
    """Whether NumPy is quicker column by column, since it pays dearly for starting each row."""
    return len(shape) == 2 and shape[1] <= NARROW_COLUMNS and shape[0] >= 64


class Calls:
    """The queue of calls that make up a step."""

    def __init__(self, arrays: dict[Tensor, Matrix], real: type[np.floating[Any]]) -> None:
        self.arrays, self.real = arrays, np.dtype(real)
        self.queue: list[Callable[[], object]] = []
        self._spare: dict[object, list[Matrix]] = defaultdict(list)
        self._lent: list[Matrix] = []

    def add(self, function: Callable[..., object], *arguments: object, **keywords: object) -> None:
        self.queue.append(partial(function, *arguments, **keywords))

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike) -> Matrix:
        """Lent until `reclaim`."""
        spare = self._spare[shape, np.dtype(dtype)]
        self._lent.append(spare.pop() if spare else zeros(shape, dtype))
        return self._lent[-1]

    def reclaim(self, only: Matrix | None = None) -> None:
        for array in self._lent:
            if only is None or array is only:
                self._spare[array.shape, array.dtype].append(array)
        self._lent = [array for array in self._lent if only is not None and array is not only]

    def evaluate(
        self, root: Expr, rows: slice, into: Matrix | None = None, spent: Expr | None = None
    ) -> Matrix:
        """Queues the calls for some rows of an expression. Gives the array that will hold them.

        A result overwrites an operand that nothing else will read, which is much kinder to the cache.
        `spent` is a tensor that may be overwritten too.
        """
        nodes = list(walk([root]))
        readers = Counter(operand for node in nodes for operand in node.operands)
        results: dict[Expr, Matrix] = {}
        for node in nodes:
            operands = [results[operand] for operand in node.operands]
            readers.subtract(node.operands)
            finished = [operand for operand in dict.fromkeys(node.operands) if not readers[operand]]
            if isinstance(node, Call):
                places = [into] if node is root and into is not None else []
                places += [results[each] for each in finished if isinstance(each, Call) or each is spent]
                results[node] = self._call(node, operands, places)
            else:
                results[node] = self._leaf(node, operands, rows if node.rows > 1 else slice(0, 1))
            for operand in finished:
                if results[operand] is not results[node]:
                    self.reclaim(results[operand])
        if into is not None and results[root] is not into:
            self.add(np.copyto, into, results[root], casting="unsafe")
        return results[root]

    def _leaf(self, node: Expr, operands: list[Matrix], rows: slice) -> Matrix:
        match node:
            case Constant():
                return np.array(node.value, self.real)
            case ColumnNumber():
                return np.arange(node.columns, dtype=np.int32).reshape(1, -1)
            case Noise():
                out = self.scratch((rows.stop - rows.start, node.columns), np.float32)
                positions = (node.first + rows.start * node.columns + np.arange(out.size)).astype(np.uint32)
                self.add(_draw, operands[0], node.stream, positions.reshape(out.shape), out)
                return out
        assert isinstance(node, Tensor | View)
        view = as_view(node)
        whole, columns = self.arrays[view.tensor], slice(view.start, view.start + view.columns)
        if view.picks is None:
            # NumPy's fast loops take a scalar only if it has no axes.
            return whole[0, columns].reshape(()) if view.size == 1 else whole[rows, columns]
        picked = self.scratch((operands[0].size, whole.shape[1]), whole.dtype)
        self.add(whole.take, operands[0].reshape(-1), axis=0, out=picked, mode="clip")  # "raise" would buffer
        return picked[:, columns]

    def _call(self, call: Call, operands: list[Matrix], places: list[Matrix]) -> Matrix:
        """The result goes to the first of the places that suits it, or else to new scratch."""
        primitive, shape = call.primitive, np.broadcast_shapes(*(operand.shape for operand in operands))
        floats = (operand.dtype for operand in operands if operand.dtype.kind == "f")
        dtype = np.dtype(bool) if primitive in PREDICATES else np.result_type(self.real, *floats)
        suitable = [place for place in places if (place.shape, place.dtype) == (shape, dtype)]
        out = suitable[0] if suitable else self.scratch(shape, dtype)
        if primitive == "where" and call.operands[2] is as_expr(0):
            self.add(np.multiply, _bits(self._cast(operands[1], dtype)), operands[0], out=_bits(out))
        elif primitive == "where":
            self._where(operands[0], self._cast(operands[1], dtype), self._cast(operands[2], dtype), out)
        elif primitive in PACKING:
            self.add(lambda: np.copyto(out, packing.IN_NUMPY[primitive](*operands)))
        elif primitive == "erf":
            self.add(_erf, self._cast(operands[0], dtype), out)
        else:
            options: dict[str, object] = {}
            if primitive not in PREDICATES and any(operand.dtype != dtype for operand in operands):
                options["dtype"] = dtype
            if is_narrow(shape) and any(operand.shape not in (shape, ()) for operand in operands):
                options["order"] = "F"
            self.add(getattr(np, primitive), *operands, out=out, **options)
        return out

    def _cast(self, array: Matrix, dtype: np.dtype[Any]) -> Matrix:
        if array.dtype == dtype:
            return array
        self.add(np.copyto, cast := self.scratch(array.shape, dtype), array)
        return cast

    def _where(self, condition: Matrix, a: Matrix, b: Matrix, out: Matrix) -> None:
        """b + (a − b) × condition on the bits as integers: exact, and with no branch to mispredict."""
        a, b, out = map(_bits, (a, b, out))
        step = self.scratch(out.shape, out.dtype)
        self.add(np.subtract, a, b, out=step)
        self.add(np.multiply, step, condition, out=step)
        self.add(np.add, b, step, out=out)
        self.reclaim(step)


def _bits(array: Matrix) -> Matrix:
    return array.view(f"i{array.itemsize}")


def _draw(key: Matrix, stream: int, positions: Matrix, out: Matrix) -> None:
    out[...] = random.uniform(random.derive(random.derive(key, stream), positions))


def _erf(x: Matrix, out: Matrix) -> None:
    if x.dtype == np.float64:
        out[...] = np.vectorize(math.erf, otypes=[np.float64])(x)
        return
    # Abramowitz and Stegun 7.1.26, within 1.5e-7: as close as float32 comes to 1.
    t = 1 / (1 + 0.3275911 * np.abs(x))
    tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    np.copysign(1 - tail * np.exp(-x * x), x, out=out)
