"""`train.init` and `frozen`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import (
    INDEX_LEARNER,
    REGRESSION,
    metrics,
    nettrain,
    outcome,
    refusal,
    table_rows,
    tensors,
    train,
    write_table,
)
from tests.commands.stopping import interrupt

pytestmark = pytest.mark.usefixtures("project")
FROZEN = ("network.0.frozen=true", "network.1.frozen=true", "train.weight_decay=0.5")


def manifest(run):
    return json.loads(Path(run, "weights.json").read_text())


def unchanged():
    old, new = tensors("old"), tensors("run")
    return [name for name in new if np.array_equal(new[name], old.get(name))]


def body():
    return [name for name in tensors("old") if not name.startswith("4.")]


def test_every_form_of_a_model_starts_the_same_fresh_run():
    train(out="old")
    nettrain("export", "old", "-o", "model.safetensors")
    shutil.copy("old/weights.bin", "bare.bin")
    train("train.init=old")
    assert [line["epoch"] for line in metrics()] == [1, 2, 3, 4]
    assert metrics()[0]["learning_rate"] == 0.02
    assert metrics()[0]["train"]["nll"] < 0.7 * metrics("old")[0]["train"]["nll"]
    for number, start in enumerate(["old/weights.bin", "model.safetensors", "bare.bin"]):
        train(f"train.init={start}", out=f"run{number}")
        assert outcome(f"run{number}") == outcome()


def test_a_model_brings_its_input_encoding_and_its_classes():
    train(out="old")
    write_table("few.csv", [row for row in table_rows(40, 9) if row["kind"] != "ant"])
    train("train.init=old", "data.train=few.csv", "network.3.dropout=0.5")
    assert [manifest("run")[key] for key in ("inputs", "classes")] == [
        manifest("old")["inputs"],
        ["ant", "bee", "cat"],
    ]


@pytest.mark.parametrize(
    ("old", "new", "classes"),
    [
        ((), ("data.label_map={cat: ant}",), ["ant", "bee"]),
        ((), REGRESSION, []),
        (INDEX_LEARNER, (), ["ant", "bee", "cat"]),
    ],
    ids=["other classes", "to regression", "from an index learner"],
)
def test_the_head_can_be_swapped_over_frozen_layers(old, new, classes):
    train(*old, out="old")
    train(*new, *FROZEN, "train.init={from: old, layers: 4}")
    assert unchanged() == body()
    assert (manifest("run")["classes"], manifest("run")["inputs"]) == (classes, manifest("old")["inputs"])


def test_a_bare_file_may_be_longer_only_with_layers():
    train(*INDEX_LEARNER, out="old")
    shutil.copy("old/weights.bin", "bare.bin")
    assert "bytes" in refusal("train", "net.yaml", "train.init=bare.bin")
    train(*FROZEN, "train.init={from: bare.bin, layers: 2}")
    assert unchanged() == body()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (["train.init=old", "network.2=tanh"], "has relu"),
        (["train.init=old", *REGRESSION], "layers: N"),
        (["train.init={from: old, layers: 1}", "network.0.dense=5"], "size 12"),
        (["train.init=nothing"], "does not exist"),
    ],
)
def test_weights_of_another_network_are_refused(settings, named):
    train("train.epochs=1", out="old")
    assert named in refusal("train", "net.yaml", *settings)


def test_an_index_table_is_refused_for_other_rows():
    train(*INDEX_LEARNER, out="old")
    train(*INDEX_LEARNER, "train.init=old", "network.4.rate=0")
    np.testing.assert_allclose(tensors()["4.table"], tensors("old")["4.table"], atol=1e-6)
    write_table("train.csv", table_rows(150, 5))
    assert "other training rows" in refusal("train", "net.yaml", *INDEX_LEARNER, "train.init=old")


def test_resuming_needs_the_starting_weights_no_longer_but_refuses_other_ones():
    train(out="old")
    train("train.init=old", out="unbroken")
    interrupt(2, "train.init=old")
    Path("old").rename("moved")
    interrupt(2, "train.init=old", "--resume")
    assert "other weights" in refusal("train", "net.yaml", "train.init=unbroken", "--out", "run", "--resume")
    train("train.init=moved", "--resume")
    assert outcome() == outcome("unbroken")
