import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import nettrain as api
from nettrain.tasks.training import train as training
from tests.commands.running import (
    INDEX_LEARNER,
    KINDS,
    REGRESSION,
    metrics,
    nettrain,
    outcome,
    own_scores,
    parse_table,
    refusal,
    score,
    tensors,
    train,
)
from tests.commands.stopping import interrupt
from tests.cuda.emulation import emulated_backend

pytestmark = pytest.mark.usefixtures("project")
THREE = "train.ensemble=3"
HEADS = {"softmax": (), "mse": REGRESSION}


def raw(run="run"):
    return Path(run, "weights.bin").read_bytes()


def outputs(*model, device="cpu"):
    nettrain("predict", *model, "test.csv", "-o", "out.npy", "--device", device)
    return np.load("out.npy")


def column(name):
    return [row[name] for row in parse_table(Path("test.csv").read_text())]


def with_members(*settings):
    """An ensemble in `run`, and the runs of its members trained alone."""
    settings = (*settings, "train.keep=last")
    train(*settings, THREE, "train.seed=2")
    return [train(*settings, f"train.seed={seed}", out=None)["run"] for seed in (6, 7, 8)]


@pytest.mark.parametrize("head", HEADS)
def test_it_is_its_members_one_after_another_and_predicts_their_mean(head, device):
    members = with_members(*HEADS[head], "--device", device)
    assert raw() == b"".join(map(raw, members))
    mean = np.mean([outputs(member) for member in members], axis=0)
    np.testing.assert_allclose(outputs("run", device=device), mean, rtol=1e-5, atol=1e-6)
    found = score("run", "--device", device)
    if head == "mse":
        errors = mean[:, 0] - np.array(column("size"), float)
        assert found["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    else:
        labels = [KINDS.index(kind) for kind in column("kind")]
        assert found["nll"] == pytest.approx(-np.log(mean[range(len(mean)), labels]).mean(), rel=1e-5)
        assert found["mistakes"] == {"1": (mean.argmax(axis=1) != labels).sum()}
    measure = "rmse" if head == "mse" else "nll"
    own = [metrics(member)[-1]["train"][measure] for member in members]
    assert metrics()[-1]["train"][measure] == pytest.approx(np.mean(own))


def test_its_features_are_those_of_its_members_side_by_side():
    features = [
        api.load(run, device="cpu").embed("test.csv", layer="first") for run in (*with_members(), "run")
    ]
    np.testing.assert_array_equal(features[-1], np.hstack(features[:-1]))


def test_the_best_epoch_is_that_of_the_whole_ensemble(device):
    result = train(
        THREE, "train.metric=nll", "train.epochs=12", "train.learning_rate=0.2", "--device", device
    )
    logged = [line["valid"] for line in metrics()]
    assert own_scores(result["valid"]) == min(logged, key=lambda valid: valid["nll"])
    assert score("run", "valid.csv", "--device", device) == result["valid"]


def test_the_nll_survives_probabilities_that_underflow():
    train(THREE)
    weights = tensors()
    for name, values in weights.items():
        values *= not name.endswith(("4.weight", "4.bias"))
    for member, gap in enumerate((500, 300, 400)):
        weights[f"member{member}.4.bias"][0] = gap
    np.concatenate([values.ravel() for values in weights.values()]).tofile("far.bin")
    Path("three.yaml").write_text(Path("net.yaml").read_text() + "  ensemble: 3\n")
    wrong = np.mean([kind != KINDS[0] for kind in column("kind")])
    assert score("three.yaml", "--weights", "far.bin")["nll"] == pytest.approx(wrong * (300 + np.log(3)))


@pytest.mark.parametrize("head", HEADS)
def test_every_export_is_the_same_model(head):
    train(THREE, *HEADS[head])
    for suffix in ("bin", "safetensors", "onnx"):
        nettrain("export", "run", "-o", f"m.{suffix}")
    shutil.copy("m.bin", "bare.bin")
    expected = outputs("run")
    for model in (["m.bin"], ["m.safetensors"], ["--weights", "bare.bin", "run/config.yaml"]):
        np.testing.assert_array_equal(outputs(*model), expected)
    feeds = {"numbers": np.array([column("x"), column("y")], "f4").T, "categories": np.c_[column("colour")]}
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, feeds)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    assert "an ensemble of 3, but train.ensemble is 1" in refusal("eval", "net.yaml", "--weights", "m.bin")


def test_describe_and_report_take_it():
    train(THREE)
    assert (
        json.loads(nettrain("describe", "net.yaml", THREE, "--json").stdout)["parameters"] == len(raw()) // 4
    )
    nettrain("report", "run")
    assert "ensemble: 3" in Path("report.html").read_text("utf-8")


def test_a_stopped_ensemble_ends_as_an_unbroken_one(device):
    settings = (THREE, "--device", device)
    train(*settings, out="unbroken")
    for block in (2, 6):
        interrupt(block, *settings, "--resume")
    assert "train.ensemble was 3 and is now 2" in refusal(
        "train", "net.yaml", "train.ensemble=2", "--out", "run", "--resume"
    )
    train(*settings, "--resume")
    assert outcome() == outcome("unbroken")


def test_it_starts_from_one_network_or_from_as_many_members():
    still = ("train.learning_rate=0", "network.1=relu")
    train("network.1=relu", out="one"), train("network.1=relu", THREE, out="three")
    assert raw(train(*still, THREE, "train.init=one", out=None)["run"]) == raw("one") * 3
    assert raw(train(*still, THREE, "train.init=three", out=None)["run"]) == raw("three")
    shutil.copy("one/weights.bin", "bare.bin")
    for start in ("one", "bare.bin"):
        weights = tensors(train(*still, THREE, f"train.init={{from: {start}, layers: 1}}", out=None)["run"])
        np.testing.assert_array_equal(weights["member2.0.weight"], tensors("one")["0.weight"])
        assert (weights["member2.4.weight"] != weights["member1.4.weight"]).all()
    assert "an ensemble of 3, but train.ensemble is 1" in refusal(
        "train", "net.yaml", *still, "train.init=three"
    )


def test_a_member_that_diverges_ends_the_run():
    assert "diverged" in refusal("train", "net.yaml", THREE, "train.learning_rate=1e30", status=1)


def test_an_index_learner_is_refused():
    message = refusal("train", "net.yaml", THREE, *INDEX_LEARNER)
    assert "nettrain embed" in message
    assert "train.init" in message


def test_the_cuda_back_end_matches_the_cpu(monkeypatch):
    settings = ("train.ensemble=2", "train.epochs=2", "train.batch_size=75", "train.precision=float32")
    expected = train(*settings, "train.optimizer=sgd", "data.test=null", out="cpu")["valid"]
    monkeypatch.setattr(training, "open_backend", lambda *_: emulated_backend())
    found = train(*settings, "train.optimizer=sgd", "data.test=null")["valid"]
    assert found == expected | {"nll": pytest.approx(expected["nll"], rel=1e-5)}
