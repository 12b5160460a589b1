"""`data.text`: free text among a table's columns."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import nettrain as library
from nettrain.data.features.ngrams import Text, ngrams_of, words_of
from nettrain.data.readers.rows import Words
from tests.commands.running import nettrain, outcome, parse_table, refusal, score, train, write_table
from tests.data.helpers import load

SCRIPTS = {  # What joins words, filler words, and the two that tell the label.
    "latin": (" ", "the a this box came today with it and was", "Splendid", "awful"),
    "chinese": ("", "今天 我们 这个 东西 收到 已经 盒子 里面 然后 就是", "喜欢", "讨厌"),
    "thai": ("", "วันนี้ สินค้า กล่อง ได้รับ แล้ว ของ มาถึง ร้าน และ นี้", "ยอดเยี่ยม", "แย่มาก"),
    "hindi": (" ", "आज यह सामान मिला और डिब्बा है में था वह", "बढ़िया", "बेकार"),
}
CONFIG = """\
data: {train: train.csv, test: test.csv, label: verdict, text: review}
network: [softmax]
train: {epochs: 6, batch_size: 32, learning_rate: 0.03, embedding_updates: sparse}
"""


def reviews(count, seed, script="latin"):
    space, filler, *telling = SCRIPTS[script]
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        words = random.permutation([*random.choice(filler.split(), 7), telling[row % 2]])
        shop, price = f"s{random.integers(90)}", round(random.normal(), 3)
        rows.append({"review": space.join(words), "shop": shop, "price": price, "verdict": "yn"[row % 2]})
    return rows


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("train.csv", reviews(160, 0))
    write_table("test.csv", reviews(40, 1))
    Path("net.yaml").write_text(CONFIG)


def test_ngrams_are_words_pairs_and_pieces_whatever_the_case_or_the_form():
    assert ngrams_of("Not GOOD!") == {
        *("not", "good", "!", "not good", "good !"),
        *("#<not", "#not>", "#<goo", "#good", "#ood>"),
    }
    assert words_of("Cafe\u0301 \uff21\uff22 很好 बढ़िया") == ["café", "ab", "很", "好", "बढ़िया"]


def test_a_text_longer_than_any_in_training_keeps_all_its_ngrams_and_widens_no_other():
    words = [f"word{number}" for number in range(100)]
    cells = Words.of([*(f"{a} {b}" for a in words for b in words[:2]), " ".join(words)])
    text = Text.fit("t", cells, np.arange(200))
    encoded = text.encode(cells, np.arange(201))
    known = ngrams_of(" ".join(words)) & set(text.ngrams)
    assert {text.ngrams[code - 1] for code in encoded.take(slice(200, None)).values} == known
    assert encoded.lengths[:200].max() < 15 < 200 < len(known)


def test_only_training_rows_give_ngrams():
    rows = reviews(40, 0)
    rows[-1]["review"] = rows[-2]["review"] = "secret"
    dataset = load(
        write_table(Path("rows.csv"), rows), label="verdict", text=("review",), valid=0.1, split="last"
    )
    assert "secret" not in dataset.encoding.features.texts[0].ngrams


@pytest.mark.parametrize("script", SCRIPTS)
def test_init_finds_text_in_any_script_and_it_is_learnt(script):
    write_table("rows.csv", reviews(160, 0, script), ["review", "verdict"])
    write_table("new.csv", reviews(40, 1, script))
    nettrain("init", "rows.csv", "--label", "verdict", "--effort", "quick")
    data = yaml.safe_load(Path("rows.yaml").read_text())["data"]
    assert data["text"] == data["id"] == ["review"]
    nettrain(
        "train", "rows.yaml", "train.epochs=12", "train.learning_rate=0.1", "train.folds=2", "--out", "run"
    )
    assert score("run", "new.csv")["auc"] > 0.99
    predicted = parse_table(nettrain("predict", "run", "new.csv").stdout)
    assert [row["review"] for row in predicted] == [row["review"] for row in reviews(40, 1, script)]


def test_init_leaves_names_codes_and_long_categories_alone():
    extra = {"name": "Ann Lee{0}", "file": "a/b-{0}.png", "plan": "the very best plan {1}"}
    rows = [
        row | {k: v.format(at, at % 3) for k, v in extra.items()} for at, row in enumerate(reviews(160, 0))
    ]
    write_table("rows.csv", rows)
    nettrain("init", "rows.csv", "--label", "verdict")
    config = yaml.safe_load(Path("rows.yaml").read_text())
    assert (config["data"]["text"], config["data"]["id"]) == (["review"], ["review", "name", "file"])
    result = json.loads(nettrain("train", "rows.yaml", "train.epochs=12", "train.folds=2", "--json").stdout)
    assert result["valid"]["auc"] > 0.9


def test_a_rate_factor_of_zero_leaves_the_text_out():
    assert train()["test"]["auc"] > 0.95
    assert train("train.text_rate_factor=0", out="without")["test"]["auc"] < 0.75


def test_rows_on_disk_and_a_resumed_run_give_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    train("train.schedule=constant")
    train("train.schedule=constant", "train.epochs=2", "data.residency=disk", out="other")
    train("train.schedule=constant", "--resume", out="other")
    assert outcome("other") == outcome("run")


def test_empty_unknown_and_numeric_cells_are_text_with_nothing_known():
    model = library.train("net.yaml", device="cpu")
    rows = [{"review": text, "shop": "s1", "price": 0} for text in (None, "", "zzz", "NA", 12)]
    assert len(set(model.predict(rows)["p_y"].to_pylist())) == 1


def test_onnx_takes_the_codes_that_the_manual_makes():
    page = (Path(__file__).parents[2] / "docs" / "text.md").read_text("utf-8")
    manual = {}
    exec(next(code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "def " in code), manual)
    rows = [
        row | {"note": other["review"]}
        for row, other in zip(reviews(160, 0), reviews(160, 2, "chinese"), strict=True)
    ]
    write_table("train.csv", rows)
    model = library.train(
        "net.yaml", "data.text=[note, review]", "data.test=null", "train.folds=2", device="cpu"
    )
    model.export("m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    texts = json.loads(session.get_modelmeta().custom_metadata_map["texts"])
    rows = [*rows[:4], rows[4] | {"review": "", "note": "AWFUL! 喜欢"}]
    inputs = {
        "numbers": np.float32([[row["price"]] for row in rows]),
        "categories": np.array([[row["shop"]] for row in rows], object),
        "ngrams": np.hstack([manual["ngram_codes"]([row[t["column"]] for row in rows], t) for t in texts]),
    }
    np.testing.assert_allclose(session.run(None, inputs)[0][:, 1], model.predict(rows)["p_y"], atol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["data.text=verdict"], "under both `data.text` and `data.label`"),
        (["data.ignore=review"], "under both `data.text` and `data.ignore`"),
        (["data.text=reviw"], "no column 'reviw', which `data.text` names"),
        (["data.text=[]", "train.text_rate_factor=2"], "there is no data.text"),
    ],
)
def test_refusals(overrides, cause):
    assert cause in refusal("train", "net.yaml", *overrides)
