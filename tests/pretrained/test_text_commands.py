"""A pretrained text encoder through the command line. No test reaches the hub."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.commands.running import nettrain, outcome, refusal, score, tensors, train

tokenizers = pytest.importorskip("tokenizers")

from tests.pretrained import encoders  # noqa: E402

NEW = ["good", "", "a bad night at the café 🙂", "good day " * 30]
ALONE = """\
data: {train: texts.csv, label: mood, text: note, ignore: [photo, size], valid: 0.25}
network: [pretrained: encoder, softmax]
train: {epochs: 3, batch_size: 5, learning_rate: 0.01, schedule: constant, keep: last}
"""
MIXED = """\
data:
  train: texts.csv
  valid: 0.25
  inputs: {photo: {image: photo}, note: {text: note}}
network:
  - {pretrained: tiny, from: photo, frozen: true, name: seen}
  - {pretrained: encoder, from: note, name: read}
  - concat: [input, seen, read]
  - dense: 8
  - {relu: {}, name: shared}
  - softmax: {label: mood}
  - {mse: {label: price}, from: shared, loss_factor: 0.5}
train: {epochs: 2, batch_size: 5, schedule: constant, keep: last}
"""


@pytest.fixture
def texts(photos):
    lines = ["mood,note,photo,size"]
    for at in range(16):
        mood, shade = ("good", "bad")[at % 2], ("dark", "light")[at % 2]
        note = "" if at == 5 else f"{'abcdefghijklmnop'[at]} {mood} {'day ' * (at % 4)}"
        lines.append(f"{mood},{note},photos/{shade}/{at}.png,{at % 3}")
    Path("texts.csv").write_text("\n".join(lines))
    Path("new.jsonl").write_text("\n".join(json.dumps({"note": text}) for text in NEW))
    Path("net.yaml").write_text(ALONE)
    return encoders.encoder(Path("encoder"), pooling="mean_tokens")


def outputs(command, *arguments):
    nettrain(command, *arguments, "-o", "outputs.npy")
    return np.load("outputs.npy")


@pytest.mark.parametrize("frozen", ["true", "1", "false"])
def test_a_run_and_its_exports_need_the_hub_no_more(texts, frozen, device):
    keys = (f"network.0.frozen={frozen}", "--device", device)
    train(*keys, out="whole")
    train(*keys, "train.epochs=1")
    start = load_file("encoder/model.safetensors")
    shutil.rmtree("encoder")
    logged = train(*keys, "--resume")["valid"]
    assert outcome() == outcome("whole")
    for block, entry in enumerate(("0.8", "0.18")):
        published = start[f"encoder.layer.{block}.intermediate.dense.weight"].T
        assert np.array_equal(tensors()[f"{entry}.weight"], published) == (
            frozen in ("true", "1")[: 2 - block]
        )
    nettrain("export", "run", "-o", "model.safetensors")
    for model in (["model.safetensors"], ["net.yaml", keys[0], "--weights", "run/weights.bin"]):
        assert score(*model)["nll"] == pytest.approx(logged["nll"], rel=1e-3, abs=1e-6)
    train("train.init={from: run, layers: 1}", "train.epochs=1", out="again")


@pytest.mark.parametrize("titles", [[], ["Notes of this week", ""]])
def test_a_file_of_one_column_is_read_whole_where_two_inputs_take_that_column(texts, titles):
    notes = ["good, bad; good", "day", "a note today", "a good day"]
    Path("new.csv").write_text("\n".join([*titles, "note", *notes]))
    Path("new.jsonl").write_text("\n".join(json.dumps({"note": text}) for text in notes))
    network = "[{pretrained: encoder, from: words, name: read}, {concat: [input, read]}, softmax]"
    train("data.inputs={words: {text: note}}", f"network={network}", "train.epochs=1")
    assert np.array_equal(outputs("predict", "run", "new.csv"), outputs("predict", "run", "new.jsonl"))


@pytest.mark.parametrize(("frozen", "entry"), [("true", "0.25"), ("1", "0.13")])
def test_the_frozen_blocks_run_once(texts, frozen, entry):
    said = nettrain("train", "net.yaml", f"network.0.frozen={frozen}", "train.epochs=1").stderr
    assert f"frozen up to entry {entry}," in said


def test_a_tokenizers_package_of_another_interface_is_refused_with_the_cure(texts, monkeypatch):
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    assert "pip install 'tokenizers<1'" in refusal("train", "net.yaml")


def test_only_the_vectors_of_tokens_that_were_met_move(texts):
    start = load_file("encoder/model.safetensors")["embeddings.word_embeddings.weight"]
    good, unmet = (encoders.token_ids(texts, text)[1] for text in ("good", "東"))
    for keys, out in (([], "sparse"), (["train.embedding_updates=dense"], "dense")):
        train("train.weight_decay=0.1", *keys, out=out)
        moved = (tensors(out)["0.0.table"] != start).any(axis=1)
        assert moved[good] and moved[unmet] == (out == "dense")


def test_embed_gives_the_published_vectors_and_a_long_text_is_cut_with_a_note(texts):
    train("network.0.frozen=true", "train.epochs=1")
    steps = [encoders.steps_by_numpy(texts, encoders.token_ids(texts, text, 24)) for text in NEW]
    vectors = [each.mean(axis=0) / np.linalg.norm(each.mean(axis=0)) for each in steps]
    np.testing.assert_allclose(outputs("embed", "run", "new.jsonl"), vectors, atol=1e-5)
    assert "1 text(s) are cut off at the `window` of 24" in nettrain("predict", "run", "new.jsonl").stderr


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_onnx_takes_the_ids_of_its_own_tokenizer(texts, kind):
    runtime = pytest.importorskip("onnxruntime")
    encoders.encoder(Path(kind), kind, pooling="cls_token")
    train(f"network.0.pretrained={kind}", "data.window=20", "train.epochs=1")
    nettrain("export", "run", "-o", "model.onnx")
    session = runtime.InferenceSession("model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    ids = [each.ids for each in tokenizers.Tokenizer.from_str(metadata["tokenizer"]).encode_batch(NEW)]
    assert json.loads(metadata["window"]) == [len(ids[0])] == [20]
    (found,) = session.run(None, {"token_ids": np.array(ids)})
    np.testing.assert_allclose(found, outputs("predict", "run", "new.jsonl"), atol=1e-5)


def test_it_reads_a_named_text_beside_a_photo_and_columns(texts):
    lines = Path("texts.csv").read_text().splitlines()
    Path("texts.csv").write_text("\n".join(f"{line},{at or 'price'}" for at, line in enumerate(lines)))
    Path("net.yaml").write_text(MIXED)
    train(out="whole")
    train("train.epochs=1")
    train("--resume")
    assert outcome() == outcome("whole")
    assert len(nettrain("predict", "run", "texts.csv").stdout.splitlines()) == 17
    assert "note" in nettrain("importance", "run").stdout
    runtime = pytest.importorskip("onnxruntime")
    nettrain("export", "run", "-o", "model.onnx")
    assert "note/token_ids" in [each.name for each in runtime.InferenceSession("model.onnx").get_inputs()]


def test_the_other_commands_take_it(texts):
    for command in ("describe", "check", "bench"):
        nettrain(command, "net.yaml")
    train("train.folds=2", "train.blend={network.0.frozen: [true, false]}", "train.epochs=1")
    assert score("run")["rows"] == 4
    assert "running text" in refusal("generate", "run")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.window=41", "reads from 3 to 40 tokens"),
        ("data.tokens=words", "brings its own tokenizer"),
        ("data.text=[]", "Name it as `data.text`"),
        ("data.ignore=[photo]", "move the text to `data.inputs`"),
        ("network.0={pretrained: tiny, pool: mean}", "conv needs an image"),
    ],
)
def test_keys_that_do_not_suit_it_are_refused(texts, key, message):
    assert message in refusal("train", "net.yaml", key)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "mpnet"}, "BERT, DistilBERT, RoBERTa and XLM-R"),
        ("config.json", {"model_type": "bert", "hidden_act": "relu"}, "bert with hidden_act relu"),
        ("modules.json", [{"type": "os.system"}], "modules system"),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "the pooling lasttoken"),
        ("tokenizer.json", {}, "is not this network's tokenizer"),
    ],
)
def test_another_architecture_is_refused(texts, file, content, message):
    (texts / file).write_text(json.dumps(content))
    assert message in refusal("train", "net.yaml")
