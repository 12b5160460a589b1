"""Each spelling in the manual's tables of CNTK operations does what its name says."""

import functools
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from tests.layers.formulas import evaluate

PAGE = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
ROWS = [re.findall("`(.+?)`", line) for line in PAGE.splitlines() if re.match(r"\| `[A-Z]", line)]
a, b, c = np.array(list(itertools.product([-2.5, -1, 0, 0.5, 3], repeat=3))).T
run = functools.partial(evaluate, CpuBackend(np.float64))

with np.errstate(all="ignore"):
    MEANINGS = {
        "ConstOne": 1,
        "Copy": a,
        "Negate": -a,
        "Not": a == 0,
        "Abs": abs(a),
        "Floor": a // 1,
        "Sigmoid": 1 / (1 + np.exp(-a)),
        "Tanh": np.tanh(a),
        "Sqr": a**2,
        "Sqrt": np.nan_to_num(a**0.5),
        "Exp": np.exp(a),
        "Log": np.where(a > 0, np.log(a), -85.1),
        "Sin": np.sin(a),
        "Cosine": np.cos(a),
        "Reciprocal": np.nan_to_num(1 / a, posinf=0),
        "LinearRectifier": a * (a > 0),
        "Sum": a + b,
        "Difference": a - b,
        "ElementwiseProduct": a * b,
        "ElementwiseQuotient": a / np.where(b, b, -1e-30),
        "LogSum": np.logaddexp(a, b),
        "Max": np.maximum(a, b),
        "Min": np.minimum(a, b),
        "SqrOfDifference": (a - b) ** 2,
        "Equal": a == b,
        "NotEqual": a != b,
        "Greater": a > b,
        "Less": a < b,
        "GreaterEqual": a >= b,
        "LessEqual": a <= b,
        "And": np.logical_and(a, b),
        "Or": np.logical_or(a, b),
        "Xor": np.logical_xor(a, b),
        "Cond": np.where(a, b, c),
        "Clip": np.clip(c, a, b),
        "CopyIf": b * (a != 0),
        "CopyIfNot": b * (a == 0),
        "MaskNegative": a * (b >= 0),
        "CopyIfEqual": c * (a == b),
    }


def test_all_fifty_are_listed():
    assert len({row[0] for row in ROWS}) == 50


@pytest.mark.parametrize(("name", "spelling"), [row for row in ROWS if len(row) == 2])
def test_a_value(name, spelling):
    found = run([spelling], {"x": a, "a": a, "b": b, "c": c})[spelling]["value"]
    np.testing.assert_allclose(found, 1.0 * MEANINGS[name], rtol=1e-12)


@pytest.mark.parametrize(("name", "spelling", "function"), [row for row in ROWS if len(row) == 3])
def test_a_gradient(name, spelling, function):
    x = abs(a) + 0.1 if function in ("log(x)", "sqrt(x)") else a
    derived = run([function], {"x": x, "b": b}, dy=c)[function]
    spelt = run([spelling], {"x": x, "b": b, "g": c, "y": derived["value"]})[spelling]["value"]
    np.testing.assert_allclose(spelt, derived["x"], rtol=1e-12)
