"""`nettrain compare`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from nettrain.tasks.analysis.intervals import Jackknife, student_quantile
from tests.commands.running import nettrain, refusal
from tests.inspecting.tables import BOTH_HEADS, houses, train

FOLDS, WEAK = "train.folds=3", "train.learning_rate=0.0001"


def compared(*arguments):
    return json.loads(nettrain("compare", *arguments, "--json", "--device", "cpu").stdout)


def losses(items):
    return {item["model"]: item["loss"] for item in items}


def two_runs(*overrides, rows=None, **keys):
    train(houses() if rows is None else rows, "softmax", "kind", *overrides, out="good", **keys)
    train("rows.csv", "softmax", "kind", WEAK, *overrides, out="weak", **keys)


def out_of_fold(run):
    return pd.read_csv(f"{run}/out-of-fold.csv").set_index("id").loss


@pytest.mark.parametrize(
    ("head", "label", "loss"),
    [
        ("softmax", "kind", "nll"),
        ("mse", "price", "rmse"),
        ("quantile", "price", "pinball"),
        (BOTH_HEADS, None, "loss"),
    ],
)
def test_the_losses_are_those_of_eval_and_the_best_comes_first(head, label, loss):
    weak, good = train(houses(), head, label, WEAK, out="weak"), train(houses(), head, label, out="good")
    rows = houses(60, seed=1)
    rows.loc[::4, "price"] = None
    best, other = package.compare([weak, "good"], rows, device="cpu")
    own = pytest.approx(good.evaluate(rows)[loss], 1e-5)
    assert best == {"model": "good", "loss": own, "difference": 0, "low": 0, "high": 0}
    assert other["loss"] == pytest.approx(weak.evaluate(rows)[loss], 1e-5)
    assert 0 < other["low"] < other["difference"] == other["loss"] - best["loss"] < other["high"]


def test_the_interval_is_that_of_a_paired_t_test_on_out_of_fold_rows():
    two_runs(FOLDS)
    _, weak = compared("weak", "good")
    differences = out_of_fold("weak") - out_of_fold("good")
    assert weak["difference"] == pytest.approx(differences.mean(), 1e-4)
    assert weak["high"] - weak["difference"] == pytest.approx(1.9801 * differences.sem(), 1e-3)
    assert "worse" in nettrain("compare", "weak", "good", "--device", "cpu").stdout


def test_the_rows_of_a_group_count_as_one():
    two_runs(FOLDS, rows=houses().assign(street=np.arange(120) // 10), group="street")
    _, weak = compared("weak", "good")
    means = (out_of_fold("weak") - out_of_fold("good")).to_numpy().reshape(12, 10).mean(axis=1)
    assert weak["high"] - weak["difference"] == pytest.approx(2.201 * pd.Series(means).sem(), 1e-3)
    train("rows.csv", "softmax", "kind", FOLDS, out="leaky")
    assert "good and leaky differ in data.group" in refusal("compare", "good", "leaky")


def test_sequences_are_grouped_by_their_first_steps():
    rows = houses().assign(visit=np.arange(120) // 3, street=np.arange(120) // 60)
    rows.assign(area=rows.visit)[["visit", "street", "x", "area"]].to_csv("rows.csv", index=False)
    data = {"train": "rows.csv", "label": "area", "sequence": {"by": "visit"}, "group": "street"}
    config = {"data": data, "network": ["global_pool", "mse"], "train": {"epochs": 1, "folds": 2}}
    package.train(config, out="run", device="cpu")
    result = nettrain("compare", "run", "--json", "--device", "cpu")
    assert json.loads(result.stdout)[0]["low"] is None and "groups, and there are 2" in result.stderr


def test_folds_and_a_fraction_meet_on_the_rows_that_both_held_out():
    train(houses(), "softmax", "kind", FOLDS, out="folds")
    plain = train("rows.csv", valid=0.25, out="plain").evaluate(worst=99)
    expected = {
        "plain": plain["nll"],
        "folds": out_of_fold("folds")[[row["id"] for row in plain["worst"]]].mean(),
    }
    assert losses(compared("folds", "plain")) == pytest.approx(expected, 1e-4)
    assert losses(compared("folds", "plain", "--data", "rows.csv")) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("model", ["good", "good/weights.bin"])
def test_rows_that_were_trained_on_are_never_scored(model):
    two_runs()
    houses().sample(50, random_state=0).to_csv("some.csv", index=False)
    assert f"{model} was trained on all of these rows" in refusal("compare", model, "--data", "some.csv")
    houses(30, seed=1).to_csv("new.csv", index=False)
    pd.concat([houses()[:9], houses(30, seed=1)]).to_csv("both.csv", index=False)
    on_new, on_both = (losses(compared(model, "--data", name)) for name in ("new.csv", "both.csv"))
    assert on_both == pytest.approx(on_new, 1e-5)


def test_a_refitted_model_is_not_scored_on_its_validation_rows():
    houses(40, seed=1).to_csv("valid.csv", index=False)
    model = train(houses(), "softmax", "kind", "train.refit=true", valid="valid.csv")
    assert losses(compared("run")) == pytest.approx({"run": model.scores["valid"]["nll"]}, 1e-4)
    for name in ("run", "run/weights.bin"):
        assert "was trained on all" in refusal("compare", name, "--data", "valid.csv")


def test_where_few_different_rows_exist_only_the_training_file_counts_as_learnt():
    rows, new = (houses(seed=seed).drop(columns=["x", "y"]) for seed in (0, 1))
    model = train(rows)
    assert package.compare([model], new)[0]["loss"] == pytest.approx(model.evaluate(new)["nll"], 1e-5)
    shutil.copy("rows.csv", "copy.csv")
    assert "was trained on all" in refusal("compare", "run", "--data", "copy.csv")


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (("softmax", "kind"), "different kinds of loss. Their losses are rmse and nll"),
        (("mse", "price", "data.target=log"), "Their losses are rmse and rmsle"),
        (("mse", "area"), "read different labels"),
        (("index_learner", "kind"), "has no loss on held-out rows"),
    ],
)
def test_losses_that_mean_different_things_are_refused_by_name(other, reason):
    train(houses(), "mse", "price", valid=0.2, out="one")
    train("rows.csv", *other, valid=0.2, out="other")
    assert "other cannot be compared" in (message := refusal("compare", "one", "other")) and reason in message


def test_a_loss_in_the_labels_units_is_compared_with_or_without_a_log():
    rows = houses().assign(price=lambda rows: rows.price / 7)
    models = [train(rows, "mae", "price", valid=0.2, target=each, out=str(each)) for each in ("log", None)]
    expected = {str(model.path): model.scores["valid"]["mae"] for model in models}
    assert losses(package.compare(models, device="cpu")) == pytest.approx(expected, 1e-3)


def test_without_a_model_it_lists_the_runs():
    assert compared() == []
    for name in ("first", "second"):
        model = train(houses(), valid=0.2, out=f"runs/{name}")
    Path("runs/first/scores.json").unlink()
    second, first = package.compare()
    assert (second["model"], second["valid"]) == ("runs/second", model.scores["valid"])
    assert first == {"model": "runs/first", "overrides": []}
    assert "unfinished" in nettrain("compare").stdout


@pytest.mark.parametrize(("groups", "size"), [(200, 1), (8, 25)])
def test_the_interval_holds_the_true_difference_in_rmse_95_times_in_100(groups, size):
    random, owners, held = np.random.default_rng(0), np.arange(groups).repeat(size), 0
    for _ in range(1000):
        noise, own = random.normal(size=(2, groups * size))
        errors = noise, noise + 0.3 * own + 0.3 * random.normal(size=groups)[owners]
        best, other = (Jackknife(each[None] ** 2, owners, np.sqrt) for each in errors)
        low, high = other.interval(best)
        held += low <= np.sqrt(1.18) - 1 <= high
    assert 920 <= held <= 975


def test_students_quantiles_are_those_of_the_tables():
    assert list(map(student_quantile, [2, 3, 10, 1000])) == pytest.approx([4.303, 3.182, 2.228, 1.962], 0.01)
