"""One model of columns, a text, a photo, a sound and a vector, with two heads, through every command."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import yaml

import nettrain as package
from nettrain.data import applying
from nettrain.data.features.ngrams import ngrams_of
from tests.commands.running import nettrain, outcome, refusal, score, train
from tests.commands.stopping import interrupt
from tests.mixed.listings import CONFIG, RATE, listings, onnx_inputs, onnx_outputs, write

soundfile = pytest.importorskip("soundfile")
KEYS = ("photo.image", "note.text", "bell.sound", "place.vector")
ANSWERS = ["p_kind_flat", "p_kind_house", "prediction_price"]


def answers(model, data, device="cpu"):
    return (
        package.load(model, device=device).predict(data, probabilities=True).to_pandas()[ANSWERS].to_numpy()
    )


def test_it_learns_labels_that_need_several_inputs_together(device):
    write(count=200)
    listings(100, seed=1).to_csv("new.csv", index=False)
    train("train.epochs=25", "--device", device)
    heads = score("run", "new.csv", "--device", device)["heads"]
    assert heads["kind"]["nll"] < 0.1  # Either input alone leaves 0.69.
    assert heads["price"]["rmse"] < 7  # Without any one of its three inputs it is 10 or more.


def test_every_command_takes_it(device):
    write(gaps=True)
    on = ("--device", device)
    described = nettrain("describe", "net.yaml").stdout
    assert "the input photo: pixels of a 4 × 4 × 3 image" in described and "label, 2 classes" in described
    nettrain("check", "net.yaml", *on)
    result = train(*on)
    assert score("run", *on)["loss"] == pytest.approx(result["valid"]["loss"], rel=0.02)
    nettrain("predict", "run", "rows.csv", "-o", "out.csv", *on)
    assert list(pd.read_csv("out.csv")) == ["id", "prediction_kind", "confidence_kind", *ANSWERS]
    nettrain("embed", "run", "rows.csv", "--layer", "shared", "-o", "shared.npy", *on)
    assert np.load("shared.npy").shape == (64, 24)
    columns = {each["column"] for each in json.loads(nettrain("importance", "run", "--json", *on).stdout)}
    assert columns == {"size", "colour", "front", "words", "ring", "where"}
    nettrain("report", "run", "-o", "report.html")
    assert "price" in Path("report.html").read_text()
    nettrain("sweep", "net.yaml", "train.learning_rate=0.01,0.02", "--out", "sweep", *on)
    for name in ("model.bin", "model.safetensors"):
        nettrain("export", "run", "-o", name)
        np.testing.assert_array_equal(answers(name, "rows.csv"), answers("run", "rows.csv"))
    manifest = json.loads(Path("model.json").read_text())
    assert manifest["named_inputs"]["photo"]["input_shape"] == [4, 4, 3]
    assert manifest["heads"]["kind"]["classes"] == ["flat", "house"]


def test_onnx_gives_the_same_answers_also_for_missing_inputs():
    rows = write(gaps=True)
    train()
    nettrain("export", "run", "-o", "model.onnx")
    outputs = onnx_outputs("model.onnx", onnx_inputs(rows))
    assert list(outputs) == ["probabilities_kind", "prediction_price"]
    np.testing.assert_allclose(np.hstack(list(outputs.values())), answers("run", "rows.csv"), 1e-4, 1e-4)


def test_a_stopped_run_ends_as_an_unbroken_one(device):
    write(gaps=True)
    train("--device", device, out="unbroken")
    interrupt(2, "--device", device)
    train("--resume", "--device", device)
    assert outcome() == outcome("unbroken")


def test_a_row_has_one_answer_however_it_is_given(monkeypatch):
    rows = write(gaps=True)
    train()
    expected = answers("run", "rows.csv")
    rows[rows.columns[::-1]].assign(where=rows["where"].map(json.loads, "ignore")).to_parquet("rows.parquet")
    as_bytes = rows.assign(front=rows.front.map(lambda path: Path(path).read_bytes(), "ignore"))
    for data in ("rows.parquet", rows, as_bytes):
        np.testing.assert_allclose(answers("run", data), expected, 1e-5, 1e-5)
    for row in range(5):  # Each of the first four lacks another input, so that its whole column is empty.
        np.testing.assert_allclose(answers("run", rows[row : row + 1]), expected[row : row + 1], 1e-5, 1e-5)
    monkeypatch.setattr(applying, "MIXED_CHUNK", 5)
    np.testing.assert_allclose(answers("run", "rows.csv"), expected, 1e-5, 1e-5)


def test_rows_on_disk_train_as_those_in_memory():
    write(gaps=True)
    train("data.residency=host", out="memory")
    train("data.residency=disk")
    assert outcome() == outcome("memory")


def test_named_inputs_need_no_other_columns():
    rows = write(gaps=True)
    train("data.ignore=[size, colour]", "network.7.concat=[seen, read, heard, place]")
    nettrain("export", "run", "-o", "model.onnx")
    inputs = {name: each for name, each in onnx_inputs(rows).items() if "/" in name}
    outputs = np.hstack(list(onnx_outputs("model.onnx", inputs).values()))
    np.testing.assert_allclose(outputs, answers("run", "rows.csv"), 1e-4, 1e-4)


def test_a_later_run_starts_from_it():
    write()
    train()
    listings(seed=1).rename(columns={"front": "picture"}).to_csv("new.csv", index=False)
    train(
        "train.init=run",
        "data.train=new.csv",
        "data.inputs.photo.image=picture",
        "train.learning_rate=1e-30",
        out="later",
    )
    np.testing.assert_allclose(answers("later", "new.csv"), answers("run", listings(seed=1)), 1e-5, 1e-5)
    other = ("data.inputs.place={text: where}", "train.init=run")
    assert "place (vector)" in refusal("train", "net.yaml", *other)


def test_a_changed_photo_changes_the_training_data():
    write()
    interrupt(2)
    for row in range(1, 64, 2):
        shutil.copy("files/0-0.png", f"files/0-{row}.png")
    assert "holds other rows" in refusal("train", "net.yaml", "--out", "run", "--resume")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.inputs.photo.image=back", "no column 'back', which `data.inputs.photo` names"),
        ("network.10.softmax.label=knd", "no column 'knd', which a head's `label` names"),
        ("data.inputs.photo.text=words", "image and text are both given"),
        ("data.inputs.photo.window=3", "data.inputs.photo: an input of the kind image takes no window"),
        ("data.inputs.note.augment={noise: 1}", "takes no augment.noise"),
        ("data.inputs.bell.augment={flip: true}", "takes no change of pictures"),
        ("data.inputs.place.vector=words", "rows.csv:2: the model takes column 'words' as lists of numbers"),
        ("data.inputs.place={kind: colour, column: where}", "no plugin defines the kind 'colour'"),
        ("data.inputs.note.text=kind", "is also the label"),
        ("data.inputs.input={text: words}", "inputs has one called 'input'"),
        ("data.inputs.bell.end=size", "start is missing"),
    ],
)
def test_a_wrong_key_is_named(key, message):
    write()
    assert message in refusal("describe", "net.yaml", key)


def test_a_lost_file_or_column_is_named_with_its_line():
    rows = write(gaps=True)
    train("train.epochs=1")
    rows.drop(columns="ring").to_csv("mute.csv", index=False)
    assert "lacks the column 'ring', which the model's input bell" in refusal("predict", "run", "mute.csv")
    rows.drop(columns="price").to_csv("free.csv", index=False)
    assert "lacks the label column 'price', which" in refusal("eval", "run", "free.csv")
    Path("files/0-8.png").unlink()
    assert "rows.csv:10: there is no file" in refusal("predict", "run", "rows.csv")


def test_a_table_from_python_or_without_a_header_trains_as_its_file():
    rows = write(gaps=True)
    train()
    config = yaml.safe_load(CONFIG)
    package.train(config | {"data": config["data"] | {"train": rows}}, out="from python", device="cpu")
    assert outcome("from python") == outcome()
    rows.to_csv("bare.csv", index=False, header=False)
    by_position = [f"data.inputs.{key}={at}" for at, key in enumerate(KEYS, 4)]
    labels = ["network.10.softmax.label=8", "network.11.mse.label=9"]
    train("data.train=bare.csv", "data.header=false", "data.id=1", *by_position, *labels, out="bare")
    assert outcome("bare")[0] == outcome()[0]
    assert score("bare", "bare.csv")["loss"] == score("run", "rows.csv")["loss"]


def test_stretches_of_one_recording_are_an_input():
    rows = write(gaps=True)
    train()
    sounds = [soundfile.read(path, dtype="int16")[0] if path else [] for path in rows.ring.fillna("")]
    soundfile.write("all.wav", np.concatenate(sounds).astype(np.int16), RATE)
    ends = np.cumsum(list(map(len, sounds))) / RATE
    rows.assign(ring=rows.ring.mask(rows.ring.notna(), "all.wav"), a=np.r_[0, ends[:-1]], b=ends).to_csv(
        "cut.csv", index=False
    )
    train("data.train=cut.csv", "data.inputs.bell.start=a", "data.inputs.bell.end=b", out="cut")
    assert outcome("cut") == outcome()
    np.testing.assert_array_equal(answers("cut", "cut.csv"), answers("run", "rows.csv"))


def test_copies_stay_on_one_side_whatever_their_files_are_called():
    rows = write(count=40)
    for column, suffix in (("front", "png"), ("ring", "wav")):
        for row in range(40):
            shutil.copy(rows[column][row], f"files/copy-{row}.{suffix}")
    copies = rows.assign(
        front=rows.front.str.replace("0-", "copy-"), ring=rows.ring.str.replace("0-", "copy-")
    )
    pd.concat([rows, copies]).to_csv("rows.csv", index=False)
    train("data.valid=null", "train.folds=4", "train.epochs=1")
    folds = pd.read_csv("run/out-of-fold.csv").sort_values("row").fold.to_numpy()
    assert len(set(folds)) == 4 and (folds[:40] == folds[40:]).all()


def test_it_takes_time_weights_folds_and_a_refit_together():
    rows = write(gaps=True)
    rows.assign(day=np.arange(64)[::-1], w=np.arange(64) % 3).to_csv("rows.csv", index=False)
    keys = ("data.valid=null", "data.time=day", "data.weight=w", "train.folds=2", "train.refit=true")
    result = train(*keys)
    assert pd.read_csv("run/out-of-fold.csv").row.max() <= 32  # The latest half, which the file has first
    assert score("run")["loss"] == pytest.approx(result["valid"]["loss"], rel=1e-4)


def test_onnx_takes_the_ngrams_of_several_texts_at_any_width():
    rows = write().assign(title=lambda rows: rows.colour + " one")
    rows.to_csv("rows.csv", index=False)
    keys = (
        "data.text=[words, title]",
        "data.inputs={}",
        "data.ignore=[front, ring, where]",
        "data.label=kind",
    )
    train(*keys, "network=[softmax]")
    nettrain("export", "run", "-o", "model.onnx")
    rows["words"] = "poor so fine so so"  # longer than any training text
    texts = json.loads(
        onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map["texts"]
    )
    codes = np.zeros((len(rows), 2, 40), np.int64)
    for at, text in enumerate(texts):
        for row, cell in enumerate(rows[text["column"]]):
            own = [code for code, each in enumerate(text["ngrams"], 1) if each in ngrams_of(cell)]
            codes[row, at, : len(own)] = own
    assert np.count_nonzero(codes[0, 0]) > texts[0]["slots"]
    inputs = {"numbers": rows[["size", "price"]].to_numpy(np.float32), "ngrams": codes.reshape(len(rows), -1)}
    found = onnx_outputs("model.onnx", inputs | {"categories": rows[["colour"]].to_numpy(object)})
    expected = package.load("run", device="cpu").predict(rows)["p_house"]
    np.testing.assert_allclose(found["probabilities"][:, 1], expected, atol=1e-5)
