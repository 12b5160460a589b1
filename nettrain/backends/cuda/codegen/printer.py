"""Expressions as CUDA statements. Only numbers and generated names reach the source, never a user's text."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from nettrain.plan import DType
from nettrain.plan.expressions import PREDICATES, Call, Constant, Expr, walk

STORED_AS: dict[DType, str] = {
    "bf16": "bf16",
    "float32": "float",
    "float64": "double",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
}
COMPUTED_AS = STORED_AS | {"bf16": "float", "uint8": "float", "uint16": "unsigned"}

SPELLINGS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "power": "powf({}, {})",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "where": "{} ? {} : {}",
    "absolute": "fabsf({})",
    "sign": "sign({})",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "logical_and": "{} && {}",
    "logical_or": "{} || {}",
    "logical_xor": "{} != {}",
    "logical_not": "!{}",
    "exp": "exp_of({})",
    "erf": "erf_of({})",
    "pack": "pack_moments({}, {}, {}, {})",
    "unpack_ratio": "unpack_ratio({})",
    "unpack_square": "unpack_square({})",
} | {name: name + "f({})" for name in ("floor", "sqrt", "expm1", "log", "log1p", "sin", "cos", "tanh")}


@dataclass(frozen=True)
class Value:
    text: str
    type: str = "float"

    def __str__(self) -> str:
        return self.text


class Printer:
    """One scope of statements, in which nothing is computed twice."""

    def __init__(self, names: "count[int]") -> None:
        self.lines: list[str] = []
        self._names, self._known = names, dict[str, Value]()

    def define(self, text: str, type: str = "float") -> Value:
        if text not in self._known:
            self._known[text] = Value(f"v{next(self._names)}", type)
            self.lines.append(f"const {type} {self._known[text]} = {text};")
        return self._known[text]

    def value(self, root: Expr, leaf: Callable[[Expr], Value]) -> Value:
        values: dict[Expr, Value] = {}
        for node in walk([root], into=Call):
            if isinstance(node, Call):
                values[node] = self._call(node.primitive, [values[operand] for operand in node.operands])
            else:
                values[node] = literal(node.value) if isinstance(node, Constant) else leaf(node)
        return values[root]

    def _call(self, primitive: str, operands: list[Value]) -> Value:
        wide = "double" if any(operand.type == "double" for operand in operands) else "float"
        type = "bool" if primitive in PREDICATES else "unsigned" if primitive == "pack" else wide
        return self.define(SPELLINGS[primitive].format(*operands), type)


def literal(number: float) -> Value:
    text = f"{np.float32(abs(number))!s}f"
    return Value(f"(-{text})" if number < 0 else text)


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
