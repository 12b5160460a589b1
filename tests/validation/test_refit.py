import signal
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from nettrain.tasks.training.progress import RefitProgress
from tests.commands.running import nettrain, outcome, refusal, score, train
from tests.validation.tables import config, predictions

WAYS = {
    "a fraction": ["data.valid=0.25"],
    "folds": ["train.folds=3"],
    "a blend": ["train.folds=2", "train.blend={train.learning_rate: [1e-7, 0.1, 0.05]}"],
}


@pytest.fixture(autouse=True)
def table(in_own_folder):
    """Shop `new` opens on the last days, and sells far more."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"day": range(200), "shop": random.choice(["a", "b"], 200), "x": random.normal(size=200)}
    )
    table.loc[170::2, "shop"] = "new"
    table["y"] = table.x + 10 * (table.shop == "new")
    config(table, {"time": "day", "ignore": "day"}, ["mse"], refit=True, epochs=20, learning_rate=0.1)
    return table


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_model_learns_the_newest_rows_and_valid_stays_the_first_score(way, table, device):
    way = [*way, "--device", device]
    first, result = train(*way, "train.refit=false", out="first"), train(*way)
    assert result["valid"] == first["valid"] and result["valid"]["rmse"] > 2
    assert score("run")["rmse"] == pytest.approx(result["valid"]["rmse"], rel=0.02)
    if "train.folds=3" not in way:  # There the first pass settles on its first epoch.
        errors = [
            abs(predictions(run).prediction - table.y)[table.shop == "new"].mean() for run in ("run", "first")
        ]
        assert errors[0] < errors[1] - 1
    assert package.load("run")._model.encoding.rows == 200
    assert package.load("run/weights.bin").predict("t.csv") == package.load("run").predict("t.csv")


def test_it_is_the_run_of_all_rows_up_to_the_chosen_epoch():
    """With a constant rate, a shorter run is the start of a longer one."""
    keys = ["train.schedule=constant", "train.patience=2"]
    kept = train(*keys, "data.valid=0.25")["kept"]["epoch"]
    train(keys[0], "train.refit=false", f"train.epochs={kept}", out="all")
    assert Path("run/weights.bin").read_bytes() == Path("all/weights.bin").read_bytes()


def test_test_rows_are_never_trained_on(table):
    result = train("data.valid=0.2", "data.test=0.15")
    model = package.load("run")._model
    assert model.encoding.rows == 170 and model.encoding.features.categories[0].values == ("a", "b")
    assert score("run")["rmse"] == pytest.approx(result["test"]["rmse"], rel=1e-5)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_stopped_second_pass_resumes_exactly(way):
    way, finish = [*way, "train.keep=last", "train.epochs=4"], RefitProgress.finish_epoch
    whole = train(*way, out="whole")

    def finish_and_stop(progress, scores):
        if progress.epoch == 1:
            signal.raise_signal(signal.SIGTERM)
        return finish(progress, scores)

    with patch.object(RefitProgress, "finish_epoch", finish_and_stop):
        nettrain("train", "net.yaml", *way, "--out", "run", status=143)
    assert "has not finished" in nettrain("eval", "run").stderr
    for _ in range(2):
        assert train(*way, "--resume") == whole | {"run": "run"}
        assert outcome("run") == outcome("whole")
    train(*way, "train.epochs=6", "--resume")
    assert outcome("run")[0] != outcome("whole")[0] and package.load("run")._model.refitted


def test_the_threshold_of_the_first_pass_is_kept(table):
    config(table.assign(y=table.x > 0.5), {"valid": 0.3}, refit=True, threshold="f1")
    assert train()["valid"]["threshold"] == package.load("run").threshold


def test_an_export_is_not_scored_on_rows_that_it_has_learnt():
    train("data.valid=0.25", "train.epochs=1")
    assert "refitted on its validation rows" in refusal("eval", "run/weights.bin")
    assert "goes by validation scores" in refusal("train", "net.yaml")
