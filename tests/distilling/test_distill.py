import json
import signal
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from nettrain.tasks.distilling.student import StudentTraining
from nettrain.tasks.distilling.transfer import mixed_rows, with_later_times
from tests.commands.running import nettrain, outcome, refusal, score, tensors, train
from tests.validation.tables import config, loaded, predictions

LAYERS = [{"dense": 16, "name": "hidden"}, "tanh"]
STUDENT = {
    "network": [{"dense": 12}, "tanh"],
    "rows": 2000,
    "epochs": 8,
    "batch_size": 64,
    "learning_rate": 0.03,
}
KEYS = {"folds": 2, "epochs": 6, "learning_rate": 0.03, "distill": STUDENT}
BLEND = "train.blend={train.learning_rate: [0.03, 0.02]}"


def rows(count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(count, 3)).round(3), columns=["a", "b", "c"])
    table["shop"] = random.choice(["p", "q", "r"], count)
    table["y"] = 100 + 10 * (table.a - table.b + (table.shop == "q") + random.normal(size=count))
    return table


def classes(table):
    return table.assign(y=np.where(table.y > 105, "high", "low"))


def tags(table):
    return table.assign(y=np.where(table.y > 105, "big;", "") + np.where(table.y > 95, "some", "none"))


def several(table):
    return table.assign(kind=classes(table).y.mask(table.index % 5 == 0))


HEADS = {
    "classes": (classes, {}, ["softmax"]),
    "tags": (tags, {"tags": ";"}, ["multilabel"]),
    "numbers": (lambda table: table, {}, ["mse"]),
    "logs": (lambda table: table, {"target": "log"}, ["mae"]),
    "quantiles": (lambda table: table, {}, ["quantile"]),
    "several": (
        several,
        {"label": None},
        [{"softmax": {"label": "kind"}}, {"mse": {"label": "y"}, "from": "hidden"}],
    ),
}


@pytest.fixture(autouse=True)
def table(in_own_folder):
    rows(100, 1).to_csv("new.csv", index=False)
    config(table := rows(300, 0), {}, [*LAYERS, "mse"], **KEYS)
    return table


def manifest(path="run/weights.json"):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize(("labelled", "data", "heads"), HEADS.values(), ids=HEADS)
def test_one_plain_network_answers_new_rows_as_the_blend_does(labelled, data, heads, table, device):
    config(labelled(table), data, [*LAYERS, *heads], **KEYS)
    blend = train(BLEND, "train.distill=false", "--device", device, out="blend")
    result = train(BLEND, "--device", device)
    assert result["valid"] == blend["valid"] and result["distill"]["is_close"]
    assert result["distill"]["rows"] == 30 and result["distill"]["agreement"] > 0.97
    assert "members" not in manifest() and tensors()["0.weight"].shape[1] == 12
    assert Path("run/weights.bin").stat().st_size == 4 * result["distill"]["parameters"]
    ours, theirs = (predictions(run, "new.csv").select_dtypes("number") for run in ("run", "blend"))
    assert list(ours) == list(theirs) and ((ours - theirs).abs().mean() < 0.2 * theirs.std()).all()
    assert package.load("run/weights.bin").predict("new.csv") == package.load("run").predict("new.csv")


def test_the_run_answers_out_of_fold_and_an_export_does_not():
    result = train()
    assert score("run")["rmse"] == pytest.approx(result["valid"]["rmse"], rel=1e-4)
    assert json.loads(nettrain("importance", "run", "--json").stdout)[0]["column"] in ("a", "b")
    nettrain("export", "run", "-o", "model.safetensors")
    assert "distilled on its training rows" in refusal("eval", "model.safetensors")
    assert score("net.yaml", "new.csv", "--weights", "run/weights.bin") == score("run", "new.csv")


def test_held_out_rows_are_scored_by_the_student():
    result = train("train.folds=null", "data.valid=0.2", "data.test=new.csv")
    assert result["distill"]["is_close"] and result["distill"]["rows"] == 60
    assert result["test"]["rmse"] == pytest.approx(score("run/weights.bin")["rmse"], rel=1e-5)
    assert result["valid"]["rmse"] == pytest.approx(score("run", "data.test=null")["rmse"], rel=1e-5)


def test_a_student_that_is_not_close_leaves_the_blend_the_model_until_a_better_one_is_trained():
    train("train.distill=false", out="blend")
    shown = nettrain("train", "net.yaml", "train.distill.learning_rate=1e-6", "--out", "run")
    assert "the teacher stays the model" in shown.stderr and "is not close" in shown.stdout
    assert outcome("run") == outcome("blend") and not package.load("run")._model.distilled
    train("--resume")
    train(out="whole")
    assert outcome("run") == outcome("whole") != outcome("blend")
    train("--resume", "train.distill=false")
    assert outcome("run") == outcome("blend") and not package.load("run")._model.distilled


def test_a_stopped_student_resumes_exactly():
    whole, finish = train(BLEND, out="whole"), StudentTraining._finish_epoch

    def finish_and_stop(training, end):
        if training.progress.epoch == 2:
            signal.raise_signal(signal.SIGTERM)
        finish(training, end)

    with patch.object(StudentTraining, "_finish_epoch", finish_and_stop):
        nettrain("train", "net.yaml", BLEND, "--out", "run", status=143)
    assert "has not finished" in nettrain("eval", "run").stderr
    for _ in range(2):
        assert train(BLEND, "--resume") == whole | {"run": "run"}
        assert outcome("run") == outcome("whole")
    train(BLEND, "train.epochs=8", "--resume")
    assert outcome("run")[0] != outcome("whole")[0] and package.load("run")._model.distilled


def test_the_student_learns_the_refitted_model_and_follows_it_past_the_last_day(table):
    table = table.assign(day=range(300))
    table.loc[280::2, ["shop", "y"]] = "new", 160
    config(table.assign(y=table.y + table.day / 10), {"time": "day"}, [*LAYERS, "mse"], refit=True, **KEYS)
    rows(100, 1).assign(day=340, shop=["new", "p"] * 50).to_csv("new.csv", index=False)
    assert train()["valid"] == train("train.distill=false", out="blend")["valid"]
    model = package.load("run")._model
    assert model.distilled and model.refitted and model.encoding.rows == 300
    ours, theirs = (predictions(run, "new.csv").prediction for run in ("run", "blend"))
    assert (ours - theirs).abs().mean() < 0.2 * theirs.std()


def test_the_threshold_is_the_student_s_too(table):
    config(classes(table), {}, [*LAYERS, "softmax"], threshold="f1", **KEYS)
    assert train()["valid"]["threshold"] == package.load("run/weights.bin").threshold
    train("train.threshold=0.9", "--resume")
    assert package.load("run").threshold == manifest()["threshold"] == 0.9 and manifest()["distilled"]


def test_train_init_takes_the_network_that_the_config_has():
    train()
    assert "8 of the network's 8 tensors" in nettrain("train", "net.yaml", "train.init=run").stderr
    keys = ["network.0={dense: 12}", "train.folds=null", "train.distill=false", "train.learning_rate=0"]
    train("train.init=run", *keys, out="next")
    assert outcome("next")[0] == outcome("run")[0]


def test_some_mixed_rows_lie_past_the_latest_date(table):
    config(table.assign(day=pd.date_range("2020-01-01", periods=300)), {}, ["mse"])
    dataset = loaded()
    before = dataset.train.examples["numbers"].copy()
    after = with_later_times(dataset.train.examples, dataset.encoding, None, np.random.default_rng(0))[
        "numbers"
    ]
    (place,) = np.flatnonzero((after != before).any(axis=0))
    assert dataset.encoding.source_columns()["input"]["numbers"][place] == "day"
    assert 15 < (after[:, place] > before[:, place].max()).sum() < 45


def test_mixed_rows_keep_each_cell_whole_and_leave_out_rows_of_no_weight(table):
    table = table.assign(w=np.arange(300) % 2, a=np.arange(300))
    config(table, {"weight": "w", "scale": "none"}, ["mse"])
    dataset, bases = loaded(), np.arange(1, 300, 2)
    mixed = mixed_rows(dataset.train.examples, bases, dataset.encoding, 2000, np.random.default_rng(0))
    columns = np.array(dataset.encoding.source_columns()["input"]["numbers"])
    assert (mixed["numbers"][:, columns == "shop"].sum(axis=1) == 1).all()
    assert set(mixed["numbers"][:, columns == "a"].ravel()) == set(bases)
    assert len(np.unique(mixed["numbers"], axis=0)) > 600
    assert train("data.scale=standard", "train.folds=2", "train.distill.rows=200")["distill"]["rows"] == 30


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["train.folds=null"], "train.distill goes by validation scores"),
        (["data.text=shop"], "train.distill mixes the cells of a table"),
        (["train.blend={data.scale: [robust, none]}"], "train.blend varies data.scale"),
        (["train.distill.network=[mse]"], "the student gets those of the teacher"),
        (["train.distill.network=[max_pool]"], "max_pool"),
        (["network.2=reconstruct"], "train.distill teaches a student classes, tags or numbers"),
    ],
)
def test_what_cannot_be_distilled_is_refused_before_any_work(keys, message):
    assert message in refusal("train", "net.yaml", *keys, "--out", "run")
    assert not Path("run").exists()


def test_the_reader_in_the_docs_predicts_as_nettrain_does(table):
    random = np.random.default_rng(0)
    days = random.integers(18_000, 19_000, 300)
    table = table.assign(c=table.c.mask(table.c > 1), code=[f"k{n % 150}" for n in range(300)], day=days)
    table = table.assign(shop=table.shop.mask(table.c < -1))
    config(table.assign(day=days.astype("datetime64[D]")), {"categorical": "code"}, [*LAYERS, "mse"], **KEYS)
    train("train.distill={rows: 1000, epochs: 3, tolerance: 1}", out="birds")
    nettrain("export", "birds", "-o", "birds.bin")
    page = (Path(__file__).parents[2] / "docs/distilling.md").read_text()
    exec(page.partition("```python")[2].partition("logits =")[0], reader := {})
    (target,) = manifest("birds.json")["targets"]
    assert {each["op"] for each in reader["manifest"]["inputs"]} >= {"embedding", "missing", "equals", "sin"}
    cells = table.astype(object).where(table.notna(), None).to_dict("records")
    found = [reader["outputs"](row)[0] * target["scale"] + target["center"] for row in cells]
    assert found == pytest.approx(list(predictions("birds.bin").prediction), rel=1e-4)
