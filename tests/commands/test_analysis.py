"""Baselines, thresholds, importance and their charts, against scikit-learn where it has the same."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.inspection import permutation_importance

import nettrain as library
from nettrain.layers.heads.binary import Ranking
from nettrain.tasks.analysis.importance import importance
from nettrain.tasks.models.opening import open_model
from tests.commands.running import nettrain, refusal, score, train
from tests.cuda.test_emulated import emulated_backend

CONFIG = """\
data: {train: train.csv, valid: valid.csv, test: test.csv, label: loan, ignore: loss}
network: [softmax]
train: {epochs: 8, batch_size: 100, learning_rate: 0.1}
"""
FOLDS = ("data.valid=null", "data.test=null", "train.folds=3")
REGRESSION = ("data.label=loss", "data.ignore=loan", "network=[mse]")
NOISE = ("data.ignore=[loss, debt, region]",)


def loans(count, seed):
    """About one in ten is bad, which is the first class. Debt and region tell, and the rest is noise."""
    random = np.random.default_rng(seed)
    debt, region = random.normal(size=count), random.choice(["n", "s", "<e>"], count)
    risk = debt + 0.8 * (region == "s")
    return pd.DataFrame(
        {
            "<age>": np.where(random.random(count) < 0.1, np.nan, random.normal(40, 9, count)).round(),
            "region": region,
            "debt": debt.round(3),
            "loss": (100 + 10 * risk + random.normal(size=count)).round(2),
            "loan": np.where(risk + random.logistic(size=count) > 3, "bad", "good"),
        }
    )


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train", "valid", "test")):
        loans(400, seed).to_csv(f"{name}.csv", index=False)
    Path("net.yaml").write_text(CONFIG)


def predicted(*arguments, data="test.csv", model="run"):
    nettrain("predict", model, data, *arguments, "-o", "p.csv")
    return pd.read_csv("p.csv"), pd.read_csv(data)["loan"]


def test_the_rarer_class_is_scored_as_scikit_learn_does():
    result, found, (table, labels) = train(), score("run"), predicted()
    assert found == result["test"]
    assert found["positive"] == "bad"
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(labels == "bad", table["p_bad"])
    )
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(labels == "bad", table["p_bad"]))
    share = np.full(400, (pd.read_csv("train.csv")["loan"] == "bad").mean())
    nll = pytest.approx(metrics.log_loss(labels == "bad", share))
    assert found["baseline"] == {"rows": 400, "nll": nll, "mistakes": {"1": (labels == "bad").sum()}}


def test_ties_count_together():
    random = np.random.default_rng(0)
    margins, labels = random.integers(-2, 3, 50).astype(float), random.random(50) < 0.3
    wanted = metrics.average_precision_score(labels, margins)
    assert Ranking(margins, labels).score()["average_precision"] == pytest.approx(wanted)
    assert Ranking(margins, labels & False).score().keys() == {"brier"}


def test_a_threshold_decides_predictions_mistakes_and_the_confusion():
    train()
    table, labels = predicted("--threshold", "0.15")
    assert ((table["prediction"] == "bad") == (table["p_bad"] >= 0.15)).all()
    assert (table["confidence"] == table["p_bad"].where(table["prediction"] == "bad", table["p_good"])).all()
    found = score("run", "--threshold", "0.15", "--confusion")
    assert found["mistakes"]["1"] == (table["prediction"] != labels).sum() != score("run")["mistakes"]["1"]
    assert found["confusion"]["matrix"] == metrics.confusion_matrix(labels, table["prediction"]).tolist()
    for name in ("precision", "recall", "f1"):
        wanted = getattr(metrics, f"{name}_score")(labels, table["prediction"], pos_label="bad")
        assert found[name] == pytest.approx(wanted)


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy"])
@pytest.mark.parametrize("folds", [(), FOLDS], ids=["valid", "folds"])
def test_training_picks_the_best_threshold_on_validation_rows(metric, folds):
    valid = train(f"train.threshold={metric}", *folds)["valid"]
    if folds:
        table, labels = pd.read_csv("run/out-of-fold.csv"), pd.read_csv("train.csv")["loan"]
    else:
        table, labels = predicted(data="valid.csv")
    judge = getattr(metrics, f"{metric}_score")
    best = max(judge(labels == "bad", table["p_bad"] >= cut) for cut in table["p_bad"][labels == "bad"])
    assert valid[metric] == pytest.approx(best) == judge(labels == "bad", table["prediction"] == "bad")


def test_the_threshold_goes_with_the_model_and_can_be_chosen_later():
    threshold = train("train.threshold=f1")["test"]["threshold"]
    for name in ("m.bin", "m.safetensors"):
        nettrain("export", "run", "-o", name)
        assert score(name) == score("run")
    nettrain("export", "run", "-o", "m.onnx")
    stored = {each.key: json.loads(each.value) for each in onnx.load("m.onnx").metadata_props}
    assert (stored["positive"], stored["threshold"]) == (["bad"], [threshold])
    train(out="later")
    assert train("train.threshold=f1", "--resume", out="later")["test"] == score("later") == score("run")
    assert "threshold" not in train("--resume", out="later")["test"]


def test_warnings_of_a_model_that_only_guesses():
    for command in (("train", "net.yaml", *NOISE, "--out", "run"), ("eval", "run")):
        result = nettrain(*command)
        assert "no better than its baseline, always answering 'good'" in result.stderr
        assert "never predicts 1 class(es) that occur there: 'bad'" in result.stderr
        assert "top-1 mistakes 9.25%" in result.stdout.rpartition("baseline")[2]
    assert "Warning" not in nettrain("train", "net.yaml", "train.threshold=balanced_accuracy").stderr


def test_the_baseline_of_a_regression_is_the_training_mean():
    useless = nettrain(
        "train", "net.yaml", *REGRESSION, "data.ignore=[loan, debt, region]", "train.learning_rate=0"
    )
    assert "always answering the training rows' mean: RMSE" in useless.stderr
    errors = pd.read_csv("test.csv")["loss"] - pd.read_csv("train.csv")["loss"].mean()
    for extra in ((), ("data.target=log",), ("data.scale=none",)):
        baseline = train(*REGRESSION, *extra, "train.epochs=1", "--overwrite")["test"]["baseline"]
        assert (baseline["rmse"], baseline["mae"]) == pytest.approx(
            (np.sqrt((errors**2).mean()), errors.abs().mean())
        )


def test_a_model_of_the_first_release_has_no_baseline():
    folder = Path(__file__).parents[1] / "storage" / "version-1"
    assert "baseline" not in score(folder / "model.safetensors", folder / "test.csv")


def test_importance_is_that_of_scikit_learn_however_columns_are_encoded(device):
    model = library.train("net.yaml", *REGRESSION, "data.bins=4", device=device)
    items, rows = model.importance(repeats=20), pd.read_csv("test.csv")
    assert [item["column"] for item in items] == ["debt", "region", "<age>"]

    def loss(_, x, y):
        return -metrics.root_mean_squared_error(y, model.predict(x)["prediction"])

    x = rows[[item["column"] for item in items]]
    stand_in = type("Fitted", (), {"fit": print})()
    theirs = permutation_importance(stand_in, x, rows["loss"], scoring=loss, n_repeats=20, random_state=0)
    for item, mean, spread in zip(items, theirs.importances_mean, theirs.importances_std, strict=True):
        assert abs(item["increase"] - mean) < spread
        assert spread / 2 < item["spread"] < 2 * spread


def test_importance_out_of_fold_with_text_and_embeddings_and_in_generated_kernels():
    rows = loans(150, 0)
    rows["note"], rows["shop"] = "it went " + rows["loan"], [f"s{at % 70}" for at in range(150)]
    rows.to_csv("train.csv", index=False)
    train(*FOLDS, "data.text=note", "train.folds=2")
    result = nettrain("importance", "run", "--json", "--device", "cpu", "--repeats", "1")
    items = json.loads(result.stdout)
    assert "out of fold" in result.stderr
    assert items[0]["column"] == "note"
    assert {item["column"] for item in items} == {"note", "shop", "debt", "region", "<age>"}
    emulated = importance(open_model(Path("run")), repeats=1, device=emulated_backend("float32"))
    assert emulated == [pytest.approx(item, abs=1e-5) for item in items]


def test_the_report_draws_them_and_does_without_the_data():
    train("train.threshold=f1")
    train(*REGRESSION, *FOLDS, out="numbers")
    nettrain("report", "run", "numbers")
    page = Path("report.html").read_text()
    charts = ["Precision against recall", "Calibration curve", "Predicted against actual"]
    assert all(f'alt="{chart}"' in page for chart in charts)
    assert page.count('class="bar"') == 6
    assert "&lt;age&gt;" in page and "<age>" not in page
    Path("test.csv").unlink()
    nettrain("report", "run")
    page = Path("report.html").read_text()
    assert charts[0] in page and "This needs the held-out rows" in page


def test_refusals():
    train(*REGRESSION, "train.epochs=1", "data.valid=null", "data.test=null", out="numbers")
    train("train.epochs=1")
    assert "has the head mse" in refusal("eval", "numbers", "test.csv", "--threshold", "0.2")
    assert "from 0 to 1" in refusal("predict", "run", "test.csv", "--threshold", "20")
    assert "from 0 to 1" in refusal("eval", "run", "--threshold", "nan")
    assert "no --threshold" in refusal("predict", "run", "test.csv", "--threshold", "0.2", "-o", "p.npy")
    assert "no data.valid" in refusal("train", "net.yaml", "train.threshold=f1", "data.valid=null")
    assert "this model has 3" in refusal("train", "net.yaml", "train.threshold=f1", "data.label=region")
    assert "Give labelled rows as DATA" in refusal("importance", "numbers", "--device", "cpu")


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy"])
def test_a_weighted_row_moves_the_threshold_as_its_copies_would(metric):
    random = np.random.default_rng(0)
    logits, labels = random.normal(size=(200, 2)), random.integers(2, size=200)
    weights = random.integers(3, size=200) * (1 + 3 * (logits[:, 1] > logits[:, 0]) * (labels == 0))
    copies = Ranking.of(logits.repeat(weights, axis=0), labels.repeat(weights), 1)
    assert Ranking.of(logits, labels, 1, weights).best_threshold(metric) == copies.best_threshold(metric)
