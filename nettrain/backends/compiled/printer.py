"""Expressions as C statements on vectors. Only generated names reach the source, never a user's text."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from nettrain.backends.compiled.calls import Address, Argument
from nettrain.plan.expressions import PREDICATES, Call, Constant, Expr, walk

ARITHMETIC = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}"}
COMPARISONS = {
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
}
LOGIC = {"logical_and": "{} & {}", "logical_or": "{} | {}", "logical_xor": "{} ^ {}", "logical_not": "~{}"}
SPELLINGS = {
    **ARITHMETIC,
    **COMPARISONS,
    **LOGIC,
    **{name: name + "_of({})" for name in ("floor", "exp", "expm1", "log", "log1p", "tanh", "erf")},
    # Were it fused with a sum in one kernel and not in another, a row's maximum might equal none of the row.
    "multiply": "opaque({} * {})",
    "negative": "-{}",
    "power": "power({}, {})",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "where": "choose({}, {}, {})",
    "absolute": "absolute({})",
    "sign": "sign({})",
    "sqrt": "square_root({})",
    "sin": "sine({}, 0)",
    "cos": "sine({}, 1)",
    "pack": "pack_moments({}, {}, {}, {})",
    "unpack_ratio": "unpack_ratio({})",
    "unpack_square": "unpack_square({})",
}


class Level(IntEnum):
    """How often a value changes, and so how deep in the loops it is computed."""

    UNIT = 0
    ROW = 1
    VECTOR = 2


@dataclass(frozen=True)
class Value:
    text: str
    type: str
    level: Level = Level.UNIT

    def __str__(self) -> str:
        return self.text


ROW, COLUMN = Value("row", "long", Level.ROW), Value("column", "long", Level.VECTOR)


class Printer:
    """The statements of one kernel, in which nothing is computed twice, and the arguments that they read."""

    def __init__(self) -> None:
        self.lines: dict[Level, list[str]] = {level: [] for level in Level}
        self.arguments: list[Argument] = []
        self._known: dict[object, Value] = {}

    def define(self, type: str, template: str, *operands: Value) -> Value:
        text = template.format(*operands)
        if text not in self._known:
            level = max((operand.level for operand in operands), default=Level.UNIT)
            self._known[text] = Value(f"v{len(self._known)}", type, level)
            self.lines[level].append(f"{type} const {self._known[text]} = {text};")
        return self._known[text]

    def argument(self, value: Argument, type: str = "long", key: object = None) -> Value:
        """Passes a value to the kernel. Values with the same key are passed once."""
        if key is not None and key in self._known:
            return self._known[key]
        field = "address" if isinstance(value, Address) else "real" if type == "float" else "number"
        passed = self.define(type, f"arguments[{len(self.arguments)}].{field}")
        self.arguments.append(value)
        return passed if key is None else self._known.setdefault(key, passed)

    def value(self, root: Expr, leaf: Callable[[Expr], Value]) -> Value:
        values: dict[Expr, Value] = {}
        for node in walk([root], into=Call):
            if isinstance(node, Call):
                values[node] = self._call(node.primitive, [values[operand] for operand in node.operands])
            else:
                values[node] = self._constant(node) if isinstance(node, Constant) else leaf(node)
        return values[root]

    def cast(self, value: Value, type: str) -> Value:
        if value.type == type:
            return value
        if type == "mask":
            return self.define(type, "{} != 0", value)
        if value.type == "mask":
            return self.cast(self.define("floats", "choose({}, splat(1), splat(0))", value), type)
        return self.define(type, f"__builtin_convertvector({{}}, {type})", value)

    def _constant(self, constant: Constant) -> Value:
        if constant.value in (0, 1):
            return self.define("floats", f"splat({constant.value:.1f}f)")
        return self.define("floats", "splat({})", self.argument(constant.value, "float", key=constant))

    def _call(self, primitive: str, operands: list[Value]) -> Value:
        types, spelling, type = {operand.type for operand in operands}, SPELLINGS[primitive], "floats"
        if primitive in LOGIC:
            type = "mask"
        elif primitive in COMPARISONS and types == {"ints"}:
            type = "ints"
        elif "doubles" in types:
            type, spelling = "doubles", ARITHMETIC[primitive]
        wanted = ["mask", type, type] if primitive == "where" else [type] * len(operands)
        cast = map(self.cast, operands, wanted)
        return self.define("mask" if primitive in PREDICATES else type, spelling, *cast)
