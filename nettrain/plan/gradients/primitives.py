"""The gradient of each elementwise primitive. A rule is `(dy, y, *arguments)`, and gives one for each."""

import math
from dataclasses import dataclass

import numpy as np

from nettrain.plan.expressions import Array, Rule


@dataclass(frozen=True)
class Chosen:
    """The gradient of an argument that is passed on where `condition` holds, and unused elsewhere."""

    condition: Array


@dataclass(frozen=True)
class Summed:
    """The gradient of an argument that was broadcast, which the rule has already summed to its shape."""

    value: Array


def either(first: Array) -> tuple[Chosen, Chosen]:
    return Chosen(first), Chosen(~first)


# The others are predicates and steps, which have no gradient.
RULES: dict[str, Rule] = {
    "add": lambda dy, y, a, b: (dy, dy),
    "subtract": lambda dy, y, a, b: (dy, -dy),
    "multiply": lambda dy, y, a, b: (dy * b, dy * a),
    "divide": lambda dy, y, a, b: (dy / b, -dy / b * y),
    "negative": lambda dy, y, x: (-dy,),
    "power": lambda dy, y, x, n: (dy * n * np.power(x, n - 1), dy * y * np.log(x)),
    "maximum": lambda dy, y, a, b: either(~(a < b)),
    "minimum": lambda dy, y, a, b: either(~(a > b)),
    "where": lambda dy, y, condition, a, b: (None, *either(condition)),
    "absolute": lambda dy, y, x: (dy * np.sign(x),),
    "sqrt": lambda dy, y, x: (0.5 * dy / y,),
    "exp": lambda dy, y, x: (dy * y,),
    "expm1": lambda dy, y, x: (dy * (y + 1),),
    "log": lambda dy, y, x: (dy / x,),
    "log1p": lambda dy, y, x: (dy / (1 + x),),
    "sin": lambda dy, y, x: (dy * np.cos(x),),
    "cos": lambda dy, y, x: (-dy * np.sin(x),),
    "tanh": lambda dy, y, x: (dy * (1 - y * y),),
    "erf": lambda dy, y, x: (dy * np.exp(-x * x) * (2 / math.sqrt(math.pi)),),
}
