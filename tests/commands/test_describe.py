import json
import os
from pathlib import Path

import pytest

from tests.commands.running import REGRESSION, nettrain, refusal, train

pytestmark = pytest.mark.usefixtures("project")


def describe(*overrides):
    return json.loads(nettrain("describe", "net.yaml", *overrides, "--json").stdout)


def test_json():
    before, found = sorted(os.listdir()), describe()
    assert found["data"]["train"] == {"rows": 150, "features": 5, "missing_cells": 0}
    assert (found["data"]["test"]["rows"], found["data"]["classes"]) == (61, ["ant", "bee", "cat"])
    assert [(each["kind"], each["shape"], each["parameters"]) for each in found["layers"]] == [
        ("dense", [12], 72),
        ("batch_norm", [12], 48),
        ("relu", [12], 0),
        ("dropout", [12], 0),
        ("softmax", [3], 39),
    ]
    assert found["parameters"] == 159
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize("overrides", [(), ("data.id=[]", "data.categorical=id", "network.4=index_learner")])
def test_offsets_are_those_of_the_raw_file(overrides):
    found = describe(*overrides)
    train("train.epochs=1", *overrides)
    manifest = json.loads(Path("run/weights.json").read_text())
    assert [tensor for layer in found["layers"] for tensor in layer["tensors"]] == manifest["tensors"]
    assert 4 * found["parameters"] == Path("run/weights.bin").stat().st_size


def test_for_people():
    lines = [" ".join(line.split()) for line in nettrain("describe", "net.yaml").stdout.splitlines()]
    assert {"train 150 5 0", "Classes (3): ant, bee, cat", "4 softmax label_smoothing: 0.0 3 39 480"} <= set(
        lines
    )
    assert "Targets: size" in nettrain("describe", "net.yaml", *REGRESSION).stdout


def test_names_cannot_steer_the_terminal():
    assert "\x1b" not in nettrain("describe", "net.yaml", 'data.label_map={ant: "\\e]0;title\\a"}').stdout


def test_a_network_too_large_for_this_machine_is_described_and_one_too_large_for_any_is_refused(monkeypatch):
    assert "GB of memory" in refusal("describe", "net.yaml", "network.0.dense=1e12")
    monkeypatch.setattr("nettrain.tasks.describe.memory_limit", lambda: 10**9)
    found = describe("network.0.dense=1e8")
    assert found["training_bytes"] > 4 * found["parameters"] > 10**9
    assert "Warning: Training needs about" in nettrain("describe", "net.yaml", "network.0.dense=1e8").stderr
    assert "Warning" not in nettrain("describe", "net.yaml").stderr


def test_it_refuses_and_warns_as_training_does():
    assert refusal("describe", "net.yaml", "network.2=glu", "network.0.dense=7").startswith(
        "override 'network.2=glu'"
    )
    assert "10,000" in refusal("describe", "net.yaml", "network.2={repeat: {times: 1e9, layers: [relu]}}")
    assert "auc needs two classes" in refusal("describe", "net.yaml", "train.metric=auc")
    assert "Warning" in nettrain("describe", "net.yaml", "network.3={dense: 3}").stderr
