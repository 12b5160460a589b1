"""Every kind of input, crossed with folds, a blend, resuming, refitting and export."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import nettrain as package
from nettrain.data.features.ngrams import ngrams_of
from tests.commands.running import nettrain, outcome, score, train
from tests.commands.stopping import interrupt
from tests.mixed.listings import listings, onnx_inputs, onnx_outputs, padded

pytest.importorskip("soundfile")
POOLED = [{"conv": 4}, "global_pool"]
# Each kind's columns, its keys, its first layers, and what `from_onnx` calls each of its ONNX inputs
KINDS = {
    "table": (["size", "colour"], {}, [], {"numbers": "numbers", "categories": "categories"}),
    "n-grams": (["words"], {"text": "words"}, [], {"numbers": "nothing", "ngrams": "ngrams"}),
    "tokens": (
        ["words"],
        {"text": "words", "tokens": "words"},
        [{"embedding": 4}, *POOLED],
        {"tokens": "note/tokens"},
    ),
    "image": (["front"], {"files": "front", "shape": [4, 4, 3]}, POOLED, {"numbers": "photo/numbers"}),
    "sound": (["ring"], {"files": "ring", "audio": {"mels": 8}}, POOLED, {"samples": "bell/samples"}),
    "series": (["steps"], {}, POOLED, {"numbers": "steps"}),
    "vector": (
        ["where"],
        {"inputs": {"place": {"vector": "where"}}},
        [{"dense": 4, "from": "place"}],
        {"place/numbers": "place/numbers"},
    ),
}
WAYS = {
    "folds": ("train.folds=2",),
    "blend": ("train.folds=2", "train.blend={train.learning_rate: [0.01, 0.03]}"),
}


def write(kind, **parts):
    """A file for each part, which gives its rows. Returns all the rows."""
    columns, keys, layers, _ = KINDS[kind]
    rows = listings(40)
    rows["steps"] = [[size, *range(row % 4)] for row, size in enumerate(rows["size"])]
    for name, part in ({"rows": slice(None)} | parts).items():
        rows[[*columns, "kind"]][part].to_parquet(f"{name}.parquet", index=False)
    config = {
        "data": {"train": "rows.parquet", "label": "kind", **keys},
        "network": [*layers, {"dense": 5}, "relu", "softmax"],
        "train": {"epochs": 3, "batch_size": 8, "learning_rate": 0.02},
    }
    Path("net.yaml").write_text(yaml.safe_dump(config))
    return rows


def probabilities(model):
    table = package.load(model, device="cpu").predict("rows.parquet", probabilities=True)
    return np.column_stack([table["p_flat"], table["p_house"]])


def from_onnx(kind, rows):
    nettrain("export", "run", "-o", "model.onnx")
    given = onnx_inputs(rows) | {"nothing": np.zeros((len(rows), 0), np.float32)}
    given["steps"] = padded(list(rows.steps), np.float32("nan"))[:, :, None]
    for text in json.loads(Path("run/weights.json").read_text())["encoding"]["features"].get("texts", ()):
        codes = [
            [at + 1 for at, each in enumerate(text["ngrams"]) if each in ngrams_of(own)] for own in rows.words
        ]
        given["ngrams"] = padded(codes, 0)
    return onnx_outputs("model.onnx", {name: given[own] for name, own in KINDS[kind][3].items()})[
        "probabilities"
    ]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", KINDS)
def test_members_resume_exactly_and_export(kind, way, device):
    rows, keys = write(kind), (*WAYS[way], "--device", device)
    result = train(*keys, out="unbroken")
    interrupt(2, *keys)
    train(*keys, "--resume")
    assert outcome() == outcome("unbroken")
    assert score("run", "--device", device)["nll"] == pytest.approx(result["valid"]["nll"], rel=0.02)
    assert sorted(pd.read_csv("run/out-of-fold.csv").row) == list(range(1, 41))
    nettrain("export", "run", "-o", "model.safetensors")
    np.testing.assert_array_equal(probabilities("model.safetensors"), probabilities("run"))
    np.testing.assert_allclose(from_onnx(kind, rows), probabilities("run"), atol=1e-4)


@pytest.mark.parametrize("way", WAYS)
def test_running_text_is_validated_in_stretches(way, device):
    Path("story.txt").write_text("the cat sat on the mat. " * 10)
    Path("net.yaml").write_text(
        "data: {train: story.txt, format: text, window: 8}\n"
        "network: [embedding: 4, gru: 4, softmax]\n"
        "train: {epochs: 3, batch_size: 4}"
    )
    keys = (*WAYS[way], "--device", device)
    train(*keys, out="unbroken")
    interrupt(2, *keys)
    train(*keys, "--resume")
    assert outcome() == outcome("unbroken")
    assert pd.read_csv("run/out-of-fold.csv").fold.is_monotonic_increasing
    nettrain("export", "run", "-o", "model.onnx")
    found = onnx_outputs("model.onnx", {"tokens": np.array([list("the cat ")], object)})["probabilities"]
    Path("start.txt").write_text("the cat ")
    expected = package.load("run", device="cpu").predict("start.txt")["confidence"]
    np.testing.assert_allclose(found[0].max(axis=1), expected, atol=1e-4)


@pytest.mark.parametrize("residency", ["host", "disk"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_refit_on_a_validation_file_is_a_run_on_both_files(kind, residency):
    if residency == "disk" and kind in ("sound", "series"):
        residency = "device"  # Sequences stay in memory.
    write(kind, early=slice(28), late=slice(28, None))
    keys = ("train.keep=last", f"data.residency={residency}")
    refitted = train(*keys, "data.train=early.parquet", "data.valid=late.parquet", "train.refit=true")
    train(*keys, out="whole")
    assert Path("run/weights.bin").read_bytes() == Path("whole/weights.bin").read_bytes()
    assert score("run")["nll"] == pytest.approx(refitted["valid"]["nll"], rel=1e-4)
