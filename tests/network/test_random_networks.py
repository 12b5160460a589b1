"""Seeded random formulas, and random networks of them with branches."""

from random import Random

import pytest

from nettrain.engine.checking import check_backend, check_gradients, failures
from tests.cases import Case, backend_for

# Poles are kept at a distance: beside one, finite differences say nothing.
FORMS = [
    *(
        f"{name}(?)"
        for name in ["sigmoid", "relu", "tanh", "gelu", "silu", "elu", "selu", "softplus", "leaky_relu"]
    ),
    *(f"{name}(?)" for name in ["sqr", "sin", "cos", "abs", "sign", "floor"]),
    *(f"{name}(?, ?)" for name in ["sqr_diff", "logsum", "max", "min", "prelu", "xor"]),
    *(
        f"(? {symbol} ?)"
        for symbol in ["+", "-", "*", "+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
    ),
    *("(-?)", "(not ?)", "(?) ** 3", "(1 + abs(?)) ** -0.7", "exp(tanh(?))", "(? / (1.5 + sin(?)))"),
    *(
        "reciprocal(2 + cos(?))",
        "sqrt(0.1 + sqr(?))",
        "log(0.1 + abs(?))",
        "clip(?, ?, ?)",
        "where(? > 0, ?, ?)",
    ),
]


def random_formula(random, names, depth):
    if not depth or random.random() < 0.1:
        return random.choice([*names, *names, f"{random.uniform(-2, 2):.3f}"])
    first, *others = random.choice(FORMS).split("?")
    return first + "".join(random_formula(random, names, depth - 1) + piece for piece in others)


def random_entry(random, widths, source):
    """An entry that reads `source`, and its width."""
    width, size = widths[source], random.choice([1, 6, 6, 7])
    alike = [name for name in widths if widths[name] == width]
    other = random.choice(list(widths))
    formula = f"p * tanh({random_formula(random, ['x', 'p', *alike], 3)}) + x"
    return random.choice(
        [
            *[(f"expr: {{formula: '{formula}', params: {{p: 0.7}}}}, from: {source}", width)] * 4,
            *[(f"dense: {size}, from: {source}, frozen: {str(random.random() < 0.2).lower()}", size)] * 2,
            (f"concat: [{source}, {other}]", width + widths[other]),
            (f"glu: {{}}, from: {source}", width // 2) if width % 2 == 0 else (f"concat: [{source}]", width),
            (f"{random.choice(['layer_norm', 'batch_norm', 'prelu'])}: {{}}, from: {source}", width),
            (f"dropout: 0.3, from: {source}", width),
        ]
    )


def random_network(seed):
    random, widths, entries = Random(seed), {"first": 6}, ["{dense: 6, name: first}"]
    unread = {"first": None}
    for name in "abcdefgh":
        source = random.choice(list(widths)[-3:])
        entry, widths[name] = random_entry(random, widths, source)
        entries.append(f"{{{entry}, name: {name}}}")
        unread.pop(source, None)
        unread[name] = None
    head = random.choice(["softmax", "mse", "index_learner"])
    return Case(f"{', '.join(entries)}, concat: [{', '.join(unread)}], {head}", rows=32, rate=0.01)


@pytest.mark.parametrize("seed", range(100))
def test_a_random_formula_has_the_right_gradient(seed):
    formula = f"x + a + p * tanh({random_formula(Random(seed), ['x', 'a', 'p', 'input'], 4)})"
    case = Case(
        "{dense: 5, name: a}, {dense: 5, from: input},"
        f"expr: {{formula: '{formula}', params: {{p: 0.7}}}}, mse"
    )
    assert not failures(check_gradients(case.network(), case.examples())), formula


@pytest.mark.parametrize("seed", range(40))
def test_a_random_network_has_the_right_gradient(seed):
    case = random_network(seed)
    assert not failures(check_gradients(case.network(), case.examples())), case.entries


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(16))
def test_a_random_network_trains_alike_on_the_gpu(seed):
    case = random_network(seed)
    findings = check_backend(
        case.network(), case.examples(), case.full_hparams(), backend_for("cuda"), case.rate
    )
    assert not failures(findings), case.entries
