"""The format conll, a tag for each word, and entities."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nettrain.config import load_config
from nettrain.engine import Engine, Predictor
from nettrain.entities import entities_in, entity_f1
from nettrain.tasks.training.job import new_job
from tests.commands.running import nettrain, outcome, refusal, score, train

tokenizers = pytest.importorskip("tokenizers")

from tests.pretrained import encoders  # noqa: E402

SENTENCES = [
    "Ada/B-person King/I-person saw/O Rome/B-place",
    "in/O Rome/B-place Paris/B-place",
    "Ada/B-person",
    "NA/O #/O saw/O Paris/B-place ./O",
]
TAGS = ("O", "B-a", "I-a", "B-b", "I-b", "E-a", "S-a")
NETWORKS = {
    "scratch": "[embedding: 16, {lstm: {size: 8, bidirectional: true}}, softmax]",
    "encoder": "[{pretrained: encoder, pool: none, rate_factor: 0.3}, softmax]",
}


def conll(separator="\t", ending="\n", gap=""):
    lines = (
        line for each in SENTENCES * 4 for line in (*each.replace("/", separator + "\0").split(" "), gap)
    )
    return "".join(line.replace("\0", "").replace("_", " ") + ending for line in lines)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encoders.encoder(Path("encoder"))
    Path("names.conll").write_text(conll())
    Path("net.yaml").write_text(
        f"data: {{train: names.conll, valid: names.conll}}\nnetwork: {NETWORKS['encoder']}\n"
        "train: {epochs: 20, batch_size: 4, learning_rate: 0.02, schedule: constant}"
    )


def predicted(file):
    return list(csv.DictReader(nettrain("predict", "run", file).stdout.splitlines()))


def codes(text):
    """A | starts another sentence."""
    words = text.split()
    firsts = [not at or word[0] == "|" for at, word in enumerate(words)]
    return np.array([TAGS.index(word.lstrip("|")) for word in words]), np.array(firsts)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-a I-a O B-b", [(0, 1, "a"), (3, 3, "b")]),
        ("O I-a I-a B-a I-b", [(1, 2, "a"), (3, 3, "a"), (4, 4, "b")]),
        ("B-a |I-a I-a", [(0, 0, "a"), (1, 2, "a")]),
        ("B-a E-a I-a S-a S-a O", [(0, 1, "a"), (2, 2, "a"), (3, 3, "a"), (4, 4, "a")]),
        ("O O", []),
    ],
)
def test_entities(tags, expected):
    assert entities_in(TAGS, *codes(tags)) == expected


def test_an_entity_counts_only_with_its_type_and_both_ends():
    true, firsts = codes("B-a I-a O B-b O B-a")
    assert entity_f1(TAGS, codes("B-a O B-a B-b O B-b")[0], true, firsts) == pytest.approx(2 / 7)
    assert entity_f1(TAGS, true, np.where(true == 3, -1, true), firsts) == pytest.approx(2 / 3)


@pytest.mark.parametrize("network", NETWORKS)
def test_it_learns_resumes_and_gives_spans_in_plain_text(network, device):
    keys = f"network={NETWORKS[network]}", "--device", device
    assert train(*keys, out="whole")["valid"]["entity_f1"] == 1
    train(*keys, "train.epochs=2")
    shutil.rmtree("encoder")
    train(*keys, "--resume")
    assert outcome() == outcome("whole")
    assert json.loads(Path("run/weights.json").read_text())["config"]["train"]["metric"] == "entity_f1"
    assert score("run", "names.conll")["rows"] == 4 * 13
    texts = ["Ada  King saw Rome", "", "in Rome Paris"]
    Path("plain.txt").write_text("\n".join(texts))
    Path("table.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    rows, names = predicted("plain.txt"), ("sequence", "entity", "entity_text", "entity_start", "entity_end")
    assert [tuple(map(row.get, names)) for row in rows if row["entity"] and row["token"]] == [
        ("1", "person", "Ada King", "0", "9"),
        ("1", "place", "Rome", "14", "18"),
        ("3", "place", "Rome", "3", "7"),
        ("3", "place", "Paris", "8", "13"),
    ]
    assert len(rows) == 8 and predicted("table.jsonl") == rows


def test_the_logged_f1_is_that_of_the_predictions_also_under_folds():
    for keys in (["train.epochs=2"], ["train.epochs=2", "train.folds=2", "network.0.frozen=true"]):
        shutil.rmtree("run", ignore_errors=True)
        logged, rows = train(*keys)["valid"]["entity_f1"], predicted("names.conll")
        true = [line.split()[1] for line in conll().splitlines() if line]
        tags, firsts = sorted(set(true)), np.array([row["step"] == "1" for row in rows])
        ours, theirs = (np.searchsorted(tags, each) for each in ([row["prediction"] for row in rows], true))
        assert 0 < logged < 1 and logged == pytest.approx(entity_f1(tags, ours, theirs, firsts))


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
def test_a_word_is_answered_from_its_first_piece_also_in_onnx(kind):
    folder = encoders.encoder(Path(kind), kind)
    train(f"network.0={{pretrained: {kind}, frozen: true}}", "train.epochs=1")
    sentences = [["Ada", "King", "saw", "good"], ["Zoë"]]
    Path("new.txt").write_text("\n".join(map(" ".join, sentences)))
    runtime = pytest.importorskip("onnxruntime")
    nettrain("export", "run", "-o", "model.onnx")
    session = runtime.InferenceSession("model.onnx")
    tokenizer = tokenizers.Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokenizer"])
    cut = tokenizer.encode_batch(sentences, is_pretokenized=True)
    assert kind != "roberta" or cut[1].tokens[1] == "Ġ"
    starts = [
        [each.word_ids.index(at) for at in range(len(own))] for each, own in zip(cut, sentences, strict=True)
    ]
    steps = (encoders.steps_by_numpy(folder, each.ids[: sum(each.attention_mask)]) for each in cut)
    nettrain("embed", "run", "new.txt", "-o", "features.npy")
    expected = np.concatenate([each[places] for each, places in zip(steps, starts, strict=True)])
    np.testing.assert_allclose(np.load("features.npy"), expected, atol=2e-5)
    given = {"token_ids": [each.ids for each in cut], "word_starts": [starts[0], [*starts[1], -1, -1, -1]]}
    (found,) = session.run(None, {name: np.array(each) for name, each in given.items()})
    nettrain("predict", "run", "new.txt", "-o", "p.npy")
    np.testing.assert_allclose(np.r_[found[0], found[1, :1]], np.load("p.npy"), atol=1e-5)


def test_words_past_the_window_still_get_answers():
    train("data.window=8", "train.epochs=1")
    Path("new.txt").write_text("good " * 9)
    assert "1 sentence(s) are cut off" in nettrain("predict", "run", "new.txt").stderr
    assert len(predicted("new.txt")) == 9


def test_files_as_people_save_them_read_alike():
    train(f"network={NETWORKS['scratch']}", "train.epochs=1")
    clean = predicted("names.conll")
    for text in (
        conll("_", "\r\n"),
        "\ufeff" + conll(gap="\t").rstrip(),
        "-DOCSTART- -X- O\n\n" + conll("_NN_", " \n", gap="\n"),
        "# id = 1\n" + conll(),
        "\n".join(line.partition("\t")[0] for line in conll().splitlines()),
    ):
        Path("other.txt").write_bytes(text.encode())
        assert predicted("other.txt") == clean
    Path("names.conll").write_text(conll().replace("King\t", "", 1))
    assert "names.conll:2: this line has 1 field(s)" in refusal("train", "net.yaml")


@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_init_knows_the_format_by_its_tags(effort, monkeypatch):
    for name in ("ENGLISH", "MULTILINGUAL"):
        monkeypatch.setattr(f"nettrain.recipes.encoders.{name}", str(Path("encoder").resolve()))
    Path("net.yaml").unlink()
    Path("train.txt").write_text(conll("_") * 4)
    nettrain("init", "train.txt", "--effort", effort, "-o", "net.yaml")
    assert ("pretrained: " in Path("net.yaml").read_text()) == (effort == "normal")
    for command in ("describe", "check", "bench"):
        nettrain(command, "net.yaml")
    assert "entity_f1" in train("train.epochs=2")["valid"]
    nettrain("export", "run", "-o", "model.safetensors")
    assert "entity_f1" in score("model.safetensors", "names.conll")


def test_every_back_end_picks_the_first_pieces(backend):
    job = new_job(load_config("net.yaml"))
    engine, examples = Engine(job.blueprint.network, backend), job.dataset.train.examples.take(slice(4))
    engine.load(engine.network.initial_weights(0) | job.given_weights)
    tokenizer, expected = encoders.tokenizer_for("bert"), []
    for sentence in SENTENCES:
        words = [each.partition("/")[0] for each in sentence.split()]
        cut = tokenizer.encode(words, is_pretokenized=True)
        steps = encoders.steps_by_numpy(Path("encoder"), cut.ids)
        expected += [steps[cut.word_ids.index(at)] for at in range(len(words))]
    np.testing.assert_allclose(Predictor(engine, Predictor.HEAD_INPUT).outputs(examples), expected, atol=2e-5)
