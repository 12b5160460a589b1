"""Tokens: a column of text, running text, and `generate`."""

import math
from pathlib import Path

import numpy as np
import pytest
import yaml

import nettrain as api
from tests.commands.running import nettrain, parse_table, refusal, score, train, write_table
from tests.sequences.files import loaded, write_config

VERSE = "The cat sat on the mat.\nA dog, he ran!\n"
CAUSAL = "embedding: 16, conv: {filters: 32, kernel: 6, padding: causal}, relu, softmax"
POOLED = "embedding: 4, global_pool: max, softmax"


def running(text, **keys):
    Path("x.txt").write_bytes(text.encode())
    return {"train": "x.txt", "format": "text", "tokens": "characters", "window": 8, **keys}


def column(texts, **keys):
    write_table("x.csv", [{"review": text, "label": "ab"[row % 2]} for row, text in enumerate(texts)])
    return {"train": "x.csv", "label": "label", "text": "review", "tokens": "words", **keys}


def spelt(dataset, split, field):
    examples, vocabulary = getattr(dataset, split).examples, dataset.encoding.input.tokens.vocabulary
    return [vocabulary[code] for code in examples[field].values]


def test_each_token_is_labelled_with_the_next_and_the_fractions_are_the_end():
    text = "abcdefghij" * 4
    dataset = loaded(running(text, valid=0.3, test=0.1), CAUSAL)
    assert "".join(spelt(dataset, "train", "tokens")) == text[:16] + text[15:23]
    assert "".join(spelt(dataset, "train", "labels")) == text[1:17] + text[16:24]
    assert "".join(spelt(dataset, "valid", "labels")) == text[25:36]
    assert "".join(spelt(dataset, "test", "labels")) == text[37:]


def test_text_as_windows_and_macos_save_it_reads_like_the_clean_one():
    clean = loaded(running("caf\u00e9\nau lait\n"), CAUSAL).train.fingerprint
    assert loaded(running("\ufeffcafe\u0301\r\nau lait\r\n"), CAUSAL).train.fingerprint == clean


def test_words_keep_capitals_and_line_ends_only_in_running_text():
    assert spelt(loaded(running("A cat.\nA", tokens="words"), CAUSAL), "train", "labels") == [
        "cat",
        ".",
        "\n",
        "A",
    ]
    assert spelt(loaded(column(["A cat.", "a\nDog"]), POOLED), "train", "tokens") == [
        "a",
        "cat",
        ".",
        "a",
        "dog",
    ]
    assert spelt(loaded(column(["a b c", "d"], window=2), POOLED), "train", "tokens") == ["a", "b", "d"]


def test_an_empty_text_is_the_unknown_token():
    write_config(column(["good fun", "bad", " "] * 4), POOLED)
    train()
    Path("new.csv").write_text("n,review\n1,good\n2,\n3,zebra\n")
    good, empty, unknown = parse_table(nettrain("predict", "run", "new.csv").stdout)
    assert empty == unknown != good


def test_a_token_that_training_never_saw_becomes_the_unknown_one_with_a_note():
    write_config(column(["good fun", "bad"] * 8), POOLED, epochs=30, learning_rate=0.1)
    train()
    write_table("new.csv", [{"review": text} for text in ("Good", "bad", "zebra", "quagga")])
    result = nettrain("predict", "run", "new.csv")
    good, bad, zebra, quagga = parse_table(result.stdout)
    assert (good["prediction"], bad["prediction"], zebra) == ("a", "b", quagga)
    assert "2 of 4 words were not learnt in training ('zebra', 'quagga')" in result.stderr


@pytest.mark.parametrize("unit", ["characters", "words"])
def test_a_model_learns_a_verse_and_goes_on_with_it(unit, device):
    keys = running(VERSE * 30, tokens=unit, window=23, valid=0.1)
    write_config(keys, CAUSAL, epochs=12, batch_size=4, learning_rate=0.03)
    valid = train("--device", device)["valid"]
    assert valid["perplexity"] == pytest.approx(math.exp(valid["nll"])) and valid["perplexity"] < 1.3
    assert score("run")["nll"] == pytest.approx(valid["nll"], rel=1e-3)
    options = "generate", "run", "--device", device, "--prompt", "The cat sat", "--length", 70
    assert nettrain(*options, "--temperature", 0).stdout.startswith(VERSE * 2)
    first, again, other = (
        nettrain(*options, "--temperature", 5, "--seed", seed).stdout for seed in (1, 1, 2)
    )
    assert first == again != other and "unknown" not in first


def test_generate_draws_from_the_models_probabilities():
    write_config(running("aaab" * 50, window=1), "embedding: 4, softmax", epochs=30, learning_rate=0.1)
    train()
    model, after_a = api.load("run", device="cpu"), 2 / 3
    table = model.predict("x.txt", probabilities=True)
    assert table["token"].to_pylist() == list("aaab" * 50)
    assert table["p_a"][0].as_py() == pytest.approx(after_a, abs=0.03)
    text = np.array(list(model.generate("a", length=1000)))
    assert (text[1:][text[:-1] == "a"] == "a").mean() == pytest.approx(after_a, abs=0.06)


@pytest.mark.parametrize("name", ["gated", "transformer"])
def test_the_shipped_language_models_are_sound(name):
    config = Path(__file__).parents[2] / "configs" / f"shakespeare-{name}.yaml"
    running(VERSE * 20)
    assert "sequence of 256 steps" in nettrain("describe", config, "data.train=x.txt").stdout


def test_init_knows_running_text_from_a_table():
    Path("x.txt").write_text(VERSE * 40)
    nettrain("init", "x.txt", "-o", "net.yaml")
    assert yaml.safe_load(Path("net.yaml").read_text())["data"]["format"] == "text"
    assert train("train.epochs=3")["valid"]["perplexity"] < 3
    column(["good fun for all", "bad in every way"] * 8)
    assert "`data.label` must say" in refusal("init", "x.csv", "-o", "table.yaml")
    nettrain("init", "x.csv", "--label", "label", "data.text=review", "data.tokens=words", "-o", "words.yaml")
    assert "embedding" in Path("words.yaml").read_text()
