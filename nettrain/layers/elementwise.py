"""The one table of elementwise functions and their gradients, for every back end and exporter.

They are plain NumPy code, traced into the plan. So they choose with `np.where`, never with `if`.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nettrain.plan import Array, erf, with_gradient
from nettrain.plan.expressions import Rule

SMALLEST_DIVISOR = 1e-30
SMALLEST_LOGGED, LOG_OF_TOO_SMALL = 1e-37, -85.1
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
DEFAULT_SLOPE = 0.01


@dataclass(frozen=True)
class Function:
    """An elementwise function.

    Without `gradients`, those of the primitives in `value` serve. A rule of its own can be more exact, or
    work from the output y, so that the input need not be kept.
    """

    value: Callable[..., Array]
    gradients: Rule | None = None
    arity: int = 1
    defaults: tuple[float, ...] = ()  # of the last arguments

    def __call__(self, *arguments: Array) -> Array:
        value = self.value(*arguments)
        return with_gradient(value, arguments, self.gradients) if self.gradients else value


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # At most 1, so no input can overflow.
    return np.where(x >= 0, 1, small) / (1 + small)


sigmoid = Function(_sigmoid, lambda dy, y, x: (dy * y * (1 - y),))


def _normal_cdf(x: Array) -> Array:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def _gelu_slope(x: Array) -> Array:
    return _normal_cdf(x) + x * np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def _silu_slope(x: Array) -> Array:
    gate = sigmoid(x)
    return gate * (1 + x * (1 - gate))


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _leaky(x: Array, slope: Array) -> Array:
    return np.where(x > 0, x, x * slope)


def _divisor(b: Array) -> Array:
    return np.where(np.abs(b) < SMALLEST_DIVISOR, np.where(b > 0, SMALLEST_DIVISOR, -SMALLEST_DIVISOR), b)


def _divide_gradients(dy: Array, y: Array, a: Array, b: Array) -> tuple[Array, Array]:
    da = dy / _divisor(b)
    return da, np.where(np.abs(b) < SMALLEST_DIVISOR, 0, -da * y)


def _power(x: Array, exponent: float) -> Array:
    if exponent in (1, 2, 3, 4):  # Far cheaper than the general case.
        return math.prod([x] * (int(exponent) - 1), start=x)
    return np.sqrt(x) if exponent == 0.5 else np.power(x, exponent)  # Libraries differ on (−∞) ** 0.5.


def _power_gradients(dy: Array, y: Array, x: Array, exponent: Array) -> tuple[Array | None, None]:
    return (dy * exponent.value * _power(x, exponent.value - 1) if exponent.value else None), None


def _gap(a: Array, b: Array) -> Array:
    return np.where(np.equal(a, b), 0, a - b)  # Two equal infinities would give NaN.


def _true(x: Array) -> Array:
    return np.not_equal(x, 0)


def _test(predicate: Callable[..., Array], arity: int = 2) -> Function:
    return Function(lambda *arguments: 1.0 * predicate(*arguments), arity=arity)


FUNCTIONS: dict[str, Function] = {
    "sigmoid": sigmoid,
    "relu": Function(lambda x: np.maximum(x, 0), lambda dy, y, x: (np.where(y > 0, dy, 0),)),
    "tanh": Function(np.tanh),
    "gelu": Function(lambda x: x * _normal_cdf(x), lambda dy, y, x: (dy * _gelu_slope(x),)),
    "silu": Function(lambda x: x * sigmoid(x), lambda dy, y, x: (dy * _silu_slope(x),)),
    "elu": Function(_elu, lambda dy, y, x: (np.where(y > 0, dy, dy * (y + 1)),)),
    "selu": Function(
        lambda x: SELU_SCALE * _elu(x, SELU_ALPHA),
        lambda dy, y, x: (dy * np.where(y > 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA),),
    ),
    "softplus": Function(
        lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), lambda dy, y, x: (-dy * np.expm1(-y),)
    ),
    "leaky_relu": Function(_leaky, arity=2, defaults=(DEFAULT_SLOPE,)),
    "prelu": Function(_leaky, arity=2),
    "sqr": Function(lambda x: x * x),
    "exp": Function(np.exp),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "abs": Function(np.abs),
    "sign": Function(np.sign),
    "floor": Function(np.floor),
    "reciprocal": Function(lambda x: np.where(_true(x), 1 / x, 0), lambda dy, y, x: (-dy * y * y,)),
    "sqrt": Function(
        lambda x: np.sqrt(np.maximum(x, 0)), lambda dy, y, x: (np.where(y <= 0, 0, 0.5 * dy / y),)
    ),
    "log": Function(lambda x: np.where(x < SMALLEST_LOGGED, LOG_OF_TOO_SMALL, np.log(x))),
    "sqr_diff": Function(lambda a, b: _power(a - b, 2), arity=2),
    "logsum": Function(
        lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-np.abs(_gap(a, b)))),
        lambda dy, y, a, b: (dy * sigmoid(_gap(a, b)), dy * sigmoid(_gap(b, a))),
        arity=2,
    ),
    "max": Function(np.maximum, arity=2),
    "min": Function(np.minimum, arity=2),
    "clip": Function(lambda x, low, high: np.minimum(np.maximum(x, low), high), arity=3),
    "where": Function(lambda c, a, b: np.where(_true(c), a, b), arity=3),
    "xor": _test(lambda a, b: np.logical_xor(_true(a), _true(b))),
}

OPERATORS: dict[str, Function] = {
    "+": Function(operator.add, arity=2),
    "-": Function(operator.sub, arity=2),
    "*": Function(operator.mul, arity=2),
    "/": Function(lambda a, b: a / _divisor(b), _divide_gradients, arity=2),
    "**": Function(lambda x, exponent: _power(x, exponent.value), _power_gradients, arity=2),
    "negate": Function(operator.neg),
    "==": _test(np.equal),
    "!=": _test(np.not_equal),
    "<": _test(np.less),
    "<=": _test(np.less_equal),
    ">": _test(np.greater),
    ">=": _test(np.greater_equal),
    "and": _test(lambda a, b: _true(a) & _true(b)),
    "or": _test(lambda a, b: _true(a) | _true(b)),
    "not": _test(lambda x: ~_true(x), arity=1),
}
