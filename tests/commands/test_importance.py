"""`importance` on each kind of input, against `eval` on a file in which the same column is shuffled."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nettrain.engine.inference import permutation
from nettrain.engine.inference.features import FeatureExtractor
from tests.commands.running import nettrain, refusal, score, train

ROWS = 24
ORDER = np.random.default_rng(0).permutation(ROWS)  # the first shuffle of seed 0
MIXED = """\
data:
  train: rows.csv
  label: kind
  ignore: price
  inputs: {photo: {image: front, shape: [4, 4, 3]}, note: {text: words}}
network:
  - {conv: 3, from: photo}
  - {global_pool: {}, name: seen}
  - {embedding: 4, from: note}
  - conv: 3
  - {global_pool: {}, name: read}
  - concat: [input, seen, read]
  - softmax
train: {epochs: 4, batch_size: 8, learning_rate: 0.05}
"""
NOTE = MIXED[MIXED.index("  - {embedding") : MIXED.index("  - concat")]
FROZEN = tuple(f"network.{at}.frozen=true" for at in (0, 2, 3))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def write_mixed(config=MIXED):
    random, kinds = np.random.default_rng(1), np.arange(ROWS) % 2
    for row, kind in enumerate(kinds):
        Image.fromarray(random.integers(0, 150, (4, 4, 3), np.uint8) + 100 * int(kind)).save(f"{row}.png")
    rows = {
        "size": (random.normal(size=ROWS) + kinds).round(2),
        "front": [f"{row}.png" for row in range(ROWS)],
        "words": [" ".join([("no", "yes")[kind], *["so"] * random.integers(4)]) for kind in kinds],
        "price": (random.normal(size=ROWS) + 3 * kinds).round(2),
        "kind": np.array(["flat", "house"])[kinds],
    }
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    Path("net.yaml").write_text(config)


def increases(data, device="cpu"):
    items = json.loads(
        nettrain("importance", "run", data, "--repeats=1", "--json", "--device", device).stdout
    )
    return {item["column"]: item["increase"] for item in items}


def increases_by_eval(columns, loss="nll"):
    rows, usual, found = pd.read_csv("rows.csv"), score("run", "rows.csv")[loss], {}
    for column in columns:
        rows.assign(**{column: rows[column].to_numpy()[ORDER]}).to_csv("shuffled.csv", index=False)
        found[column] = score("run", "shuffled.csv")[loss] - usual
    assert all(abs(each) > 1e-4 for each in found.values())
    return pytest.approx(found, abs=1e-5)


@pytest.mark.parametrize("keys", [(), FROZEN[:1], FROZEN], ids=["learnt", "frozen photo", "both frozen"])
def test_a_photo_and_a_text_are_each_shuffled_whole(keys, device, monkeypatch):
    write_mixed()
    train(*keys)
    computed, features = [], FeatureExtractor.features
    monkeypatch.setattr(FeatureExtractor, "features", lambda *both: computed.append(1) or features(*both))
    assert increases("rows.csv", device) == increases_by_eval(["size", "front", "words"])
    assert len(computed) == min(len(keys), 2)


def test_rows_in_buckets_of_like_length_give_the_same(device, monkeypatch):
    write_mixed(
        MIXED.replace(", note: {text: words}}", "}\n  text: words").replace(NOTE, "").replace(", read]", "]")
    )
    train()
    right = increases_by_eval(["size", "front", "words"])
    monkeypatch.setattr("nettrain.engine.buckets.LEAST_NUMBERS_SAVED", 0)
    monkeypatch.setattr("nettrain.engine.buckets.TOLERATED_PADDING", 0)
    buckets, cut = [], permutation.buckets_of
    monkeypatch.setattr(permutation, "buckets_of", lambda *both: buckets.extend(cut(*both)) or buckets)
    assert increases("rows.csv", device) == right
    assert len(buckets) > 1


def test_several_heads_go_by_their_loss_and_the_report_shows_it():
    heads = "  - softmax: {label: kind}\n  - {mse: {label: price}, from: all}\n"
    config = MIXED.replace("  label: kind\n  ignore: price\n", "  test: rows.csv\n")
    write_mixed(
        config.replace("  - softmax\n", heads).replace(
            "concat: [input, seen, read]", "{concat: [input, seen, read], name: all}"
        )
    )
    train()
    assert increases("rows.csv") == increases_by_eval(["size", "front", "words"], "loss")
    nettrain("report", "run")
    assert Path("report.html").read_text().count('class="bar"') == 3


def write_series(path, channels):
    """Each channel has a list of values for each case."""
    cases = (
        pd.DataFrame(
            {"case": case, "kind": "ab"[case % 2], **{name: each[case] for name, each in channels.items()}}
        )
        for case in range(ROWS)
    )
    pd.concat(cases).to_csv(path, index=False)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_a_series_is_shuffled_by_channel(is_ragged):
    random = np.random.default_rng(1)
    lengths = random.choice([3, 6], ROWS) if is_ragged else [5] * ROWS
    channels = {
        name: [(random.normal(size=count) + gap * (case % 2)).round(2) for case, count in enumerate(lengths)]
        for name, gap in (("pulse", 3), ("noise", 0))
    }
    write_series("rows.csv", channels)
    Path("net.yaml").write_text(
        "data: {train: rows.csv, label: kind, sequence: {by: case}}\n"
        "network: [conv: 3, global_pool, softmax]\ntrain: {epochs: 4, batch_size: 8, learning_rate: 0.05}\n"
    )
    train()
    usual, right = score("run", "rows.csv")["nll"], {}
    for name, own in channels.items():
        fitted = {(3, 6): lambda x: x.repeat(2), (6, 3): lambda x: x[::2]}
        moved = [
            fitted.get((len(own[at]), count), np.copy)(own[at])
            for at, count in zip(ORDER, lengths, strict=True)
        ]
        write_series("shuffled.csv", channels | {name: moved})
        right[name] = score("run", "shuffled.csv")["nll"] - usual
    found = increases("rows.csv")
    assert found == pytest.approx(right, abs=1e-5)
    assert list(found) == ["pulse", "noise"]


@pytest.mark.parametrize(
    ("data", "layers"),
    [
        ("files: front, ignore: [size, words, price]", "conv: 2"),
        ("text: words, tokens: words, ignore: [size, front, price]", "embedding: 2"),
    ],
)
def test_one_image_or_one_text_leaves_nothing_to_compare(data, layers):
    write_mixed(
        f"data: {{train: rows.csv, label: kind, {data}}}\nnetwork: [{layers}, global_pool, softmax]\n"
    )
    train("train.epochs=1", "data.test=rows.csv")
    assert "there is nothing to compare" in refusal("importance", "run", "--device", "cpu")
    nettrain("report", "run")
    assert "Column importance" not in Path("report.html").read_text()


def test_a_leak_is_named_though_the_first_layer_is_frozen():
    random, kinds = np.random.default_rng(0), np.arange(300) % 2
    rows = {"noise": random.normal(size=300), "paid": kinds + random.normal(0, 0.01, 300), "kind": kinds}
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    Path("net.yaml").write_text(
        "data: {train: rows.csv, valid: 0.3, label: kind}\nnetwork: [{dense: 8, frozen: true}, softmax]\n"
        "train: {epochs: 20, learning_rate: 0.1}\n"
    )
    said = nettrain("train", "net.yaml", "--out", "run").stderr
    assert "computed once" in said and "rests on column 'paid'" in said
