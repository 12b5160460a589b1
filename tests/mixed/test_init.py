"""What `init` writes for a table with columns of images or sounds, and for labels of unlike kinds."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from nettrain import api
from nettrain.config import load_config
from nettrain.data.source import Files
from tests.commands.running import nettrain, parse_table, refusal, write_table
from tests.pretrained import published
from tests.speech.sounds import save, spoken

ROWS = 80
LIGHT, HIGH = np.arange(ROWS) % 2, np.arange(ROWS) // 2 % 2
SIZE = (2 * HIGH + np.random.default_rng(0).uniform(size=ROWS)).round(3)
BOTH = np.where(LIGHT == HIGH, "same", "other")  # Neither a photo nor a size alone tells anything of it.


@pytest.fixture(autouse=True)
def in_a_new_folder_without_a_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nettrain.tasks.init._has_gpu", lambda: False)


def photos(folder="photos", side=8):
    Path(folder).mkdir()
    for row, light in enumerate(LIGHT):
        pixels = np.random.default_rng(row).integers(0, 60, (side, side, 3), np.uint8) + np.uint8(190 * light)
        Image.fromarray(pixels).save(f"{folder}/{row}.png")
    return [f"{folder}/{row}.png" for row in range(ROWS)]


def clips():
    return [
        str(save(f"clips/{row}.wav", spoken("high" if high else "low") * (1 - row / 200)))
        for row, high in enumerate(HIGH)
    ]


def init(columns, *arguments, labels=("y",)):
    write_table(
        "t.csv", [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )
    nettrain("init", "t.csv", *(f"--label={label}" for label in labels), "--effort=quick", *arguments)
    return load_config("t.yaml")


def train(*overrides):
    return json.loads(nettrain("train", "t.yaml", *overrides, "--out", "run", "--json").stdout)


def test_a_label_that_needs_a_photo_and_a_column_together_is_learnt():
    config = init({"photo": photos(), "size": SIZE, "y": BOTH})
    assert (config.data.files, config.data.inputs["photo"].image) == (None, "photo")
    score = train()["valid"]
    assert (score["rows"], score["mistakes"]["1"]) == (16, 0)


def test_frozen_photos_keep_the_folds_and_the_blend_of_a_table(monkeypatch):
    monkeypatch.setattr("nettrain.recipes.photos._has_hub", lambda: True)
    monkeypatch.setattr("nettrain.recipes.photos.QUICK", "tiny")
    published.resnet(Path("tiny"))
    config = init({"photo": photos(side=40), "size": SIZE, "y": BOTH})
    assert [entry.frozen for entry in config.network if entry.source == "photo"] == [True]
    score = train("data.inputs.photo.shape=[9, 9, 3]", "train.folds=2")["valid"]
    assert (score["rows"], score["mistakes"]["1"]) == (ROWS, 0)


def test_a_photo_a_sound_and_text_with_empty_cells_and_two_heads():
    files = {"photo": ["", "NA", *photos()[2:]], "clip": [*clips()[:-1], ""]}
    remarks = [f"a rather {'big' if high else 'small'} house number {row}" for row, high in enumerate(HIGH)]
    config = init(files | {"remark": remarks, "kind": BOTH, "size": SIZE}, labels=("kind", "size"))
    assert (config.data.inputs["clip"].sound, config.data.text) == ("clip", ("remark",))
    assert set(train("train.epochs=2")["valid"]["heads"]) == {"kind", "size"}
    assert {"prediction_kind", "prediction_size"} <= set(
        parse_table(nettrain("predict", "run", "t.csv").stdout)[0]
    )


@pytest.mark.parametrize("others", [{}, {"size": SIZE}], ids=["alone", "beside a column"])
def test_paths_in_a_table_in_memory_start_from_the_working_directory(others):
    config = api.init(pa.table({"photo": photos(), **others, "y": BOTH}), "y", effort="quick")
    assert ("inputs" if others else "files") in config["data"]
    assert len(api.train(config, "train.epochs=1", out="run").predict(config["data"]["train"])) == ROWS


def test_a_head_without_labels_learns_from_the_files_alone():
    assert init({"photo": photos(), "size": SIZE}, "--head=index_learner", labels=()).data.files == Files(
        "photo"
    )


def test_any_column_names_give_inputs_of_different_names():
    names = ["input", "Front view", "front-view", "写真", "1st", "x", "# a: b\nc"]
    config = init(dict.fromkeys(names, photos()) | {"y": BOTH})
    assert [each.image for each in config.data.inputs.values()] == names
    assert list(config.data.inputs)[1:3] == ["front_view", "front_view_2"]
    nettrain("describe", "t.yaml")


@pytest.mark.parametrize(
    "other",
    [range(ROWS), ["same"] * ROWS, [""] * ROWS, LIGHT + 5],
    ids=["an id", "a constant", "empty", "the label again"],
)
def test_with_nothing_else_to_learn_from_the_column_is_data_files(other):
    config = init({"photo": photos(), "other": other, "y": np.where(LIGHT, "light", "dark")})
    assert (config.data.files, config.data.inputs) == (Files("photo"), {})


def test_the_label_by_another_name_and_a_speaker_are_not_learnt_from():
    columns = {
        "clip": clips(),
        "speaker": [f"s{row // 8}" for row in range(ROWS)],
        "target": HIGH,
        "age": SIZE % 1,
    }
    data = init(columns | {"y": np.where(HIGH, "high", "low")}).data
    assert (list(data.inputs), data.group, data.ignore) == (["clip"], "speaker", ("speaker", "target"))


def test_transcripts_are_learnt_from_their_sounds_alone():
    config = init({"clip": clips(), "size": SIZE, "y": [f"{row // 9} {row % 9}" for row in range(ROWS)]})
    assert (config.data.files, config.head.kind) == (Files("clip"), "ctc")
    assert "one --label" in refusal("init", "t.csv", "--label=y", "--label=size", "-o", "other.yaml")


def test_keys_for_images_move_to_their_inputs(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    data = init(
        {"photo": photos(), "size": SIZE, "y": BOTH}, "data.shape=[6, 6, 1]", "data.augment.flip=true"
    ).data
    assert (data.shape, data.augment) == (None, None)
    assert (data.inputs["photo"].shape, data.inputs["photo"].augment.flip) == ((6, 6, 1), True)


def test_bytes_beside_vectors_or_other_lists():
    columns = {"photo": [Path(path).read_bytes() for path in photos()], "size": SIZE, "y": BOTH}
    vectors = np.random.default_rng(0).normal(size=(ROWS, 5)).tolist()
    for name, lists in {"vectors": vectors, "ragged": [[1.0] * (1 + row % 3) for row in range(ROWS)]}.items():
        pq.write_table(pa.table(columns | {"lists": lists}), f"{name}.parquet")
        nettrain("init", f"{name}.parquet", "--label=y")
        data = load_config(f"{name}.yaml").data
        assert (list(data.inputs), data.ignore) == (["photo"], ("lists",) * (name == "ragged"))
        nettrain("describe", f"{name}.yaml")


def test_inputs_that_the_user_names_get_branches():
    columns = {"words": ["a b", "c"] * 40, "point": [f"[{size}, 1]" for size in SIZE], "y": BOTH}
    init(columns, "data.inputs={said: {text: words}, place: {vector: point}}")
    assert train("train.epochs=40", "train.learning_rate=0.02")["valid"]["mistakes"]["1"] == 0


@pytest.mark.parametrize(
    ("a", "b", "heads"),
    [
        (BOTH, SIZE, ["softmax", "mse"]),
        (SIZE, np.arange(ROWS) % 3, ["mse", "softmax"]),
        (BOTH, np.where(HIGH, "high", "low"), ["softmax", "softmax"]),
        (SIZE, SIZE[::-1], ["mse"]),
        (np.arange(ROWS) % 3, np.arange(ROWS) % 5, ["mse"]),
        (LIGHT, HIGH, ["multilabel"]),
    ],
)
def test_labels_of_unlike_kinds_get_a_head_each(a, b, heads):
    config = init({"x": SIZE * 2, "a": a, "b": b}, labels="ab")
    assert [entry.layer.kind for entry in config.network[-len(heads) :]] == heads
    assert config.data.label == (None if heads[1:] else ("a", "b"))


def test_two_heads_of_a_table_learn_under_folds_and_a_blend():
    init(
        {"x": SIZE, "kind": ["", *np.where(HIGH, "high", "low")[1:]], "price": SIZE**2},
        labels=("kind", "price"),
    )
    scores = train("train.folds=2", "train.epochs=60")["valid"]["heads"]
    assert scores["kind"]["mistakes"]["1"] == 0 and scores["price"]["rmse"] < 0.1 * np.std(SIZE**2)
