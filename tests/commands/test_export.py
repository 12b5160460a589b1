import hashlib
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from nettrain.errors import ModelError
from nettrain.tasks.models.opening import open_model
from tests.commands.running import INDEX_LEARNER, contents, nettrain, refusal, score, tensors, train

pytestmark = pytest.mark.usefixtures("project")
STORED = {
    "run/checkpoint.safetensors": "run",
    "run/weights.bin": "run/weights.bin",
    "run/weights.json": "run/weights.bin",
    "model.safetensors": "model.safetensors",
}


@pytest.fixture
def exported(project):
    train("train.epochs=1")
    nettrain("export", "run", "-o", "model.safetensors")


def test_the_raw_file_and_its_manifest_have_the_documented_layout():
    train()
    raw, manifest = Path("run/weights.bin").read_bytes(), json.loads(Path("run/weights.json").read_text())
    assert (manifest["format_version"], manifest["sha256"]) == (1, hashlib.sha256(raw).hexdigest())
    assert [tuple(tensor.values()) for tensor in manifest["tensors"]] == [
        ("0.weight", [5, 12], 0),
        ("0.bias", [12], 240),
        ("1.scale", [12], 288),
        ("1.shift", [12], 336),
        ("1.running_mean", [12], 384),
        ("1.running_variance", [12], 432),
        ("4.weight", [12, 3], 480),
        ("4.bias", [3], 624),
    ]
    assert len(raw) == 636
    assert [each["column"] for each in manifest["inputs"]] == ["x", "y", "colour", "colour", "colour"]
    assert (manifest["classes"], manifest["network"][2]) == (["ant", "bee", "cat"], "relu")


def test_very_many_unnamed_columns_share_an_item_of_the_manifest():
    Path("wide.libsvm").write_text("0 1:1\n1 100001:1\n")
    train("data={train: wide.libsvm}", "network=[softmax]", "train.epochs=1")
    (inputs,) = json.loads(Path("run/weights.json").read_text())["inputs"]
    assert (inputs["column"], inputs["op"], inputs["count"]) == ("column_1", "scale", 100_001)
    assert (inputs["fill"], inputs["factor"]) == ([0.5, *[0] * 99_999, 0.5], [1] * 100_001)
    assert score("run/weights.bin", "wide.libsvm") == score("run", "wide.libsvm")


def test_exports_round_trip_with_an_index_table_as_features_by_rows():
    train(*INDEX_LEARNER, "network.0.dense=37")
    nettrain("export", "run", "-o", "model.safetensors")
    nettrain("export", "model.safetensors", "-o", "new/folder/model.bin")
    assert contents("new/folder") == {f"model.{end}": contents()[f"weights.{end}"] for end in ("bin", "json")}
    np.testing.assert_equal(load_file("model.safetensors"), tensors())
    np.testing.assert_equal(tensors()["4.table"].T, open_model(Path("run")).weights["4.table"])
    with safe_open("model.safetensors", "numpy") as file:
        assert file.metadata()["manifest"] == Path("run/weights.json").read_text()
    assert Path("model.safetensors").stat().st_mode == Path("net.yaml").stat().st_mode


@pytest.mark.parametrize(
    "target", ["run/weights.bin", "run/checkpoint.safetensors", "link.bin", "other/weights.bin"]
)
def test_export_never_replaces_a_runs_files(exported, target):
    shutil.copytree("run", "other")
    os.symlink("run/weights.bin", "link.bin")
    before = contents(), contents("other")
    assert "files of the run" in refusal("export", "model.safetensors", "-o", target)
    assert (contents(), contents("other")) == before


def test_export_replaces_an_old_export_but_no_other_json(exported):
    nettrain("export", "run", "-o", "model.bin")
    nettrain("export", "run", "-o", "model.bin")
    Path("mine.json").write_text('{"format_version": 1}')
    assert "mine.json" in refusal("export", "run", "-o", "mine.bin")
    assert "files of the run" in refusal("export", "run", "-o", "run/scores.bin")
    assert ".safetensors" in refusal("export", "run", "-o", "model.pt")


def test_two_networks_of_45_floats_are_told_apart():
    Path("xy.csv").write_text("a,b,y\n0,1,p\n1,0,q\n1,1,r\n")
    for name, (first, second) in {"one": (2, 6), "two": (5, 3)}.items():
        network = f"[dense: {first}, dense: {second}, softmax]"
        Path(f"{name}.yaml").write_text(
            f"data: {{train: xy.csv, test: xy.csv, label: y}}\nnetwork: {network}"
        )
        nettrain("train", f"{name}.yaml", "--out", name)
        assert Path(name, "weights.bin").stat().st_size == 45 * 4
    assert "another network" in refusal("eval", "two.yaml", "--weights", "one/weights.bin")
    assert "another network" in refusal("train", "two.yaml", "train.init=one/weights.bin")
    shutil.copy("two/weights.json", "one")
    assert "sha256" in refusal("eval", "one/weights.bin")


@pytest.mark.parametrize("name", STORED)
def test_a_cut_or_padded_file_is_refused(exported, name):
    whole = Path(name).read_bytes()
    for damaged in (b"", whole[:7], whole[:-4], whole + bytes(4)):
        Path(name).write_bytes(damaged)
        assert name in refusal("eval", STORED[name])


@pytest.mark.parametrize("name", STORED)
def test_a_flipped_bit_is_refused_or_changes_nothing(exported, name):
    """Nothing changes where the bit is in padding, or turns the `e` of a number into `E`."""
    whole, chance, refused = Path(name).read_bytes(), random.Random(0), 0
    original = open_model(Path(STORED[name]))
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        Path(name).write_bytes(damaged)
        try:
            model = open_model(Path(STORED[name]))
        except ModelError:
            refused += 1
        else:
            assert model.to_json() == original.to_json()
            np.testing.assert_equal(model.weights, original.weights)
    assert refused >= 290


def test_a_damaged_checkpoint_is_not_resumed_over(exported):
    Path("run/checkpoint.safetensors").write_bytes(Path("run/checkpoint.safetensors").read_bytes()[:-1])
    before = contents()
    assert "damaged" in refusal("train", "net.yaml", "--out", "run", "--resume")
    assert contents() == before
    assert train("--overwrite")["test"] == score("run")


@pytest.mark.parametrize("name", [name for name in STORED if name != "run/weights.bin"])
def test_a_newer_format_is_refused_by_name(exported, name):
    newer = Path(name).read_bytes().replace(b'"format_version":"1"', b'"format_version":"4"')
    Path(name).write_bytes(newer.replace(b'"format_version": 1', b'"format_version": 4'))
    message = refusal("eval", STORED[name])
    assert f"{name} has format_version 4" in message and "Upgrade" in message


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_number_that_is_not_finite_is_refused(exported, value):
    numbers = np.fromfile("run/weights.bin", "<f4")
    numbers[-5] = value
    numbers.tofile("bare.bin")
    assert "not finite, in 4.weight" in refusal("eval", "net.yaml", "--weights", "bare.bin")


def test_a_bare_file_needs_a_config_and_the_right_length(exported):
    Path("bare.bin").write_bytes(Path("run/weights.bin").read_bytes() + bytes(4))
    assert "--weights" in refusal("eval", "bare.bin")
    assert "640 bytes, but the network needs 636" in refusal("eval", "net.yaml", "--weights", "bare.bin")


def test_files_of_other_programs_are_refused():
    save_file({"weight": np.zeros(3)}, "foreign.safetensors")
    assert "nettrain did not write it" in refusal("eval", "foreign.safetensors")
    Path("huge.safetensors").write_bytes((2**60).to_bytes(8, "little") + b"{}")
    assert "damaged" in refusal("eval", "huge.safetensors")
