import json
import signal
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import nettrain as package
from nettrain.backends import open_backend
from nettrain.tasks.distilling.answers import outputs_of
from nettrain.tasks.models.opening import open_model
from nettrain.tasks.training.progress import Progress
from tests.commands.running import nettrain, outcome, refusal, score, tensors, train
from tests.cuda.emulation import emulated_backend
from tests.validation.tables import coin_flips, config, loaded, predictions

KEYS = {"epochs": 5, "batch_size": 64, "learning_rate": 0.1}
TEACHERS = {
    "teachers": [{"network": ["neighbors"]}],
    "network": [{"dense": 32}, "tanh"],
    "rows": 3000,
    "epochs": 10,
    "batch_size": 64,
}


def rows(count, seed):
    """The label is a product, which no straight line can follow."""
    table = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (count, 2)).round(3), columns=["a", "b"])
    return table.assign(y=table.a * table.b)


def classes(table):
    return table.assign(y=np.where(table.y > 0, "same", "other"))


@pytest.fixture(autouse=True)
def table(in_own_folder):
    rows(100, 1).to_csv("new.csv", index=False)
    config(table := rows(256, 0), {}, ["neighbors"], **KEYS)
    return table


def test_it_answers_by_the_weighted_vote_that_its_raw_file_holds(table, device):
    config(table.assign(w=np.arange(256) % 3), {"weight": "w", "scale": "none"}, ["neighbors"], **KEYS)
    train("--device", device)
    held, new = tensors(), rows(100, 1)
    assert held["0.mass"].ravel() == pytest.approx(np.arange(256) % 3 / 2)
    distances = np.linalg.norm(
        (new[["a", "b"]].to_numpy() @ held["0.weight"])[:, None] - held["0.keys"], axis=2
    )
    votes = np.exp(-np.maximum(distances, 1e-3**0.5)) * held["0.mass"].T
    found = predictions("run", "new.csv").prediction
    assert found.to_numpy() == pytest.approx(votes @ table.y.to_numpy() / votes.sum(axis=1), abs=1e-4)
    assert score("run", "new.csv")["rmse"] < 0.3 * new.y.std()
    nettrain("export", "run", "-o", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    given = {each.name: new[["a", "b"]].to_numpy("f4") for each in session.get_inputs()}
    assert session.run(None, given)[0].ravel() == pytest.approx(found.to_numpy(), abs=1e-4)


@pytest.mark.parametrize("data", [{}, {"tags": ";"}], ids=["classes", "tags"])
def test_it_learns_classes_and_tags_in_folds(data, table, device):
    config(classes(table), data, ["neighbors"], folds=2, **KEYS)
    assert train("--device", device)["valid"]["auc"] > 0.95
    assert all(mass.sum() == 128 for name, mass in tensors().items() if name.endswith("mass"))
    assert nettrain("check", "net.yaml").exit_code == 0


def test_many_classes_get_the_same_votes_from_a_product_as_from_sums(table, monkeypatch):
    config(table.assign(y=pd.cut(table.a, 6, labels=list("uvwxyz"))), {}, ["neighbors"], **KEYS)
    nll, by_product = train()["train"]["nll"], package.load("run", device="cpu").predict_array("new.csv")
    monkeypatch.setattr("nettrain.layers.heads.neighbors.FEW_VALUES", 6)
    assert train(out="sums")["train"]["nll"] == pytest.approx(nll, rel=1e-3)
    by_sums = package.load("run", device="cpu").predict_array("new.csv")
    assert by_sums.shape == (100, 6) and by_sums == pytest.approx(by_product, abs=1e-5)


def test_a_transfer_row_is_answered_by_one_fold_and_on_average_by_all(table, device):
    config(table, {}, [{"neighbors": "numbers"}], folds=4, **KEYS)
    train()
    model, backend = open_model(Path("run"), None), open_backend(device, "float32")
    examples = loaded("data.test=new.csv").test.examples.take(np.arange(8).repeat(500))
    whole = outputs_of(model, examples, backend).reshape(8, 500)
    drawn = outputs_of(model, examples, backend, np.random.default_rng(0)).reshape(8, 500)
    spread = drawn.std(axis=1)
    assert (spread > 100 * whole.std(axis=1)).all() and (spread > 1e-4).all()
    assert (np.abs(drawn.mean(axis=1) - whole[:, 0]) < 4 * spread / 500**0.5).all()


def test_no_row_votes_for_itself_in_training_or_out_of_fold():
    config(coin_flips(256, columns=3), {}, ["neighbors"], folds=2, **KEYS)
    result = train()
    assert min(result["train"]["nll"], result["valid"]["nll"]) > 0.6


def test_it_resumes_exactly():
    train("data.valid=0.2", out="whole")
    finish = Progress.finish_epoch

    def finish_and_stop(progress, scores):
        if progress.epoch == 1:
            signal.raise_signal(signal.SIGTERM)
        return finish(progress, scores)

    with patch.object(Progress, "finish_epoch", finish_and_stop):
        nettrain("train", "net.yaml", "data.valid=0.2", "--out", "run", status=143)
    train("data.valid=0.2", "--resume")
    assert outcome("run") == outcome("whole")


def holds_rows(path):
    return any(each["name"].endswith("keys") for each in json.loads(Path(path).read_text())["tensors"])


def test_a_teacher_passes_on_what_it_knows_but_not_its_rows(table):
    config(classes(table), {}, ["softmax"], folds=2, threshold="f1", distill=TEACHERS, **KEYS)
    classes(rows(100, 1)).to_csv("new.csv", index=False)
    result = train()
    assert result["valid"]["auc"] > 0.95 and score("run", "new.csv")["auc"] > 0.95
    assert score("run")["nll"] == pytest.approx(result["valid"]["nll"], rel=1e-4)
    assert result["valid"]["threshold"] == package.load("run").threshold
    nettrain("export", "run/checkpoint.safetensors", "-o", "blend.bin")
    assert not holds_rows("run/weights.json") and not holds_rows("blend.json")
    assert train("--resume") == result
    assert "has not trained these" in refusal(
        "train", "net.yaml", "train.distill.teachers=[{train.seed: 1}]", "--out", "run", "--resume"
    )
    assert train("train.distill=false", "train.epochs=6", "--resume")["valid"]["auc"] < 0.7


def test_teachers_are_refitted_too(table):
    config(table, {}, ["mse"], folds=2, refit=True, distill=TEACHERS | {"tolerance": 10}, **KEYS)
    assert train()["valid"]["rmse"] == pytest.approx(score("run")["rmse"], rel=1e-4)
    assert score("run", "new.csv")["rmse"] < 0.4 * table.y.std() and not holds_rows("run/weights.json")


def test_where_the_student_fails_the_model_and_its_score_are_those_without_the_teachers(table):
    config(table, {}, ["mse"], folds=2, distill=TEACHERS, **KEYS)
    result, plain = train("train.distill.learning_rate=1e-7"), train("train.distill=false", out="plain")
    assert not result["distill"]["is_close"] and not holds_rows("run/weights.json")
    assert (
        result["valid"]["rmse"]
        == pytest.approx(plain["valid"]["rmse"])
        == pytest.approx(score("run")["rmse"])
    )


def test_a_blend_may_mix_it_with_the_plain_head_and_its_student_holds_no_rows(table):
    blend = "train.blend={network.0: [mse, neighbors]}"
    assert train("network.0=mse", "train.folds=2", blend)["valid"]["rmse"] < 0.3 * table.y.std()
    assert holds_rows("run/weights.json")
    train("train.folds=2", f"train.distill={json.dumps(TEACHERS | {'teachers': []})}", out="small")
    assert not holds_rows("small/weights.json")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["train.accumulate=2"], "neighbors"),
        (["network=[neighbors, {reconstruct: {}, from: input}]"], "cannot include neighbors"),
        (
            ["network.0=mae", "train.folds=2", "train.distill.teachers=[{network.0: neighbors}]"],
            "that key to []",
        ),
        (["train.folds=2", "train.distill.teachers=[{train.epochs: 1}]"], "cannot vary 'train.epochs'"),
    ],
)
def test_what_has_no_meaning_is_refused(keys, message):
    assert message in refusal("train", "net.yaml", *keys)


def test_the_generated_kernels_train_a_teacher_and_its_student_as_numpy_does(table, monkeypatch):
    student = TEACHERS | {"network": [{"dense": 4}], "rows": 64, "epochs": 1, "tolerance": 100}
    config(classes(table[:48]), {}, ["softmax"], folds=2, epochs=2, batch_size=16, distill=student)
    expected = train("train.precision=float32", "train.optimizer=sgd", "train.learning_rate=0.5", out="numpy")
    monkeypatch.setattr("nettrain.tasks.training.train.open_backend", lambda *_: emulated_backend())
    found = train("train.precision=float32", "train.optimizer=sgd", "train.learning_rate=0.5")
    assert found["valid"]["nll"] == pytest.approx(expected["valid"]["nll"], rel=1e-3)
    assert found["distill"] == pytest.approx(expected["distill"], abs=1e-3)
