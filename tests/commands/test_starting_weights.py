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
    score,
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


def test_a_kept_head_refuses_its_targets_in_another_order():
    several = "data.ignore=kind", "network.4=mse"
    train(*several, "data.label=[size, y]", out="old")
    message = refusal("train", "net.yaml", *several, "data.label=[y, size]", "train.init=old")
    assert "predicts 'size', 'y'. Give those in that order" in message


def test_a_kept_head_takes_the_name_of_its_new_target():
    train(*REGRESSION, out="old")
    write_table("new.csv", [row | {"mass": row["size"] + 1} for row in table_rows(40, 9)])
    keys = (
        "data.train=new.csv",
        "data.label=mass",
        "data.ignore=[kind, size]",
        "data.valid=null",
        "data.test=null",
    )
    train(*REGRESSION, *keys, "train.init=old")
    assert manifest("run")["targets"] == [manifest("old")["targets"][0] | {"column": "mass"}]


def test_what_a_models_encoding_overrules_is_said():
    train(out="old")
    write_table("wide.csv", [row | {"extra": at} for at, row in enumerate(table_rows(40, 9))])
    told = nettrain("train", "net.yaml", "train.init=old", "data.train=wide.csv", "data.scale=robust").stderr
    assert "data.scale has no effect" in told and "no inputs for 'extra'" in told
    told = nettrain("train", "net.yaml", "train.init=old").stderr
    assert "no effect" not in told and "no inputs" not in told


def test_a_models_input_cannot_be_ignored():
    train(out="old")
    assert "learnt from 'x', which cannot" in refusal(
        "train", "net.yaml", "train.init=old", "data.ignore=[size, x]"
    )


def test_bare_weights_of_a_run_that_started_from_a_model_are_scored_with_its_encoding():
    train(out="old")
    write_table("far.csv", [row | {"x": row["x"] + 5} for row in table_rows(40, 9)])
    expected = train("train.init=old", "data.train=far.csv")["test"]
    shutil.copy("run/weights.bin", "bare.bin")
    assert score("run/config.yaml", "--weights", "bare.bin") == expected
