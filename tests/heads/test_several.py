"""Several heads against each one alone, on the rows that have its label."""

from dataclasses import replace

import numpy as np
import pytest

from nettrain.config import config_to_yaml, load_config
from nettrain.data.targets.settings import TargetSettings
from nettrain.engine import Engine, Scorer, Trainer
from nettrain.engine.checking import random_weights
from nettrain.errors import ConfigError
from nettrain.layers.heads.options import HeadOptions
from nettrain.network import Network
from nettrain.optimizers import SGD
from nettrain.spec import INPUT, label_owner
from tests.cases import backend_for
from tests.heads.cases import SeveralCase

HEADS = SeveralCase(
    "dense: 7, tanh, softmax: {label: a, class_weights: balanced, label_smoothing: 0.1}, "
    "mse: {label: b, loss_factor: 0.5}, multilabel: {label: c, loss_factor: 3}",
    classes=2,
    batch_size=43,
    hparams={"optimizer": SGD()},
)
FACTORS = {"a": 1, "b": 0.5, "c": 3}


def engine_of(network, weights, device="cpu"):
    engine = Engine(network, backend_for(device))
    engine.load(weights)
    return engine


def alone(case, label):
    """The network with that head only, its share of the weights, and the rows that have its label."""
    network, examples = case.network(), case.examples()
    at = next(at for at, entry in enumerate(network.entries) if entry.head.name == label)
    entries = [*network.entries[:2], replace(network.entries[at], head=HeadOptions())]
    own = Network(entries, replace(network.signature, target=network.target.parts[label]))
    weights = random_weights(network, 0)
    weights = {p.name: weights[p.name.replace("2.", f"{at}.")] for p in own.parameters}
    labels = examples.of(label_owner(label))
    return own, weights, (examples.of(INPUT) | labels).take(np.flatnonzero(labels["known"]))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_step_is_the_sum_of_each_heads_own_times_its_factor(weighted):
    case = replace(HEADS, weighted=weighted)

    def step(network, weights, examples):
        engine = engine_of(network, weights)
        Trainer(engine, examples, case.full_hparams()).run(0, 0, [1.0])
        return engine.weights()["0.weight"] - weights["0.weight"]

    together = step(case.network(), random_weights(case.network(), 0), case.examples())
    apart = sum(factor * step(*alone(case, label)) for label, factor in FACTORS.items())
    np.testing.assert_allclose(together, apart, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_head_has_the_scores_that_it_would_have_alone(weighted, device):
    case = replace(HEADS, weighted=weighted)
    engine = engine_of(case.network(), random_weights(case.network(), 0), device)
    whole, apart = Scorer(engine, case.examples(), (1,)).score(), {}
    for label in FACTORS:
        network, weights, examples = alone(case, label)
        apart[label] = Scorer(engine_of(network, weights), examples, (1,)).score()
    if weighted:
        whole, apart = whole["weighted"], {label: own["weighted"] for label, own in apart.items()}
    assert whole["heads"]["a"].pop("mistakes") == apart["a"].pop("mistakes")
    for label, own in apart.items():
        assert own["rows"] < case.rows and whole["heads"][label] == pytest.approx(own, rel=1e-4)
    # Neither the smoothing nor the class weights reach it. These targets are standardised already.
    loss = apart["a"]["nll"] + 0.5 * apart["b"]["rmse"] ** 2 + 3 * apart["c"]["nll"]
    assert whole["rows"] == case.rows and whole["loss"] == pytest.approx(loss, rel=1e-4)


def test_a_label_that_no_scored_row_has_gets_no_score_and_ranks_last():
    network, examples = HEADS.network(), HEADS.examples()
    rows = examples.take(np.flatnonzero(examples.of(label_owner("b"))["known"] == 0))
    score = Scorer(engine_of(network, random_weights(network, 0)), rows, (1,)).score()
    assert score["heads"]["b"] == {"rows": 0} and np.isfinite(score["loss"])
    assert network.head.rank(score, "b.rmse") == (np.inf, score["loss"])


def config_of(network, *overrides):
    return load_config(
        {"data": {"train": "a.csv"}, "network": ["relu"]}, [f"network=[{network}]", *overrides]
    )


def test_the_data_is_told_of_each_label_and_a_written_config_reads_back(tmp_path):
    config = config_of(
        "softmax: {label: kind, classes: [a, b]}, {mse: {label: [x, y]}, target: log, loss_factor: 0.5}, "
        "multilabel: {label: 3, tags: '|'}",
        "train.metric=x+y.mae",
    )
    assert config.head.goal == "several" and config.data.targets == (
        TargetSettings("classes", ("kind",), ("a", "b")),
        TargetSettings("numbers", ("x", "y"), log=True),
        TargetSettings("tags", (3,), tags="|"),
    )
    (tmp_path / "again.yaml").write_text(config_to_yaml(config))
    assert load_config(tmp_path / "again.yaml") == config


def test_the_one_head_that_needs_a_label_takes_that_of_the_data():
    taken = config_of("dense: 4, mse, reconstruct", "data.label=price", "data.target=log")
    assert taken == config_of("dense: 4, mse: {label: price, target: log}, reconstruct")
    assert config_of("dense: 4, softmax, reconstruct").head.goal == "classes"


TWO = "softmax: {label: a}, mse: {label: b}"


@pytest.mark.parametrize(
    ("network", "override", "message"),
    [
        ("softmax: {label: a}, mse", "", "mse is one of several heads, so it needs a label of its own"),
        ("mae: {label: a}, mse: {label: a}", "", "another head is for 'a' already"),
        ("mae: {label: a}, mse: {label: [a, b]}", "", "another head has the label 'a' already"),
        ("softmax: {label: a}, ctc: {label: b}", "", "several heads cannot include ctc"),
        ("softmax: {label: a}, index_learner", "", "several heads cannot include index_learner"),
        ("softmax: {label: a, target: log}", "", ": target changes numbers to predict"),
        ("mse: {label: a, tags: ';'}", "", ": tags lists several labels a row"),
        ("softmax: {label: a, classes: [x, x]}", "", "classes lists 'x' twice"),
        ("softmax: {classes: 3}", "", "classes on a head goes with its own label"),
        ("softmax: {loss_factor: 2}", "", "there is only one"),
        ("reconstruct: {label: a}", "", "reconstruct needs no label"),
        ("dense: {size: 3, label: a}, softmax", "", "unknown key 'label'"),
        (TWO, "data.label=a", "data.label is for a head that names no label"),
        (TWO, "train.metric=nll", "Use loss or a.nll or a.mistakes or a.auc or a.entity_f1 or b.rmse"),
        (TWO, "train.metric=b.nll", "train.metric is b.nll, which the softmax + mse head does not give"),
        ("mae: {label: a}, mse: {label: b}", "train.top_k=[2]", "train.top_k counts mistakes"),
        ("softmax: {label: a}, reconstruct", "train.views={flip: true}", "train.views moves the image"),
    ],
)
def test_refusals(network, override, message):
    with pytest.raises(ConfigError) as error:
        config_of(network, *filter(None, [override]))
    assert message in str(error.value)


def test_no_entry_reads_a_head():
    with pytest.raises(ConfigError, match="mse reads the head 'first'"):
        SeveralCase("softmax: {label: a, name: first}, mse: {label: b, from: first}").network()
