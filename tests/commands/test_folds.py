"""`train.folds` and `train.blend`, through the commands."""

import itertools
import json
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.config import load_config
from nettrain.data import read
from nettrain.data.source import Source
from nettrain.engine import Engine, Predictor
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.tasks.training.signals import Stopped
from nettrain.tasks.training.train import train as train_in_python
from tests.commands.running import (
    REGRESSION,
    metrics,
    nettrain,
    parse_table,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)
from tests.cuda.emulation import emulated_backend

pytestmark = pytest.mark.usefixtures("project")

FOLDS = ("train.folds=3", "data.valid=null", "data.test=null")
BLEND = (
    *FOLDS,
    "train.blend={network.0.dense.size: [3, 12], train.learning_rate: [0.02, 0.1]}",
)


def out_of_fold(run="run"):
    return parse_table(Path(run, "out-of-fold.csv").read_text())


def manifest(run="run"):
    return json.loads(Path(run, "weights.json").read_text())


def nll(table, rows):
    return -np.mean([np.log(float(each[f"p_{row['kind']}"])) for each, row in zip(table, rows, strict=True)])


@pytest.mark.parametrize("settings", [FOLDS, BLEND, (*BLEND, "train.ensemble=2")])
def test_the_validation_score_is_that_of_the_out_of_fold_rows(settings):
    result = train(*settings)
    assert result["valid"]["rows"] == result["train"]["rows"] == 150
    assert result["valid"]["nll"] == pytest.approx(nll(out_of_fold(), table_rows(150, 0)), rel=1e-5)
    assert score("run")["nll"] == pytest.approx(result["valid"]["nll"], rel=1e-5)
    assert score("run", "train.csv")["nll"] != pytest.approx(result["valid"]["nll"], rel=1e-3)


def test_folds_alone_are_a_plain_ensemble_of_the_best_epoch():
    result = train(*FOLDS, "train.epochs=12", "train.metric=nll", "train.learning_rate=0.3")
    assert result["valid"]["nll"] == pytest.approx(min(line["valid"]["nll"] for line in metrics()), rel=1e-6)
    assert manifest()["format_version"] == 1 and "members" not in manifest()
    assert {tensor["name"].split(".")[0] for tensor in manifest()["tensors"]} == {
        "member0",
        "member1",
        "member2",
    }
    Path("run/weights.bin").rename("bare.bin")
    assert score("run/config.yaml", "test.csv", "--weights", "bare.bin") == score("run", "test.csv")


def test_a_member_never_sees_its_own_folds_labels():
    settings = (
        *FOLDS,
        "data.split=last",
        "train.keep=last",
        "network.0={columns: [steps, splits], name: first}",
    )
    train(*settings)
    rows = table_rows(150, 0)
    write_table(
        "train.csv", [row | {"kind": "ant" if row["x"] > 1 else "cat"} for row in rows[:50]] + rows[50:]
    )
    train(*settings, out="other")
    ours, others = ([row | {"label": "", "loss": ""} for row in out_of_fold(run)] for run in ("run", "other"))
    assert ours[:50] == others[:50]
    assert ours[50] != others[50]


def test_coin_flips_score_as_chance():
    random = np.random.default_rng(0)
    columns = {f"x{at}": random.normal(size=400).round(3) for at in range(8)} | {
        "kind": random.integers(2, size=400)
    }
    write_table(
        "coins.csv", [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )
    nettrain("init", "coins.csv", "--label", "kind", "--effort", "quick")
    arguments = (
        "train",
        "coins.yaml",
        "train.epochs=25",
        "train.keep=last",
        "train.patience=null",
        "train.blend=null",
    )
    result = json.loads(nettrain(*arguments, "train.folds=3", "--json").stdout)
    assert result["train"]["nll"] < 0.5  # It does learn its own rows.
    assert abs(result["valid"]["auc"] - 0.5) < 0.09 and result["valid"]["nll"] > np.log(2)


def test_folds_keep_class_shares_or_groups_or_order():
    def folds(*settings):
        train(*FOLDS, "train.epochs=1", *settings, "--overwrite")
        return [int(row["fold"]) for row in out_of_fold()]

    rows = table_rows(150, 0)
    assert set(Counter(zip(folds(), (row["kind"] for row in rows), strict=True)).values()) == {16, 17}
    assert len(set(zip(folds("data.group=colour"), (row["colour"] for row in rows), strict=True))) == 3
    assert folds("data.split=last") == [1] * 50 + [2] * 50 + [3] * 50
    assert "3 training groups, too few for 4 folds" in refusal(
        "train", "net.yaml", "data.group=colour", "train.folds=4"
    )


def test_out_of_fold_rows_are_numbered_as_in_the_file():
    write_table(
        "train.csv", [row | {"kind": ""} if at == 1 else row for at, row in enumerate(table_rows(150, 0))]
    )
    train(*FOLDS, "train.epochs=1")
    assert [int(row["row"]) for row in out_of_fold()] == [1, *range(3, 151)]


@pytest.mark.parametrize("folds", ["3", "null"])
def test_validation_data_gives_the_score_and_makes_the_choices(folds):
    result = train(*BLEND, "data.valid=valid.csv", f"train.folds={folds}")
    assert result["valid"]["rows"] == 45
    assert result["valid"]["nll"] == pytest.approx(score("run", "valid.csv")["nll"], rel=1e-5)
    assert Path("run/out-of-fold.csv").exists() == (folds == "3")


def test_a_blend_beats_each_setting_and_keeps_only_what_it_uses():
    result = train(*BLEND, *REGRESSION)
    assert result["valid"]["rmse"] <= min(line["valid"]["rmse"] for line in metrics())
    members = manifest()["members"]
    assert manifest()["format_version"] == 2 and 3 < len(members) < 12
    assert sum(member["weight"] for member in members) == pytest.approx(1)
    described = json.loads(nettrain("describe", "net.yaml", *BLEND, *REGRESSION, "--json").stdout)
    assert Path("run/weights.bin").stat().st_size < 4 * described["parameters"]


def test_a_blend_is_the_weighted_average_of_its_members_everywhere():
    train(*BLEND, *REGRESSION)
    predicted = [
        float(row["prediction"]) for row in parse_table(nettrain("predict", "run", "test.csv").stdout)
    ]
    model = read_checkpoint(Path("run/checkpoint.safetensors")).model
    examples, members = read(Source(Path("test.csv")), model.encoding, "required"), []
    for network in model.network.members:
        (engine := Engine(network, CpuBackend())).load(model.weights)
        members.append(
            model.encoding.signature.target.numbers.restore(Predictor(engine).outputs(examples))[:, 0]
        )
    weights = [member["weight"] for member in manifest()["members"]]
    np.testing.assert_allclose(predicted, np.average(members, 0, weights), rtol=1e-6)
    for name in ("model.bin", "model.safetensors"):
        nettrain("export", "run", "-o", name)
        assert (
            score(name, "test.csv")
            == score("run", "test.csv")
            == score("run/config.yaml", "test.csv", "--weights", name)
        )
    nettrain("embed", "run", "test.csv", "--layer", "first", "-o", "first.npy")
    assert np.load("first.npy").shape == (61, sum(each.shape_of("0")[0] for each in model.network.members))
    Path("model.json").unlink()
    assert "only the manifest lists" in refusal(
        "eval", "run/config.yaml", "test.csv", "--weights", "model.bin"
    )


def test_a_blend_that_keeps_one_setting_is_exported_as_that_setting():
    result = nettrain(
        "train", "net.yaml", *FOLDS, "train.blend={train.learning_rate: [1e30, 0.05]}", "--out", "run"
    )
    assert "train.learning_rate=1.0e+30 diverged" in result.stderr
    assert (manifest()["format_version"], manifest()["config"]["train"]["learning_rate"]) == (1, 0.05)
    assert score("run/weights.bin", "test.csv") == score("run", "test.csv")


def test_an_override_takes_its_key_out_of_the_blend():
    Path("net.yaml").write_text(
        Path("net.yaml").read_text()
        + "  blend: {train.learning_rate: [1e-3, 0.1], network.3.dropout.rate: [0, 0.5]}"
    )
    assert load_config("net.yaml").train.blend["train.learning_rate"] == (0.001, 0.1)
    assert list(load_config("net.yaml", ["network.3.dropout=0.1"]).train.blend) == ["train.learning_rate"]
    assert load_config("net.yaml", ["network.3=relu", "train.learning_rate=1"]).train.blend is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["train.blend={train.epochs: [1, 2]}"], "cannot vary 'train.epochs'"),
        (["train.blend={train.seed: [1, 1]}"], "different values"),
        (["train.blend={train.learning_rate: [0.1, quick]}"], "train.learning_rate must be a number"),
        (["train.blend={network.9.dense: [1, 2]}"], "has no item '9'"),
        (["train.blend={network.4: [softmax, mse]}"], "the same head"),
        (["train.blend={train.seed: [1, 2]}", "data.valid=null"], "there is no data.valid"),
        (["train.folds=200", "train.ensemble=200"], "40,000 networks"),
        (["train.folds=3", "network.4=index_learner"], "train.folds averages predictions"),
        (["train.folds=151"], "too few for 151 folds"),
    ],
)
def test_refusals(settings, message):
    assert message in refusal("train", "net.yaml", *settings)
    assert not list(Path().glob("runs/*"))


def test_a_changed_training_file_has_no_out_of_fold_score():
    train(*FOLDS, "train.epochs=1")
    write_table("train.csv", table_rows(150, 0)[::-1])
    assert "has changed since training" in refusal("eval", "run")


@pytest.mark.parametrize("blocks", [1, 7])
def test_a_stopped_blend_resumes_to_the_same_bytes(blocks, device, monkeypatch):
    monkeypatch.setattr("nettrain.engine.training.trainer.BLOCK_ROWS", 3 * 16 * 3)
    settings = (
        *FOLDS,
        "train.average=0.8",
        "train.blend={train.batch_size: [16, 24], network.3.dropout: [0.1, 0.3]}",
    )
    train(*settings, "--device", device, out="whole")
    counter = itertools.count(1)

    def stop(progress):
        if next(counter) == blocks:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Stopped):
        train_in_python("net.yaml", settings, out=Path("run"), device=device, watch=stop)
    assert score("run", "test.csv")["rows"] == 61
    for _ in range(2):  # The second time it has finished.
        train(*settings, "--device", device, "--resume")
        assert metrics() == metrics("whole")
        for name in ("weights.bin", "out-of-fold.csv", "scores.json"):
            assert Path("run", name).read_bytes() == Path("whole", name).read_bytes()
    assert train(*settings, "train.epochs=5", "--device", device, "--resume")["epochs"] == 5


@pytest.mark.parametrize("other", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_gpu_trains_a_blend_as_the_cpu_does(other, monkeypatch):
    """The rows come from the host, so that each fold's are gathered there."""
    first = (
        "network.0={columns: {encoding: [bins, steps, waves], size: 4}}",
        "network.1={dense: 12}",
        "network.2=tanh",
    )
    blend = "train.blend={network.0.columns.l1: [0, 0.1], network.3.dropout: [0.1, 0.3]}"
    settings = (
        *FOLDS,
        *first,
        *REGRESSION,
        blend,
        "train.epochs=2",
        "train.average=0.5",
        "train.optimizer=sgd",
    )
    settings += "train.precision=float32", "data.residency=host"
    train(*settings, out="cpu")
    if other == "emulated":
        monkeypatch.setattr("nettrain.tasks.training.train.open_backend", lambda *_: emulated_backend())
    train(*settings, "--device", "cuda")
    ours, right = ([float(row["prediction"]) for row in out_of_fold(run)] for run in ("run", "cpu"))
    np.testing.assert_allclose(ours, right, rtol=1e-5)


def test_members_can_encode_their_numbers_in_different_ways():
    onnxruntime = pytest.importorskip("onnxruntime")
    common = *FOLDS, *REGRESSION, "network.0={columns: steps}", "network.1={dense: 9}", "train.epochs=2"
    train(*common, "train.blend={data.scale: [robust, none], data.bins: [4, null]}", "train.learning_rate=0")
    first = manifest()["members"][0]["setting"]
    train(*common, *(f"{key}={json.dumps(value)}" for key, value in first.items()), out="alone")
    own = [each for span in manifest()["members"][0]["inputs"] for each in manifest()["inputs"][slice(*span)]]
    assert own == manifest("alone")["inputs"] and len(own) < len(manifest()["inputs"])
    blend, alone = (read_checkpoint(Path(run, "checkpoint.safetensors")).model for run in ("run", "alone"))
    np.testing.assert_array_equal(blend.weights["member0.0.low"], alone.weights["member0.0.low"])

    nettrain("export", "run", "-o", "model.onnx")
    rows = table_rows(61, 2)
    inputs = {
        "numbers": np.float32([[row["x"], row["y"]] for row in rows]),
        "categories": [[row["colour"]] for row in rows],
    }
    (served,) = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
    predicted = parse_table(nettrain("predict", "run/weights.bin", "test.csv").stdout)
    np.testing.assert_allclose(served[:, 0], [float(row["prediction"]) for row in predicted], rtol=1e-5)
