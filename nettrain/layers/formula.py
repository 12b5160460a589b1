"""A formula as a tree of the table's functions."""

from collections.abc import Mapping
from dataclasses import dataclass

from nettrain.layers.elementwise import Function
from nettrain.plan import Array, Expr
from nettrain.plan.expressions import as_expr


@dataclass(frozen=True)
class Apply:
    function: Function
    arguments: tuple[int, ...]  # places of earlier terms


Term = Apply | str | float


@dataclass(frozen=True)
class Formula:
    """A flat list of terms, each after its arguments. The last is the result."""

    terms: tuple[Term, ...]

    @classmethod
    def of(cls, function: Function, *arguments: str | float) -> "Formula":
        return cls((*arguments, Apply(function, tuple(range(len(arguments))))))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(term for term in self.terms if isinstance(term, str)))

    def value(self, variables: Mapping[str, Expr]) -> Array:
        values: list[Array] = []
        for term in self.terms:
            if isinstance(term, Apply):
                values.append(term.function(*(values[place] for place in term.arguments)))
            else:
                values.append(variables[term] if isinstance(term, str) else as_expr(term))
        return values[-1]
