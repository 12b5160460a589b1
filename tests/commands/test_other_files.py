"""A trained model on files that are saved another way, or have moved."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import (
    INDEX_LEARNER,
    nettrain,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)

pytestmark = pytest.mark.usefixtures("project")
HINT = "add data.KEY=VALUE to this command"


def test_a_label_map_can_be_given_to_eval():
    expected = train()["test"]
    write_table("dots.csv", [row | {"kind": row["kind"] + "."} for row in table_rows(61, 2)])
    assert HINT in refusal("eval", "run", "dots.csv")
    mapping = "data.label_map={ant.: ant, bee.: bee, cat.: cat}"
    assert score("run", "dots.csv", mapping) == expected
    assert score("net.yaml", "dots.csv", mapping, "--weights", "run/weights.bin") == expected


def test_predict_and_embed_take_the_keys_that_their_errors_ask_for():
    days = [{"day": f"2021-{1 + at % 12:02}-{1 + at % 11:02}"} for at in range(150)]
    rows = [row | day for row, day in zip(table_rows(150, 0), days, strict=True)]
    write_table("train.csv", rows)
    train("data.valid=0.2", "data.test=null")
    write_table("clean.csv", [rows[0] | {"x": ""}, *rows[1:]])
    rows = [row | {"day": "/".join(reversed(row["day"].split("-")))} for row in rows]
    write_table("typed.csv", [rows[0] | {"x": "pending"}, *rows[1:]])
    keys = "data.dates={day: '%d/%m/%Y'}", "data.missing=[pending]"
    assert HINT in refusal("predict", "run", "typed.csv", keys[0])
    assert HINT in refusal("embed", "run", "typed.csv", keys[1], "-o", "typed.npy")
    assert (
        nettrain("predict", "run", "typed.csv", *keys).stdout
        == nettrain("predict", "run", "clean.csv").stdout
    )
    nettrain("embed", "run", "typed.csv", *keys, "-o", "typed.npy")
    nettrain("embed", "run", "clean.csv", "-o", "clean.npy")
    np.testing.assert_array_equal(np.load("typed.npy"), np.load("clean.npy"))


@pytest.mark.parametrize(
    "override",
    ["data.scale=none", "data.label=colour", "data.valid=0.5", "train.seed=1", "network.0.dense=3"],
)
def test_what_was_learnt_cannot_be_overridden(override):
    train()
    assert "was fixed when the model was trained" in refusal("eval", "run", override)


def test_a_fraction_is_found_again_in_a_training_file_that_has_moved():
    expected = train("data.test=0.3")["test"]
    Path("train.csv").rename("rate=1.csv")
    assert "data.train=PATH" in refusal("eval", "run")
    assert score("run", "data.train=rate=1.csv") == expected
    assert score("run", "rate=1.csv")["rows"] == 150


def test_bare_weights_take_any_override_of_their_config():
    expected = train("network.0.dense=5")["test"]
    shutil.copy("run/weights.bin", "bare.bin")
    assert score("net.yaml", "--weights", "bare.bin", "network.0.dense=5") == expected


def test_neighbours_may_have_a_label_that_the_training_table_lacked():
    expected = train(*INDEX_LEARNER, "data.valid=null", out="labelled")["test"]
    write_table("plain.csv", table_rows(150, 0), ["id", "x", "y", "colour", "size"])
    train(*INDEX_LEARNER, "data.train=plain.csv", "data.label=null", "data.valid=null", "data.test=null")
    arguments = "run", "test.csv", "--neighbors", "train.csv"
    assert "data.label=COLUMN" in refusal("eval", *arguments)
    assert score(*arguments, "data.label=kind") == expected


def test_a_runs_own_config_stands_for_it_and_onnx_is_not_a_model():
    expected = train()["test"]
    assert score("run/config.yaml") == expected
    nettrain("export", "run", "-o", "model.bin")
    Path("model.onnx").write_bytes(b"\x08")
    assert "ONNX runtime" in refusal("eval", "model.onnx")


def test_pixels_of_0_to_1_for_a_model_of_bytes_are_refused():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 4, 4), np.uint8)
    for name, array in {
        "x": pixels,
        "y": np.arange(20) % 2,
        "dim": pixels / 255,
        "wide": pixels + 0.0,
    }.items():
        np.save(name, array)
    Path("net.yaml").write_text("data: {train: {inputs: x.npy, labels: y.npy}}\nnetwork: [softmax]\n")
    train("train.epochs=1")
    assert "Multiply them by 255" in refusal("predict", "run", "dim.npy")
    assert "Warning" not in nettrain("predict", "run", "wide.npy").stderr


def test_a_count_of_classes_suits_labels_that_are_words():
    train("data.classes=3")
    train("data.classes=3", "train.epochs=5", "--resume")
    assert score("run", "--confusion")["confusion"]["classes"] == ["ant", "bee", "cat"]
    assert "not among the classes" in refusal("train", "net.yaml", "data.classes=2")


def test_a_file_keeps_the_keys_that_the_config_set_for_it_alone():
    rows = table_rows(61, 2)
    write_table("test.csv", [rows[0] | {"x": ""}, *rows[1:]])
    write_table("marked.csv", [rows[0] | {"x": -999}, *rows[1:]])
    train("data.test={file: marked.csv, missing: [-999]}")
    assert score("run", "marked.csv") == score("run", "test.csv")
    assert nettrain("predict", "run", "marked.csv").stdout == nettrain("predict", "run", "test.csv").stdout
