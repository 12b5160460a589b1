import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import nettrain as package
from tests.commands.running import metrics as logged
from tests.commands.running import score, train
from tests.validation.tables import config, loaded, out_of_fold, places, predictions


def undone(rows=300):
    """Two rows in three have the opposite label, and the weight 0."""
    x = np.random.default_rng(0).normal(size=rows).round(3)
    weights = (np.arange(rows) % 3 == 0).astype(int)
    return pd.DataFrame({"x": x, "w": weights, "y": x * (2 * weights - 1)})


@pytest.mark.parametrize(
    "way",
    [
        ["data.valid=0.3"],
        ["data.valid=t.csv"],
        ["train.folds=3", "train.patience=2"],
        ["train.folds=3", "train.blend={train.learning_rate: [1e-7, 0.1]}"],
    ],
    ids=" ".join,
)
def test_rows_of_weight_0_choose_nothing(way, device):
    config(table := undone(), {"weight": "w"}, ["mse"], epochs=12, learning_rate=0.1)
    result = train(*way, "--device", device)
    table.query("w == 1").to_csv("new.csv", index=False)
    assert score("run", "new.csv")["rmse"] < 0.1
    assert result["valid"]["rmse"] > 1 and result["valid"]["weighted"]["rmse"] < 0.1


def test_rows_of_weight_0_change_no_scale():
    table = undone()
    config(table.query("w == 1"), {"weight": "w"}, ["mse"])
    clean = loaded().encoding
    config(
        table.assign(x=table.x.where(table.w == 1, 9999), y=table.y.where(table.w == 1, 9999)),
        {"weight": "w"},
        ["mse"],
    )
    assert (
        loaded().encoding.target == clean.target
        and loaded().encoding.input.arithmetic() == clean.input.arithmetic()
    )


def test_the_weighted_scores_are_those_of_scikit_learn():
    random = np.random.default_rng(1)
    table = pd.DataFrame({"x": random.normal(size=200).round(1), "w": random.integers(0, 5, 200)})
    table["y"] = (table.x + random.normal(size=200) > 0.3).astype(int)
    config(table, {"weight": "w"}, folds=2, learning_rate=0.1)
    valid, chances = train()["valid"], out_of_fold().p_1
    for found, weights in (valid, None), (valid["weighted"], table.w):
        assert found["auc"] == pytest.approx(
            metrics.roc_auc_score(table.y, chances, sample_weight=weights), abs=1e-4
        )
        assert found["nll"] == pytest.approx(
            metrics.log_loss(table.y, chances, sample_weight=weights), rel=1e-4
        )
    best = max(logged(), key=lambda epoch: epoch["valid"]["weighted"]["auc"])
    assert best["valid"]["auc"] == valid["auc"]


def test_the_threshold_goes_by_the_weights():
    """The rows that count are positive from x = 0, and the others from x = 1."""
    table = undone(600)
    table["y"] = (table.x > 1 - table.w).astype(int)
    config(table, {"weight": "w", "valid": 0.5}, threshold="f1", learning_rate=0.1)
    train()
    counted = np.intersect1d(places(loaded())["valid"], np.flatnonzero(table.w))
    assert (predictions("run").prediction == table.y)[counted].all()
    assert package.load("run").threshold is not None
