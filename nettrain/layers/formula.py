"""A formula as a tree of the table's functions: its value, and its gradient with respect to each name."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nettrain.layers.elementwise import Chosen, Function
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

    def values(self, variables: Mapping[str, Expr]) -> list[Array]:
        """Of every term."""
        values: list[Array] = []
        for term in self.terms:
            if isinstance(term, Apply):
                values.append(term.function.value(*(values[place] for place in term.arguments)))
            else:
                values.append(variables[term] if isinstance(term, str) else as_expr(term))
        return values

    def gradients(self, values: list[Array], dy: Expr) -> dict[str, Array]:
        """The chain rule from the result down. A name that has no gradient is left out."""
        found: dict[str, list[Array]] = defaultdict(list)
        # A branch that was not taken may hold NaN, and 0 × NaN is NaN. So where each branch was taken
        # is carried down beside its gradient, and applied only at the names.
        pending: list[tuple[int, Array, Array | None]] = [(len(self.terms) - 1, dy, None)]
        while pending:
            place, gradient, taken = pending.pop()
            term = self.terms[place]
            if isinstance(term, str):
                found[term].append(gradient if taken is None else np.where(taken, gradient, 0))
            elif isinstance(term, Apply):
                arguments = (values[argument] for argument in term.arguments)
                results = term.function.gradients(gradient, values[place], *arguments)
                for argument, result in zip(term.arguments, results, strict=True):
                    if isinstance(result, Chosen):
                        narrower = result.condition if taken is None else taken & result.condition
                        pending.append((argument, gradient, narrower))
                    elif result is not None:
                        pending.append((argument, result, taken))
        return {name: sum(parts[1:], parts[0]) for name, parts in found.items()}
