import logging
from dataclasses import replace

import numpy as np
import pytest

from nettrain.errors import ConfigError
from nettrain.network import Network
from nettrain.spec import Embedding, TargetNumbers
from tests.cases import CASES, entries_of, signature_of

KEYS = {"shape": (4,), "classes": ("a", "b", "1.0"), "numbers": TargetNumbers(("y",), (0,), (1,)), "rows": 10}


def network_of(text, **signature):
    """Top-level entries stand on lines 1, 2, 3, …"""
    entries = [replace(entry, place=f"net:{line}") for line, entry in enumerate(entries_of(text), start=1)]
    return Network(entries, signature_of(**KEYS | signature))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dense: 255, glu, softmax", "net:2: glu needs an even input width, but .* net:1 gives 255.\n.*256"),
        ("glu: {axis: 1}, softmax", "net:1: glu needs an input with an axis 1, but the data gives 4"),
        ("dense: 3, relu", "net:2: the last entry must be a head"),
        ("softmax, relu, softmax", "net:1: softmax is one of several heads"),
        ("repeat: {times: 1, layers: [softmax]}", "softmax is a head"),
        ("repeat: {times: 2, layers: []}, softmax", "net:1: repeat has no layers"),
        ("dense: 3, {relu: {}, from: input}, softmax", "net:1: nothing reads this dense"),
        ("dense: 3, expr: 2 * input, softmax", "net:1: nothing reads this dense"),
        ("{relu: {}, name: skip}, {tanh: {}, from: skp}, softmax", "net:2: .*'skp'.*Did you mean 'skip'"),
        ("{relu: {}, from: late}, {tanh: {}, name: late}, softmax", "net:1: .*no earlier entry"),
        ("{relu: {}, name: me, from: me}, softmax", "net:1: .*no earlier entry"),
        ("{relu: {}, name: a}, {tanh: {}, name: a}, softmax", "net:2: the name 'a' is already taken"),
        ("{relu: {}, name: input}, softmax", "net:1: the name 'input' is already taken"),
        ("repeat: {times: 2, layers: [{relu: {}, name: a}]}, concat: [a], softmax", "net:2: .*no earlier"),
        ("{relu: {}, name: a}, {concat: [a], from: a}, softmax", "net:2: from has no effect"),
        ("dense: 3, expr: x + input, softmax", "net:2: expr needs inputs of one shape.* gives 3 .* gives 4"),
        ("{relu: {}, name: skip}, expr: x + skp, softmax", "net:2: at character 5 .*Did you mean 'skip'"),
        ("expr: exp(x) * exp, softmax", r"net:1: at character 10 .*Call it: exp\(x\)"),
        ("{relu: {}, name: x}, expr: x, softmax", "net:2: x in this formula could also mean the entry"),
        ("{relu: {}, name: a}, expr: {formula: a * x, params: {a: 1}}, softmax", "net:2: a in this formula"),
        ("relu, repeat: {times: 9999, layers: [relu]}, softmax", "net:2: .*10,001 layers.*limit is 10,000"),
        ("repeat: {times: 1000000, layers: [repeat: {times: 1000000, layers: [relu]}]}, mse", "limit is"),
        ("repeat: {times: 4000, layers: [{relu: {}, name: a}, concat: [a, a]]}, mse", "no memory holds"),
        ("softmax: {class_weights: {aa: 2}}", "net:1: class_weights names 'aa'.*Did you mean 'a'"),
        ("softmax: {class_weights: {a: 0, b: 0, '1': 0}}", "net:1: .*nothing would be learnt"),
        ("softmax: {class_weights: {'1': 2, '1.0': 3}}", "net:1: .*'1.0' twice"),
        ("index_learner: {normalize: false, temperature: 1}", "temperature has no meaning"),
        ("dropout: 1, softmax", "rate|dropout"),
    ],
)
def test_a_fault_names_its_entry(text, message):
    with pytest.raises(ConfigError, match=message):
        network_of(text)


def test_class_weights_tell_apart_classes_that_are_equal_as_numbers():
    network_of("softmax: {class_weights: {'01': 0, '1': 2}}", classes=("01", "1", "x"))
    with pytest.raises(ConfigError, match="nothing would be learnt"):
        network_of("softmax: {class_weights: {'01': 0, '1': 0, x: 0}}", classes=("01", "1", "x"))


def test_each_round_of_a_repeat_has_its_own_names_and_weights():
    network = network_of(
        "{relu: {}, name: outer},"
        "{repeat: {times: 2, layers: [{dense: 4, name: a}, expr: a + outer]}, name: all},"
        "concat: [all, input], softmax"
    )
    assert {node.path: node.inputs for node in network.nodes} == {
        "0": ("input",),
        "1.0.0": ("0",),
        "1.0.1": ("1.0.0", "0"),
        "1.1.0": ("1.0.1",),
        "1.1.1": ("1.1.0", "0"),
        "2": ("1.1.1", "input"),
        "3": ("2",),
    }
    weights = network.initial_weights(0)
    assert not np.array_equal(weights["1.0.0.weight"], weights["1.1.0.weight"])


def test_parameters_are_in_the_order_of_the_raw_file():
    network = network_of("dense: 5, batch_norm, dense: {size: 2, bias: false}, index_learner")
    assert [(parameter.name, parameter.shape) for parameter in network.parameters] == [
        ("0.weight", (4, 5)),
        ("0.bias", (5,)),
        *((f"1.{name}", (5,)) for name in ("scale", "shift", "running_mean", "running_variance")),
        ("2.weight", (5, 2)),
        ("3.table", (10, 2)),
    ]


def test_starting_weights():
    network = network_of("dense: 300, prelu, batch_norm, index_learner", shape=(100,))
    weights, bound = network.initial_weights(0), (6 / 400) ** 0.5
    matrix = weights.pop("0.weight")
    np.testing.assert_allclose([-matrix.min(), matrix.max(), 3**0.5 * matrix.std()], bound, rtol=0.01)
    assert [np.unique(values).tolist() for values in weights.values()] == [
        [0],
        [0.25],
        [1],
        [0],
        [0],
        [1],
        [0],
    ]
    assert np.array_equal(matrix, network.initial_weights(0)["0.weight"])
    assert not np.array_equal(matrix, network.initial_weights(1)["0.weight"])


@pytest.mark.parametrize(
    ("text", "frozen"),
    [
        ("dense: 3, {softmax: {}, frozen: true}", False),
        ("{dense: 3, frozen: true}, softmax", True),
        ("dropout: 0.1, {dense: 3, frozen: true}, softmax", True),
        ("{repeat: {times: 2, layers: [dense: 3]}, frozen: true}, softmax", True),
        ("{dense: 3, frozen: true, name: a}, concat: [a, input], softmax", False),
    ],
)
def test_embeddings_are_frozen_with_the_entries_that_see_them(text, frozen):
    network = network_of(text, embeddings=(Embedding("town", 9, 2),))
    assert [parameter.frozen for parameter in network.tables] == [frozen]


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        ("dense: 3, softmax", ["net:1: softmax has its own dense layer"]),
        (
            "{dense: 4, frozen: true}, {softmax: {}, frozen: true}",
            ["net:2: every weight is frozen"],
        ),
        ("dense: 3, relu, softmax", []),
        ("dense: 3, mse", []),
    ],
)
def test_habits_get_a_warning(text, warnings, monkeypatch):
    given = []
    monkeypatch.setattr(logging.getLogger("nettrain"), "handle", lambda record: given.append(record.msg))
    network_of(text).warn_of_habits()
    assert len(given) == len(warnings) and all(map(str.startswith, given, warnings))


def test_rate_factors_multiply_through_a_repeat():
    network = CASES["average and rates"].network()
    factors = {p.name: p.weight.rate_factor for p in network.parameters if p.name.endswith("weight")}
    assert factors == {"0.weight": 3, "2.0.0.weight": 0.4, "3.weight": 1}
