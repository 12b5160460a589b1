"""Row weights, log targets and the newer heads, through the commands and against scikit-learn."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics as sk

import nettrain as api
from tests.commands.running import (
    REGRESSION,
    metrics,
    nettrain,
    outcome,
    own_scores,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)
from tests.commands.stopping import interrupt

TAGS = ("far", "red", "tall")
FLAGS = ("network.4=multilabel", f"data.label=[{', '.join(TAGS)}]", "data.ignore=[size, kind, tags]")
LISTED = (
    "network.4=multilabel",
    "data.label=tags",
    "data.tags='|'",
    "data.ignore=[size, kind, far, red, tall]",
)
NUMBERS = ("data.label=size", "data.ignore=[kind, tags, far, red, tall]")
QUANTILES = (*NUMBERS, "network.4={quantile: [0.9, 0.1, 0.45]}")
LOG = "data.target=log"
KINDS = {
    "flags": FLAGS,
    "tags": LISTED,
    "mae": (*NUMBERS, "network.4=mae"),
    "log": (*NUMBERS, "network.4=mse", LOG),
    "quantiles": QUANTILES,
    "log quantiles": (*QUANTILES, LOG),
}


@pytest.fixture(autouse=True)
def tables(project):
    for seed, (name, count) in enumerate({"train": 150, "valid": 45, "test": 61}.items()):
        rows = table_rows(count, seed)
        for number, row in enumerate(rows):
            flags = {"far": row["x"] > 2, "red": row["colour"] == "red", "tall": row["y"] > 95}
            row |= {tag: int(flag) for tag, flag in flags.items()}
            row |= {
                "tags": "|".join(filter(flags.get, TAGS)),
                "size": round(np.exp(row["size"] / 60 - 12), 2),
            }
            row |= {"w": number % 4} if name == "train" else {}
        write_table(f"{name}.csv", rows)
    config = Path("net.yaml")
    config.write_text(config.read_text().replace("  id: id\n", "  id: id\n  weight: w\n"))


def scikit_learns_scores(kind, truth, table):
    if kind in ("flags", "tags"):
        flags, found = truth[list(TAGS)].to_numpy(), table[[f"p_{tag}" for tag in TAGS]].to_numpy(float)
        return {
            "nll": sk.log_loss(flags.ravel(), found.ravel()),
            "auc": sk.roc_auc_score(flags, found, average="macro"),
            "f1": sk.f1_score(flags, found >= 0.5, average="micro"),
        }
    both = truth["size"], table["prediction"]
    scores = {"rmse": sk.root_mean_squared_error(*both), "mae": sk.mean_absolute_error(*both)}
    if "log" in kind:
        scores["rmsle"] = sk.root_mean_squared_log_error(*both)
    if "quantiles" in kind:
        losses = [sk.mean_pinball_loss(both[0], table[f"q_{q}"], alpha=q) for q in (0.1, 0.45, 0.9)]
        scores |= {
            "pinball": np.mean(losses),
            "coverage": both[0].between(table["q_0.1"], table["q_0.9"]).mean(),
        }
    return scores


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_predictions_and_onnx_agree(kind, members):
    result, truth = train(*KINDS[kind], f"train.ensemble={members}"), pd.read_csv("test.csv")
    model = api.load("run", device="cpu")
    table = model.predict(truth[["id", "x", "y", "colour"]]).to_pandas()
    assert own_scores(result["test"]) == pytest.approx(
        {"rows": 61} | scikit_learns_scores(kind, truth, table), rel=1e-4
    )

    for name in ("model.bin", "model.onnx"):
        model.export(name)
    assert score("model.bin", "test.csv") == result["test"]
    nettrain("predict", "model.bin", "test.csv", "-o", "numbers.npy")
    numbers = table.filter(regex="^[pq]_" if table.shape[1] > 2 else "prediction").to_numpy()
    np.testing.assert_array_equal(np.load("numbers.npy"), numbers)
    feeds = {"numbers": truth[["x", "y"]].to_numpy("f4"), "categories": truth[["colour"]].to_numpy(object)}
    (served,) = onnxruntime.InferenceSession("model.onnx").run(None, feeds)
    np.testing.assert_allclose(served, numbers, rtol=1e-4, atol=1e-5 * numbers.max())


@pytest.mark.parametrize(
    ("kind", "metric", "best"),
    [("tags", "nll", min), ("mae", "mae", min), ("log", "rmsle", min), ("quantiles", "pinball", min)],
)
def test_a_run_keeps_its_best_epoch_by_its_own_loss_and_resumes_exactly(kind, metric, best):
    result = train(*KINDS[kind])
    assert f"metric: {metric}\n" in Path("run/config.yaml").read_text()
    assert result["valid"][metric] == best(line["valid"][metric] for line in metrics())
    interrupt(6, *KINDS[kind], out="stopped")
    train(*KINDS[kind], "--resume", out="stopped")
    assert outcome("stopped") == outcome()


def test_a_sweep_puts_the_highest_f1_first():
    swept = nettrain("sweep", "net.yaml", *LISTED, "train.metric=f1", "train.learning_rate=0,0.02", "--json")
    first, second = (member["valid"]["f1"] for member in json.loads(swept.stdout))
    assert first > second + 0.2


def test_listed_tags_and_columns_of_flags_train_alike():
    train(*FLAGS, out="flags")
    assert "F1 0." in nettrain("train", "net.yaml", *LISTED, "--out", "run").stdout
    assert outcome("flags") == outcome()
    table = api.load("run", device="cpu").predict("test.csv").to_pylist()
    assert list(table[0]) == ["id", "prediction", "p_far", "p_red", "p_tall"]
    assert [row["prediction"] for row in table] == [
        "|".join(tag for tag in TAGS if row[f"p_{tag}"] >= 0.5) for row in table
    ]


def test_quantiles_never_cross_even_untrained():
    train(*QUANTILES, "train.learning_rate=0", "train.epochs=1")
    table = api.load("run", device="cpu").predict("test.csv").to_pandas()
    assert list(table) == ["id", "prediction", "q_0.1", "q_0.45", "q_0.9"]
    assert (np.diff(table.filter(like="q_")) > 0).all() and table["prediction"].equals(table["q_0.45"])


def test_a_weight_counts_as_so_many_copies():
    rows = pd.read_csv("train.csv", dtype=str)
    rows.loc[rows.index.repeat(rows["w"].astype(int))].assign(w=1).to_csv("copies.csv", index=False)
    full_batches = [
        "train.batch_size=999",
        "data.scale=none",
        "train.optimizer=sgd",
        "train.learning_rate=0.5",
    ]
    keys = [*full_batches, "network=[{softmax: {class_weights: balanced}}]", "train.keep=last"]
    keys += ["data.ignore=[y, size, tags, far, red, tall]"]
    weighted, copied = train(*keys), train(*keys, "data.train=copies.csv", out="copies")
    assert weighted["test"]["nll"] == pytest.approx(copied["test"]["nll"], rel=1e-4)
    assert weighted["train"]["rows"] == 150
    plain = train(*keys, "data.weight=null", "data.ignore=[y, size, tags, far, red, tall, w]", out="plain")
    assert plain["test"]["nll"] != pytest.approx(weighted["test"]["nll"], rel=1e-2)
    assert metrics("plain")[0]["train"] == metrics()[0]["train"]  # Before any update, weights change nothing.


def test_batches_that_weigh_nothing_do_no_harm():
    assert train(*KINDS["mae"], "train.batch_size=1", "train.epochs=1")["train"]["mae"] > 0


def test_an_index_learners_neighbours_need_no_weights():
    train("network.4=index_learner", "data.ignore=[size, tags, far, red, tall]", "train.epochs=1")
    assert score("run", "test.csv", "--neighbors", "test.csv") == {"rows": 61, "neighbor_mistakes": 0}


def test_other_weights_cannot_resume_a_run():
    train(*KINDS["mae"])
    pd.read_csv("train.csv", dtype=str).assign(w=1).to_csv("train.csv", index=False)
    assert "other rows" in refusal("train", "net.yaml", *KINDS["mae"], "--out", "run", "--resume")


@pytest.mark.parametrize("kind", ["tags", "log quantiles"])
def test_the_other_commands_take_them(kind):
    described = nettrain("describe", "net.yaml", *KINDS[kind]).stdout
    assert "row weight" in described and {"tags": "3 tags", "log quantiles": "ln(1 + y)"}[kind] in described
    nettrain("check", "net.yaml", *KINDS[kind], "--device", "cpu")
    train(*KINDS[kind])
    nettrain("embed", "run", "test.csv", "-o", "features.npy")
    assert np.load("features.npy").shape == (61, 12)
    assert "needs classes" in refusal("eval", "run", "--confusion")
    assert "counts mistakes" in refusal("eval", "run", "--top-k", "2")


def test_reports_and_tensorboard_show_their_scores():
    pytest.importorskip("matplotlib"), pytest.importorskip("tensorboard")
    train(*LISTED, "train.tensorboard=true", out="tags")
    train(*QUANTILES, LOG)
    nettrain("report", "tags", "run", "-o", "page.html")
    page = Path("page.html").read_text()
    assert all(f"{title} by epoch" in page for title in ("F1", "AUC", "pinball", "coverage", "RMSLE"))
    assert b"f1/valid" in next(Path("tags").glob("events.*")).read_bytes()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (("data.target=size",), "The column to predict is `label`"),
        ((LOG,), "data.target changes numbers to predict, and the softmax head has none"),
        (("data.tags=;",), "data.tags lists several labels a row, which the softmax head cannot"),
        ((*REGRESSION, "train.metric=rmsle"), "rmsle needs `data.target: log`"),
        ((*QUANTILES, "train.metric=coverage"), "train.metric"),
        ((*QUANTILES, "data.label=[size, x]"), "quantile predicts one number"),
        ((*NUMBERS, "network.4={quantile: [0.5, 0.5]}"), "one level twice"),
        ((*NUMBERS, "network.4={quantile: [10, 90]}"), "must be below 1"),
        ((*LISTED, "train.top_k=2"), "which multilabel lacks"),
        ((*LISTED, "train.schedule=newbob"), "which multilabel lacks"),
    ],
)
def test_what_does_not_suit_a_head_is_refused(keys, message):
    assert message in refusal("describe", "net.yaml", *keys)


def test_a_kept_head_keeps_what_its_outputs_mean():
    train(*KINDS["log"])
    assert "data.target" in refusal("describe", "net.yaml", *NUMBERS, "network.4=mse", "train.init=run")
    train(*FLAGS, out="flags")
    swapped = "data.label=[red, far, tall]"
    assert "in that order" in refusal("describe", "net.yaml", *FLAGS, swapped, "train.init=flags")
    assert train(*LISTED, "train.init=flags", "train.learning_rate=0", out="more")["test"]["auc"] > 0.9
