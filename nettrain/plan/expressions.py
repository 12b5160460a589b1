"""Tensors, and the expression trees that ordinary NumPy code builds when it is handed them.

Every value is seen as a matrix: its last axis is the columns, and all others together are the rows.
An operand broadcasts by having one row, one column or both. Any other broadcast is refused.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import zip_longest
from operator import attrgetter
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

Shape = tuple[int, ...]
DType = Literal["bf16", "float32", "float64", "uint8", "uint16", "int32", "uint32"]

# An expression or a number. NumPy's own annotations cannot follow a value through __array_ufunc__.
Array = Any

# What every back end and exporter must be able to compute, under NumPy's names.
PREDICATES = frozenset(
    {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
    | {"logical_and", "logical_or", "logical_xor", "logical_not"}
)
PRIMITIVES = (
    PREDICATES
    | {"add", "subtract", "multiply", "divide", "negative", "power", "maximum", "minimum", "where"}
    | {"absolute", "sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf"}
)
PACKING = frozenset({"pack", "unpack_ratio", "unpack_square"})  # Only optimisers use these: see packing.py.


def _operator(primitive: str, reflected: bool = False) -> Any:
    return lambda *operands: call(primitive, *(operands[::-1] if reflected else operands))


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """A value that is not computed yet. `==` compares identity; `np.equal` compares the numbers."""

    shape: Shape

    @cached_property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @cached_property
    def columns(self) -> int:
        return self.shape[-1] if self.shape else 1

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operands(self) -> tuple["Expr", ...]:
        return ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Array) -> "Expr":
        return call(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Expr":
        return call(function.__name__, *args)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")
    __neg__ = _operator("negative")


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expr):
    value: float


@dataclass(frozen=True, eq=False, repr=False)
class Call(Expr):
    primitive: str
    arguments: tuple[Expr, ...]

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.arguments


# `rule(dy, y, *inputs)` gives the gradient of each input of y, or None where there is none.
Rule = Callable[..., Sequence[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class CustomCall(Call):
    """Computed like any call, but its gradient goes straight to `inputs`, by a rule of its own."""

    inputs: tuple[Expr, ...]
    rule: Rule


@dataclass(frozen=True, eq=False, repr=False)
class ColumnNumber(Expr):
    """0, 1, 2, … along the one axis of its shape."""


@dataclass(frozen=True, eq=False, repr=False)
class Noise(Expr):
    """Uniform in [0, 1): a pure function of `key`, `stream` and the element's position."""

    key: "Tensor"
    stream: int
    first: int = 0  # the position of its first element

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.key,)


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(Expr):
    """Memory that a back end owns. It starts as zeros.

    A `temporary` lives within a step. `state` outlives steps and is shared among plans. `data` is written
    by the host and only read by plans. A `feed` has a value of its own in every step.

    For a plan that several members run, there are `members` copies of it, and member m has copy m % members.
    The host sees them along a first axis. A temporary is always each member's own, whatever this says.
    """

    dtype: DType = "float32"
    life: Literal["temporary", "state", "data", "feed"] = "temporary"
    members: int = 1

    @property
    def host_shape(self) -> Shape:
        return self.shape if self.members == 1 else (self.members, *self.shape)

    def part(self, start: int, stop: int) -> "View":
        """`self[..., start:stop]`"""
        return View((*self.shape[:-1], stop - start), self, start)

    def pick(self, rows: Expr) -> "View":
        """`self[rows]`, where `rows` is one column of integers."""
        return View((*rows.shape[:-1], self.columns), self, picks=rows)


@dataclass(frozen=True, eq=False, repr=False)
class View(Expr):
    """Some columns of a tensor, in all its rows or in the picked ones. It can be read and assigned to."""

    tensor: Tensor
    start: int = 0
    picks: Expr | None = None

    @property
    def operands(self) -> tuple[Expr, ...]:
        return () if self.picks is None else (self.picks,)

    def part(self, start: int, stop: int) -> "View":
        return View((*self.shape[:-1], stop - start), self.tensor, self.start + start, self.picks)


# Equal expressions are one object, so that a back end computes each only once.
_interned: WeakValueDictionary[object, Expr] = WeakValueDictionary()


def as_expr(value: Array) -> Expr:
    return (
        value if isinstance(value, Expr) else _interned.setdefault(float(value), Constant((), float(value)))
    )


def as_view(place: Tensor | View) -> View:
    return place if isinstance(place, View) else View(place.shape, place)


def call(primitive: str, *arguments: Array) -> Expr:
    if primitive not in PRIMITIVES and primitive not in PACKING:
        raise TypeError(f"{primitive} is not a primitive of the plan")
    operands = tuple(map(as_expr, arguments))
    shape = broadcast(*(operand.shape for operand in operands))
    return _interned.setdefault((primitive, operands), Call(shape, primitive, operands))


@cache
def broadcast(*shapes: Shape) -> Shape:
    """Broadcasts shapes as NumPy does, but only as far as back ends can: each has one row, or all of them."""
    # NumPy's own refuses the product of two of the huge sizes that stand for any length in an ONNX graph.
    axes = [set(sizes) - {1} or {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        raise ValueError(f"the shapes {shapes} cannot broadcast")
    shape = tuple(int(min(sizes)) for sizes in reversed(axes))
    for each in shapes:
        if math.prod(each[:-1]) not in (1, math.prod(shape[:-1])):
            raise ValueError(f"{each} cannot broadcast to {shape}: only some rows would repeat. Use pick.")
    return shape


def with_gradient(value: Array, inputs: Sequence[Array], rule: Rule) -> Array:
    """Returns the value, differentiated by `rule` where the primitives' own would be slower or less exact."""
    given = tuple(map(as_expr, inputs))
    if value in given:
        return value
    assert isinstance(value, Call), "only an expression can be given a rule"
    custom = CustomCall(value.shape, value.primitive, value.arguments, given, rule)
    return _interned.setdefault((plain(value), given, rule), custom)


def plain(value: Expr) -> Expr:
    """Returns an expression without its own rule, so that it can be compared with another."""
    return call(value.primitive, *value.arguments) if isinstance(value, CustomCall) else value


def erf(x: Array) -> Array:
    """The error function, which NumPy lacks."""
    return call("erf", x)


def walk(
    roots: Iterable[Expr],
    into: type[Expr] = Expr,
    operands: Callable[[Any], Sequence[Expr]] = attrgetter("operands"),
) -> Iterator[Expr]:
    """Each node once, after its operands if it is of the type `into`.

    It does not recurse, since a formula can be a thousand deep.
    """
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if isinstance(node, into):
                stack.extend((operand, False) for operand in reversed(operands(node)))


def views_in(roots: Iterable[Expr]) -> list[View]:
    """All the memory that the expressions read."""
    return [as_view(node) for node in walk(roots) if isinstance(node, Tensor | View)]


def substituted(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """Returns the expression with `values` in place of the nodes that are their keys."""
    new: dict[Expr, Expr] = dict(values)
    for node in walk([root], into=Call):
        if isinstance(node, Call) and node not in values and any(each in new for each in node.operands):
            new[node] = call(node.primitive, *(new.get(operand, operand) for operand in node.operands))
    return new.get(root, root)
