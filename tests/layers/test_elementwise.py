"""Every operation's value and gradient against its definition, at every mixture of awkward numbers."""

import functools
import itertools
import math

import numpy as np
import pytest
from numpy import exp, inf, nan, where

from nettrain.backends.cpu import CpuBackend
from nettrain.layers import Expression
from nettrain.layers.elementwise import FUNCTIONS, OPERATORS
from tests.cases import backend_for
from tests.cuda.emulation import emulated_backend
from tests.layers.formulas import evaluate

# All are normal numbers, and so are their reciprocals: a GPU flushes subnormal ones to zero.
SIZES = np.float32([2e-38, 1e-35, 1e-20, 1e-3, 1, 2.5, 30, 200, 1e37, inf])
POINTS = np.float64([0, nan, *SIZES, *-SIZES])
x, b, c = np.array(list(itertools.product(POINTS, repeat=3))).T
ALPHA, SCALE = 1.6732632423543772, 1.0507009873554805


def logistic(z):
    return 1 / (1 + exp(-z))


with np.errstate(all="ignore"):
    cdf, density = np.vectorize(math.erfc)(-x / 2**0.5) / 2, exp(-x * x / 2) / (2 * np.pi) ** 0.5
    clamped = abs(b) < 1e-30
    divisor = where(clamped, where(b > 0, 1e-30, -1e-30), b)
    share = where(x == b, 0.5, logistic(x - b))
    floored = np.maximum(x, b)

    # The value, then the gradient for each of x, b and c that the formula reads.
    DEFINITIONS = {
        "x + b": (x + b, 1, 1),
        "x - b": (x - b, 1, -1),
        "x * b": (x * b, b, x),
        "x / b": (x / divisor, 1 / divisor, where(clamped, 0, -x / divisor**2)),
        "-x": (-x, -1),
        "x ** 0": (1, 0),
        "x ** 1": (x, 1),
        "x ** 3": (x**3, 3 * x**2),
        "x ** 5": (x**5, 5 * x**4),
        "x ** -1": (1 / x, -(x**-2)),
        "x ** 1.5": (x**1.5, 1.5 * np.sqrt(x)),
        "sqr(x)": (x * x, 2 * x),
        "sqr_diff(x, b)": ((x - b) ** 2, 2 * (x - b), 2 * (b - x)),
        "exp(x)": (exp(x), exp(x)),
        "sin(x)": (np.sin(x), np.cos(x)),
        "cos(x)": (np.cos(x), -np.sin(x)),
        "tanh(x)": (np.tanh(x), np.cosh(x) ** -2),
        "sigmoid(x)": (logistic(x), logistic(x) * logistic(-x)),
        "relu(x)": (where(x < 0, 0, x), x > 0),
        "gelu(x)": (x * cdf, cdf + x * density),
        "silu(x)": (x * logistic(x), logistic(x) + x * logistic(x) * logistic(-x)),
        "elu(x)": (where(x > 0, x, np.expm1(x)), where(x > 0, 1, exp(x))),
        "selu(x)": (SCALE * where(x > 0, x, ALPHA * np.expm1(x)), SCALE * where(x > 0, 1, ALPHA * exp(x))),
        "softplus(x)": (np.logaddexp(0, x), logistic(x)),
        "leaky_relu(x)": (where(x > 0, x, 0.01 * x), where(x > 0, 1, 0.01)),
        "prelu(x, b)": (where(x > 0, x, b * x), where(x > 0, 1, b), where(x > 0, 0, x)),
        "abs(x)": (abs(x), np.sign(x)),
        "sign(x)": (np.sign(x), 0),
        "floor(x)": (np.floor(x), 0),
        "reciprocal(x)": (where(x == 0, 0, 1 / x), where(x == 0, 0, -(x**-2))),
        "sqrt(x)": (where(x < 0, 0, np.sqrt(x)), where(x <= 0, 0, 0.5 / np.sqrt(x))),
        "log(x)": (where(x < 1e-37, -85.1, np.log(x)), where(x < 1e-37, 0, 1 / x)),
        "logsum(x, b)": (np.logaddexp(x, b), share, 1 - share),
        "max(x, b)": (floored, ~(b > x), b > x),
        "min(x, b)": (np.minimum(x, b), ~(b < x), b < x),
        "clip(x, b, c)": (np.clip(x, b, c), ~(b > x) & ~(c < floored), (b > x) & ~(c < b), c < floored),
        "where(x, b, c)": (where(x != 0, b, c), 0, x != 0, x == 0),
        "x == b": (x == b, 0, 0),
        "x != b": (x != b, 0, 0),
        "x < b": (x < b, 0, 0),
        "x <= b": (x <= b, 0, 0),
        "x > b": (x > b, 0, 0),
        "x >= b": (x >= b, 0, 0),
        "x and b": ((x != 0) & (b != 0), 0, 0),
        "x or b": ((x != 0) | (b != 0), 0, 0),
        "xor(x, b)": ((x != 0) ^ (b != 0), 0, 0),
        "not x": (x == 0, 0),
        # The branch not taken is NaN or infinite, in value and in gradient.
        "where(x > 0, x ** 0.5, 0)": (where(x > 0, np.sqrt(x), 0), where(x > 0, 0.5 / np.sqrt(x), 0)),
        "where(x < 3, where(x > 0, exp(x), 1), 2)": (
            where(x < 3, where(x > 0, exp(x), 1), 2),
            where((x < 3) & (x > 0), exp(x), 0),
        ),
        "min(exp(x), 5)": (np.minimum(exp(x), 5), where(exp(x) > 5, 0, exp(x))),
    }

# These subtract from 1 somewhere, so near 0 they are right only to the last digits of 1.
SATURATING = ("tanh", "sigmoid", "gelu", "silu", "elu", "selu", "logsum", "sin", "cos")


@functools.cache
def computed(device):
    special = {"float64": lambda: CpuBackend(np.float64), "emulated": emulated_backend}
    backend = special[device]() if device in special else backend_for(device)
    return evaluate(backend, DEFINITIONS, {"x": x, "b": b, "c": c})


def check(formula, device, rtol, atol):
    for (name, found), right in zip(computed(device)[formula].items(), DEFINITIONS[formula], strict=True):
        with np.errstate(over="ignore"):
            right = np.broadcast_to(right, x.shape).astype(found.dtype)
        close = np.isclose(found, right, rtol, atol if formula.startswith(SATURATING) else 1.2e-38, True)
        at = close.argmin()
        assert close.all(), f"{name} is {found[at]}, not {right[at]}, at x={x[at]}, b={b[at]}, c={c[at]}"


@pytest.mark.parametrize("formula", DEFINITIONS)
def test_an_operation_matches_its_definition(formula, device):
    check(formula, device, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("formula", DEFINITIONS)
def test_an_operation_matches_its_definition_in_float64(formula):
    check(formula, "float64", rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("formula", DEFINITIONS)
def test_an_operations_generated_code_matches_its_definition(formula):
    check(formula, "emulated", rtol=1e-5, atol=1e-6)


def test_every_operation_has_a_definition():
    terms = [term for formula in DEFINITIONS for term in Expression(formula).parsed().terms]
    used = [term.function for term in terms if hasattr(term, "function")]
    assert not [name for name, function in (FUNCTIONS | OPERATORS).items() if function not in used]


def test_logsum_keeps_a_small_term_and_never_overflows():
    found = evaluate(CpuBackend(), ["logsum(x, b)"], {"x": [0, 3.4e38], "b": [-20, 3.4e38]})
    np.testing.assert_allclose(found["logsum(x, b)"]["value"], [exp(-20), 3.4e38], rtol=1e-6)
