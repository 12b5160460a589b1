import math
from dataclasses import replace

import numpy as np
import pytest

from nettrain.engine import Engine, Predictor, Scorer
from nettrain.errors import InputError, RunError
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.network import Network
from nettrain.spec import TargetNumbers
from tests.cases import CASES, Case, backend_for


def passing_through(head, width, device, targets=None):
    """An engine whose head's outputs are its inputs."""
    network = Case(head, (width,), classes=width, targets=width).network()
    signature = replace(
        network.signature, target=replace(network.target, numbers=targets or network.target.numbers)
    )
    engine = Engine(Network(network.entries, signature), backend_for(device))
    engine.load({"0.weight": np.eye(width, dtype=np.float32), "0.bias": np.zeros(width, np.float32)})
    return engine


def score(logits, labels, device, top_k=(1,), head="softmax"):
    examples = Examples({"numbers": np.float32(logits), "labels": np.int32(labels)})
    return Scorer(passing_through(head, len(logits[0]), device), examples, top_k).score()


def test_ties_go_to_the_lower_class(device):
    found = score([[7] * 4] * 4, [0, 1, 2, 3], device, top_k=(1, 2, 4, 9))
    assert found["mistakes"] == {"1": 3, "2": 2, "4": 0, "9": 0}
    assert found["nll"] == pytest.approx(math.log(4))


@pytest.mark.parametrize("classes", [3, 33, 1000])
def test_scores_match_a_stable_sort(classes, device):
    generator, top_k = np.random.default_rng(0), (1, 2, classes // 2 + 2)
    logits, labels = generator.integers(-2, 3, (50, classes)), generator.integers(0, classes, 50)
    places = (np.argsort(-logits, kind="stable") == labels[:, None]).argmax(axis=1)
    found = score(logits, labels, device, top_k)
    assert found["mistakes"] == {str(k): (places >= k).sum() for k in top_k}
    assert found["nll"] == pytest.approx(
        np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[range(50), labels])
    )


def test_an_unknown_label_is_a_mistake_outside_the_nll(device):
    found = score([[7] * 4] * 4, [0, UNKNOWN_LABEL, 0, UNKNOWN_LABEL], device, top_k=(1, 2, 4, 9))
    assert (found["rows"], found["mistakes"]) == (4, {"1": 2, "2": 2, "4": 2, "9": 2})
    assert found["nll"] == pytest.approx(math.log(4))


def test_huge_logits_do_not_overflow(device):
    assert score([[1e30, -1e30], [-500, 500]], [0, 0], device)["nll"] == pytest.approx(500)


def test_auc_counts_ties_half_and_tells_apart_probabilities_that_round_to_one(device):
    margins, labels = [40, 50, 50, 60, 70], [0, 1, 0, 1, UNKNOWN_LABEL]
    assert score([[0, margin] for margin in margins], labels, device)["auc"] == 3.5 / 4


def test_auc_needs_just_two_classes_and_rows_of_both():
    assert "auc" not in score([[0, 1], [1, 0]], [1, 1], "cpu")
    assert "auc" not in score([[0, 1, 0], [1, 0, 0]], [0, 1], "cpu")


def test_training_options_change_no_score():
    given = [[0, 1, 3], [1, 0, 2]], [0, 2], "cpu"
    assert score(*given) == score(*given, head="softmax: {label_smoothing: 0.3, class_weights: {0: 9}}")


def test_regression_scores_are_in_the_users_units(device):
    numbers, targets = np.float32([[1, 0], [0, 2], [0, 0]]), np.zeros((3, 2), np.float32)
    examples = Examples({"numbers": numbers, "targets": targets})
    found = Scorer(
        passing_through("mse", 2, device, TargetNumbers(("a", "b"), (5, 5), (10, 100))), examples, (1,)
    ).score()
    assert found == pytest.approx({"rows": 3, "rmse": math.sqrt(40100 / 6), "mae": 210 / 6})


def test_outputs_that_are_not_finite_are_an_error():
    with pytest.raises(RunError, match="not finite"):
        score([[np.inf, 0]], [0], "cpu")
    with pytest.raises(RunError, match="not finite"):
        Predictor(passing_through("mse", 1, "cpu")).outputs(Examples({"numbers": np.float32([[np.nan]])}))


@pytest.mark.parametrize("name", ["residual", "batch norm", "embeddings", "bytes", "sparse"])
def test_scores_and_predictions_agree_whatever_the_batch_size(name, device):
    trainer = CASES[name].trainer(backend_for(device))
    engine, examples, before = trainer.engine, trainer.examples, trainer.engine.weights()
    probabilities = Predictor(engine).outputs(examples)
    nll = -np.log(probabilities[range(len(examples)), examples["labels"]]).mean()
    for batch_size in (None, 1):
        scorer = Scorer(engine, examples, (1,), batch_size)
        found = scorer.score()
        assert found["nll"] == pytest.approx(nll, rel=1e-5)
        assert found["mistakes"] == {"1": (probabilities.argmax(axis=1) != examples["labels"]).sum()}
        assert scorer.score() == found
    np.testing.assert_equal(engine.weights(), before)


def test_a_layers_outputs_by_name(device):
    case = Case("{dense: 4, name: first}, batch_norm, dropout: 0.5, {softmax: {}, name: last}")
    engine, examples = (
        case.trainer(backend_for(device)).engine,
        Examples({"numbers": case.examples()["numbers"]}),
    )
    weight, bias, scale, shift, mean, variance, *_ = engine.weights().values()
    first = examples["numbers"] @ weight + bias
    features = (first - mean) / np.sqrt(variance + 1e-5) * scale + shift
    np.testing.assert_allclose(Predictor(engine, "first").outputs(examples), first, atol=1e-5)
    np.testing.assert_allclose(Predictor(engine, Predictor.HEAD_INPUT).outputs(examples), features, atol=1e-5)
    with pytest.raises(InputError, match="no entry below the head is named 'last'"):
        Predictor(engine, "last")
