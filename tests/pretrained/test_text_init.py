"""What `init` writes for text. Tiny encoders stand in for those of the hub."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from nettrain.config import load_config
from nettrain.config.blend import combinations
from nettrain.recipes import encoders as recipe
from tests.commands.running import nettrain, outcome, refusal, score, train

pytest.importorskip("tokenizers")

from tests.pretrained import encoders

ENGLISH, OTHER = ("good", "bad"), ("хорошо", "плохо")


@pytest.fixture(autouse=True)
def published(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("ENGLISH", "MULTILINGUAL")):
        folder = encoders.encoder(tmp_path / name, pooling="mean_tokens", seed=seed)
        monkeypatch.setattr(recipe, name, str(folder))


def init(*keys, words=ENGLISH, rows=60, more=()):
    """Returns the config, and what was said."""
    generator, lines = np.random.default_rng(0), [",".join(["mood", "note", *more])]
    for at in range(rows):
        text = f"{words[at % 2]} {words[at % 2]} {' '.join(generator.choice(list('abcdefgh'), 3))}"
        cells = [{"size": str(generator.integers(9)), "title": text[::-1]}[each] for each in more]
        lines.append(",".join([ENGLISH[at % 2], text, *cells]))
    Path("texts.csv").write_text("\n".join(lines))
    said = nettrain("init", "texts.csv", "--label", "mood", "-o", "net.yaml", *keys).stderr
    return yaml.safe_load(Path("net.yaml").read_text()), said


def test_text_alone_gets_the_blend_of_three_which_learns_and_resumes():
    config, said = init()
    assert f"{recipe.ENGLISH}, which is under the Apache 2.0 licence" in said
    settings = config["train"]["blend"]["settings"]
    assert [each.get("network.0.frozen") for each in settings] == [None, None, False]
    assert config["train"]["refit"]
    said = nettrain("train", "net.yaml", "train.epochs=3", "--out", "run").stderr
    assert said.partition("epoch 1/")[0].count("is computed once") == 1
    assert score("run", "texts.csv")["mistakes"] == {"1": 0}
    keys = "train.refit=false", "train.schedule=constant", "train.epochs=1"
    train(*keys, out="once")
    finished = outcome("once")
    train(*keys, "--resume", out="once")
    assert outcome("once") == finished
    pytest.importorskip("onnx")
    nettrain("export", "run", "-o", "model.onnx")


def test_another_language_gets_the_multilingual_encoder():
    assert init(words=OTHER)[0]["network"][0]["pretrained"] == recipe.MULTILINGUAL


@pytest.mark.parametrize(
    ("keys", "more", "entries"),
    [
        (["data.text=note"], ["size"], 1),
        (["data.text=[note, title]"], ["title"], 2),
        (["data.inputs={said: {text: note}}"], ["size"], 1),
    ],
)
def test_beside_columns_and_other_texts_it_trains(keys, more, entries):
    config, _ = init(*keys, more=more)
    assert sum("pretrained" in entry for entry in config["network"]) == entries
    assert train("train.epochs=6", "train.refit=false")["valid"]["auc"] > 0.8


@pytest.mark.parametrize("lack", ["tokenizers", "hub", "effort", "time"])
def test_without_an_encoder_it_writes_the_ngrams_recipe(lack, monkeypatch):
    if lack == "tokenizers":
        monkeypatch.setitem(sys.modules, "tokenizers", None)
    if lack == "hub":
        monkeypatch.setattr(recipe, "ENGLISH", "someone/absent")
    if lack == "time":
        monkeypatch.setattr(recipe, "WORK", (1, 1))
    config, said = init(*["--effort", "quick"] * (lack == "effort"))
    assert config["network"] == ["softmax"] and "inputs" not in config["data"]
    reasons = {"tokenizers": "install 'tokenizers<1'", "hub": "someone/absent", "time": "would take long"}
    assert reasons.get(lack, "--effort normal") in said


@pytest.mark.parametrize(("passes", "frozen", "refit"), [(9, False, True), (4, False, None), (2, 1, None)])
def test_less_work_gives_up_the_refit_and_then_the_lower_blocks(passes, frozen, refit, monkeypatch):
    work = passes * 60 * 7 * encoders.BLOCKS / 6  # Each text has 7 tokens.
    monkeypatch.setattr(recipe, "WORK", (work, work))
    keys = init()[0]["train"]
    assert (keys["blend"]["settings"][2]["network.0.frozen"], keys.get("refit")) == (frozen, refit)


def test_an_override_leaves_every_setting_and_keys_are_checked():
    init()
    blend = load_config("net.yaml", ["train.learning_rate=0.5"]).train.blend
    assert len(combinations(blend)) == 3 and all("train.learning_rate" not in s for s in combinations(blend))
    for blend, message in [
        ("{settings: [1]}", "a list of mappings"),
        ("{settings: [{train.epochs: 1}]}", "cannot vary 'train.epochs'"),
        ("{settings: [{train.seed: 1}], train.seed: [1, 2]}", "by a list of its own"),
    ]:
        assert message in refusal("train", "net.yaml", f"train.blend={blend}")
    train("train.epochs=1", "train.blend={settings: [{}, {train.learning_rate: 0}]}")
    assert score("run", "texts.csv")["rows"] == 60


@pytest.mark.parametrize(
    ("effort", "window", "taken"), [("best", 32, "DEEPER"), ("best", 3, "ENGLISH"), ("normal", 32, "ENGLISH")]
)
def test_best_takes_the_deeper_encoder_where_the_texts_fit_it(effort, window, taken, tmp_path, monkeypatch):
    folder = encoders.encoder(tmp_path / "DEEPER", pooling="mean_tokens", seed=2)
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": window}))
    monkeypatch.setattr(recipe, "DEEPER", str(folder))
    _, said = init("--effort", effort)
    assert f"The text is English, so it is read by {getattr(recipe, taken)}," in said
