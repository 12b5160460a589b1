"""Text to a Formula. Python's parser supplies the syntax tree; nothing is ever executed."""

import ast
import functools
import warnings
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from nettrain.errors import suggestion
from nettrain.layers.elementwise import FUNCTIONS, OPERATORS, Function
from nettrain.layers.formula import Apply, Formula, Term
from nettrain.notes import plural

MOST_CHARACTERS = 2000
LARGEST_NUMBER = float(np.finfo(np.float32).max)

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.USub: "negate",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
ADVICE: dict[type[ast.AST], str] = {
    ast.BitXor: "Write a power as a ** 2.",
    ast.BitAnd: "Write `a and b`.",
    ast.BitOr: "Write `a or b`.",
    ast.IfExp: "Write where(condition, a, b).",
    ast.Attribute: "Write a function by its bare name, such as exp(x).",
}
GENERAL_ADVICE = "It may hold numbers, names, + - * / **, comparisons, and, or, not, and calls of functions."


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    """Raises ValueError, pointing at the place."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"the formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}.")
    return _Parser(text).formula()


def point_at_name(text: str, name: str, problem: str) -> str:
    """A message about the first place where a formula reads this name."""
    parser = _Parser(text)
    uses = (node for node in parser.parents_first(parser.tree()) if getattr(node, "id", None) == name)
    return str(parser.fault(min(uses, key=lambda node: node.col_offset), problem))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.terms: list[Term] = []

    def formula(self) -> Formula:
        places: dict[ast.expr, int] = {}
        nodes = list(self.parents_first(self.tree()))
        for node in reversed(nodes):
            places[node] = self.translate(node, [places[child] for child in self.children(node)])
        return Formula(tuple(self.terms))

    def tree(self) -> ast.expr:
        if "#" in self.text:  # Python would drop the rest as a comment.
            raise self.fault(self.text.index("#"), f"# is not allowed in a formula. {GENERAL_ADVICE}")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            column = error.offset - 1 if error.offset else len(self.text)
            raise self.fault(column, f"this is not a formula ({error.msg}).") from None
        except (RecursionError, MemoryError):
            raise self.fault(0, "the formula is nested too deeply. Split it among several entries.") from None

    def parents_first(self, root: ast.expr) -> Iterator[ast.expr]:
        stack = [root]
        while stack:
            yield (node := stack.pop())
            stack.extend(self.children(node))

    def children(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Name() | ast.Constant():
                return []
            case ast.BinOp(left, ast.Pow(), _):
                return [left]
            case ast.BinOp(left, op, right) if type(op) in SYMBOLS:
                return [left, right]
            case ast.UnaryOp(ast.UAdd() | ast.USub() | ast.Not(), operand):
                return [operand]
            case ast.BoolOp(_, values):
                return values
            case ast.Compare(left, ops, others) if all(type(op) in SYMBOLS for op in ops):
                return [left, *others]
            case ast.Call(ast.Name(), arguments, []):
                return arguments
            case ast.Call(ast.Attribute() as attribute):
                node = attribute
        advice = ADVICE.get(type(getattr(node, "op", node)), GENERAL_ADVICE)
        raise self.fault(
            node, f"{ast.get_source_segment(self.text, node)} is not allowed in a formula. {advice}"
        )

    def translate(self, node: ast.expr, arguments: list[int]) -> int:
        """Appends the node's terms, and gives the place of its result."""
        match node:
            case ast.Name(name):
                return self.add(name)
            case ast.UnaryOp(ast.UAdd()):
                return arguments[0]
            case ast.BinOp(_, ast.Pow(), exponent):
                return self.apply(OPERATORS["**"], arguments[0], self.add(self.exponent(exponent)))
            case ast.BinOp(op=op) | ast.UnaryOp(op=op):
                return self.apply(OPERATORS[SYMBOLS[type(op)]], *arguments)
            case ast.BoolOp(op):
                return self.chain(SYMBOLS[type(op)], arguments)
            case ast.Compare(_, ops):
                pairs = zip(ops, pairwise(arguments), strict=True)
                return self.chain("and", [self.apply(OPERATORS[SYMBOLS[type(op)]], *ab) for op, ab in pairs])
            case ast.Call(ast.Name(name)):
                return self.call(node, name, arguments)
        return self.add(self.number(node))

    def call(self, node: ast.expr, name: str, arguments: list[int]) -> int:
        if name not in FUNCTIONS:
            raise self.fault(node, f"there is no function {name!r}. {suggestion(name, FUNCTIONS)}")
        function = FUNCTIONS[name]
        lacking = function.arity - len(arguments)
        if not 0 <= lacking <= len(function.defaults):
            wanted = plural(function.arity, "argument")
            raise self.fault(node, f"{name} takes {wanted}, but is given {len(arguments)}.")
        defaults = function.defaults[len(function.defaults) - lacking :]
        return self.apply(function, *arguments, *map(self.add, defaults))

    def number(self, node: ast.expr) -> float:
        value = getattr(node, "value", None)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise self.fault(node, f"a number or a name is needed here. {GENERAL_ADVICE}")
        if value > LARGEST_NUMBER:
            raise self.fault(
                node, f"this number is too large for float32, which ends at {LARGEST_NUMBER:.1e}."
            )
        return float(value)

    def exponent(self, node: ast.expr) -> float:
        match node:
            case ast.Constant():
                return self.number(node)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() as size):
                return -self.number(size) if isinstance(sign, ast.USub) else self.number(size)
            case ast.BinOp(ast.Constant() | ast.UnaryOp() as top, ast.Div(), ast.Constant() as bottom):
                if divisor := self.number(bottom):
                    return self.exponent(top) / divisor
        raise self.fault(
            node, "an exponent must be a number or a fraction. For any other, write exp(b * log(a))."
        )

    def chain(self, symbol: str, arguments: list[int]) -> int:
        return functools.reduce(lambda a, b: self.apply(OPERATORS[symbol], a, b), arguments)

    def apply(self, function: Function, *arguments: int) -> int:
        return self.add(Apply(function, arguments))

    def add(self, term: Term) -> int:
        self.terms.append(term)
        return len(self.terms) - 1

    def fault(self, place: ast.expr | int, problem: str) -> ValueError:
        # The syntax tree counts columns in bytes.
        column = place if isinstance(place, int) else len(self.text.encode()[: place.col_offset].decode())
        start = max(column - 40, 0)
        pointer = f"    {self.text[start : column + 40]}\n    {' ' * (column - start)}^"
        return ValueError(f"at character {column + 1} of the formula, {problem}\n{pointer}")
