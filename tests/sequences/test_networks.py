import numpy as np
import pytest

from nettrain.data.inputs.text import token_rows
from nettrain.engine import Engine, Predictor, Scorer
from nettrain.engine.checking import random_weights
from nettrain.errors import ConfigError
from nettrain.network import Network
from nettrain.spec import INPUT
from tests.cases import CASES, Case, backend_for, entries_of, signature_of


def engine_of(case, device):
    engine = Engine(case.network(), backend_for(device))
    engine.load(random_weights(engine.network, seed=0))
    return engine


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.ragged])
def test_a_rows_prediction_and_score_depend_on_neither_padding_nor_its_batch(name, device):
    engine, examples = engine_of(CASES[name], device), CASES[name].examples().take(slice(4))
    predictor = Predictor(engine)
    alone = [predictor.outputs(examples.take(slice(row, row + 1))) for row in range(4)]
    np.testing.assert_allclose(
        predictor.outputs(examples.padded_to({INPUT: 40})), np.concatenate(alone), atol=1e-5
    )
    loss = engine.network.head.loss_name(engine.network.signature.target)
    whole, by_row = (Scorer(engine, examples, (1,), size).score()[loss] for size in (4, 1))
    assert whole == pytest.approx(by_row, rel=1e-5)


def test_a_pole_at_zero_does_not_reach_the_weights_from_the_padding():
    case = Case("expr: {formula: a * x ** -1, params: {a: 1}}, tanh, mse", (4, 2), rows=8, ragged=True)
    assert all(np.isfinite(values).all() for values in case.train(backend_for("cpu"), steps=2)[1].values())


def test_a_causal_network_answers_each_step_without_the_later_ones():
    case = CASES["language model"]
    predictor, row = Predictor(engine_of(case, "cpu")), case.examples().take(slice(1))
    tokens = np.resize(row["tokens"].values, 6)
    whole, start = (predictor.outputs(token_rows(tokens[:length], np.array([length]))) for length in (6, 3))
    np.testing.assert_allclose(whole[:3], start, atol=1e-6)


TEXT = signature_of((9, 1), classes=("a", "b"), stepwise=True, tokens=2, next_token=True)
SERIES = signature_of((9, 3), classes=("a", "b"), ragged=True)


@pytest.mark.parametrize(
    "entry",
    [
        "conv: 4",
        "attention: 2",
        "lstm: {size: 2, bidirectional: true}",
        "context: [1, 1]",
        "batch_norm",
        "max_pool: 2",
    ],
)
def test_a_next_token_network_that_can_see_ahead_is_refused(entry):
    with pytest.raises(ConfigError, match=r"see later ones.*causal"):
        Network(entries_of(f"embedding: 4, {entry}, softmax"), TEXT)


@pytest.mark.parametrize(
    ("entries", "signature", "message"),
    [
        ("dense: 4, softmax", TEXT, "needs numbers, but the data gives tokens"),
        ("embedding: 4, global_pool, softmax", TEXT, "has a label for each step"),
        ("embedding: 4, conv: {filters: 2, stride: 2, padding: causal}, softmax", TEXT, "changes the number"),
        ("embedding: 4, global_pool, softmax", SERIES, "embedding needs tokens"),
        ("flatten, softmax", SERIES, "flatten needs sequences of one length"),
        ("index_learner", SERIES, "Put global_pool or flatten before it"),
        ("attention: 2, global_pool, softmax", SERIES, "a multiple of 4"),
        ("glu: {axis: 0}, global_pool, softmax", SERIES, "along a sequence's channels"),
        ("max_pool: 10, global_pool, softmax", SERIES, "at least 10 steps"),
        (
            "{conv: {filters: 3, stride: 5}, name: a}, {max_pool: 4, from: input},"
            " expr: x + a, global_pool, softmax",
            SERIES,
            "joins sequences whose lengths can differ",
        ),
        ("lstm: 3, softmax", signature_of((5,), classes=("a", "b")), "lstm needs a sequence"),
        (
            "conv: {filters: 3, dilation: 2}, softmax",
            signature_of((5, 5, 1), classes=("a", "b")),
            "a sequence for",
        ),
    ],
)
def test_a_network_that_does_not_suit_its_steps_is_refused(entries, signature, message):
    with pytest.raises(ConfigError, match=message):
        Network(entries_of(entries), signature)
