import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nettrain.backends.cpu import CpuBackend
from nettrain.layers import Expression
from tests.layers.formulas import evaluate


def at_three(formula):
    return evaluate(CpuBackend(np.float64), [formula], {"x": [3.0]})[formula]


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1 + 2 * x", 7),
        ("10 - x - 2", 5),
        ("18 / x / 2", 3),
        ("-x ** 2", -9),
        ("x ** -1", 1 / 3),
        ("(9 * x) ** (1 / 3)", 3),
        ("(9 * x) ** (-1/3)", 1 / 3),
        ("+x - -x", 6),
        ("1 < x < 4", 1),
        ("4 > x > 3", 0),
        ("(x > 1) + (x > 2)", 2),
        ("-(x > 1)", -1),
        ("x > 1 and 5", 1),
        ("x or 0 and 0", 1),
        ("not x == 4", 1),
        ("1e-1 * x + .5 + 1_0", 10.8),
        ("  x\n\t+ 1\n", 4),
        ("leaky_relu(-x, 0.5)", -1.5),
        ("2 * 4", 8),
    ],
)
def test_a_formula_reads_as_in_python(formula, value):
    assert at_three(formula)["value"] == pytest.approx([value])


def test_a_formula_of_the_greatest_length_works():
    found = at_three("+".join("x" * 1000))
    assert (found["value"], found["x"]) == ([3000], [1000])


@pytest.mark.parametrize(
    ("formula", "place", "words"),
    [
        ("1 + np.exp(x)", "np.exp", "bare name"),
        ("2 * x.real", "x.real", "not allowed"),
        ("1 + sigmod(x)", "sigmod", "Did you mean 'sigmoid'"),
        ("1 + __import__('os')", "'os'", "a number or a name"),
        ("1 + max(x)", "max", "takes 2 arguments, but is given 1"),
        ("1 + exp(x, x)", "exp", "takes 1 argument, but is given 2"),
        ("1 + clip(x, low=0, high=1)", "clip", "not allowed"),
        ("1 + exp(*x)", "*x", "not allowed"),
        ("x ^ 2", "x ^", "a ** 2"),
        ("x % 2", "x %", "not allowed"),
        ("1 + x[0]", "x[0]", "not allowed"),
        ("x if x else 1", "x if", "where(condition, a, b)"),
        ("2 ** x", "x", "exponent must be a number"),
        ("x ** (1 / 0)", "1 / 0", "exponent must be a number"),
        ("x * 1e39", "1e39", "too large"),
        ("x * 2j", "2j", "a number or a name"),
        ("x * True", "True", "a number or a name"),
        ("x # + 1", "#", "not allowed"),
        ("x * * 2", "* 2", "not a formula"),
        ("größe + x.y", "x.y", "not allowed"),
        ("x + " * 100 + "lg(x)", "lg(x)", "no function"),
        ("x; 1", ";", "not a formula"),
    ],
)
def test_a_fault_is_pointed_at(formula, place, words):
    with pytest.raises(ValueError, match="at character") as raised:
        Expression(formula)
    problem, text, pointer = str(raised.value).splitlines()
    assert words in problem
    assert text[pointer.index("^") :].startswith(place)


@pytest.mark.parametrize(
    ("formula", "params", "words"),
    [
        ("x" + " " * 2000, {}, "2,001 characters, and the limit is 2,000"),
        ("(" * 900 + "x" + ")" * 900, {}, "nested"),
        ("", {}, "not a formula"),
        ("x\0", {}, "null"),
        ("alpha * x", {"alfa": 1}, "does not use the parameter 'alfa'. Did you mean 'alpha'"),
        ("x", {"x": 1}, "x is the entry's input"),
    ],
)
def test_other_faults(formula, params, words):
    with pytest.raises(ValueError, match=words):
        Expression(formula, params)


PIECES = [*"x()+-*/<,.:[]'1 ", "**", "==", "not ", " and ", "max(", "exp(", "lambda ", "1e9"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_refused_or_runs(text):
    try:
        layer = Expression(text)
    except ValueError:
        return
    if layer.reads() == (None,):
        assert at_three(text)["value"].shape == (1,)


def combined(parts):
    forms = [
        "({} + {})",
        "({} / {})",
        "-{} * {}",
        "{} < {}",
        "(not {} or {})",
        "max({}, exp({}))",
        "({}) ** -2",
    ]
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


@given(st.recursive(st.sampled_from(["x", "0", "1e9"]), combined, max_leaves=6))
def test_any_formula_runs(text):
    """Few random texts are formulas."""
    assert at_three(text)["value"].shape == (1,)
