import math

import numpy as np
import pytest

from nettrain.engine import Engine, Scorer, Trainer
from nettrain.optimizers import SGD
from tests.cases import Case, backend_for, batches

FORMS = {"index_learner": (True, 0.2, 0.5), "index_learner: {normalize: false}": (False, 1, 0.01)}
TOP_K = (1, 3, 12)


def case_of(head):
    hparams = {"optimizer": SGD(), "top_k": TOP_K}
    return Case(f"dense: {{size: 7, bias: false}}, {head}", rows=43, batch_size=16, rate=0.1, hparams=hparams)


def fresh_trainer(case, backend):
    engine = Engine(case.network(), backend)
    engine.load(engine.network.initial_weights(0))
    return Trainer(engine, case.examples(), case.full_hparams())


def run_epoch(trainer, epoch, rate):
    trainer.run(epoch, 0, [rate] * trainer.steps_per_epoch)
    return trainer.finish_epoch()


def lengths(rows):
    return np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def plain_step(x, weight, table, rows, form, learning_rate):
    """The manual's account, in float64. Gives the summed NLL and each row's place in the ranking."""
    normalize, temperature, rate = form
    features, vectors, right = x[rows] @ weight, table[rows], np.eye(len(rows))
    queries = features / lengths(features) if normalize else features
    scores = queries @ vectors.T / temperature
    probabilities = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    dscores = (probabilities - right) / temperature
    dfeatures = dscores @ vectors / len(rows)
    if normalize:
        dfeatures = (dfeatures - queries * (dfeatures * queries).sum(axis=1, keepdims=True)) / lengths(
            features
        )
    weight -= learning_rate * x[rows].T @ dfeatures
    moved = vectors - rate * temperature * dscores.T @ queries
    table[rows] = moved / lengths(moved) if normalize else moved
    places = (np.argsort(-scores, axis=1, kind="stable") == np.arange(len(rows))[:, None]).argmax(axis=1)
    return -np.log(probabilities.diagonal()).sum(), places


def assert_score(score, steps):
    losses, places = zip(*steps, strict=True)
    assert score["nll"] == pytest.approx(sum(losses) / score["rows"], rel=1e-5)
    assert score["mistakes"] == {str(k): (np.concatenate(places) >= k).sum() for k in TOP_K}


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("head", FORMS)
def test_the_first_epoch_is_known_exactly(head, precision, device):
    trainer = fresh_trainer(case_of(head), backend_for(device, precision))
    before, score = trainer.engine.weights(), run_epoch(trainer, 0, 0.1)
    assert score["nll"] == pytest.approx((32 * math.log(16) + 11 * math.log(11)) / 43, rel=1e-6)
    assert score["mistakes"] == {"1": 15 + 15 + 10, "3": 13 + 13 + 8, "12": 4 + 4 + 0}
    after = trainer.engine.weights()
    assert np.array_equal(after["0.weight"], before["0.weight"])
    assert after["1.table"].any(axis=1).all()


@pytest.mark.parametrize("head", FORMS)
def test_three_epochs_match_a_plain_statement(head, device):
    case = case_of(head)
    trainer = fresh_trainer(case, backend_for(device))
    x, (weight, table) = trainer.examples["numbers"], map(np.float64, trainer.engine.weights().values())
    order = batches(trainer.hparams, case.rows, 9)
    for epoch in range(3):
        steps = [
            plain_step(x, weight, table, rows, FORMS[head], case.rate) for rows in order[3 * epoch :][:3]
        ]
        assert_score(run_epoch(trainer, epoch, case.rate), steps)
    for found, right in zip(trainer.engine.weights().values(), (weight, table), strict=True):
        assert np.linalg.norm(found - right) < 1e-5 * np.linalg.norm(right)

    in_file_order = np.split(np.arange(case.rows), [16, 32])
    steps = [plain_step(x, weight, table.copy(), rows, FORMS[head], 0) for rows in in_file_order]
    assert_score(Scorer(trainer.engine, trainer.examples, TOP_K, batch_size=16).score(), steps)


def test_zero_features_leave_the_table_at_zero(device):
    case = case_of("index_learner")
    engine = fresh_trainer(case, backend_for(device)).engine
    blank = case.examples().with_fields(numbers=np.zeros((43, 5), np.float32))
    trainer = Trainer(engine, blank, case.full_hparams())
    run_epoch(trainer, 0, 0.1)
    assert trainer.finite() and not engine.weights()["1.table"].any()


@pytest.mark.parametrize(("head", "moved"), [("index_learner", 16), ("{index_learner: {}, frozen: true}", 0)])
def test_a_step_moves_only_its_own_vectors(head, moved):
    trainer = case_of(head).trainer(backend_for("cpu"))
    before = trainer.engine.weights()["1.table"]
    trainer.run(0, 0, [0.0])  # The table has a rate of its own.
    changed = (trainer.engine.weights()["1.table"] != before).any(axis=1).nonzero()[0]
    assert set(changed) == set(batches(trainer.hparams, 43, 1)[0][:moved])
