"""The stored summary of each column, and the warnings of `predict` and `eval`."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nettrain import data
from nettrain.config import load_config
from nettrain.data.fingerprint import fingerprint
from nettrain.data.source import Source
from tests.commands.running import nettrain
from tests.inspecting.tables import houses, train

NUMBERS = ("normal", "uniform", "skewed", "flag", "rare_flag", "seldom", "counts", "gappy")


def columns(count, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "normal": random.normal(size=count),
            "uniform": random.uniform(20, 70, count),
            "skewed": -random.lognormal(0, 2, count),
            "flag": 0.1 * (random.random(count) < 0.2),
            "rare_flag": 1 * (random.random(count) < 0.06),
            "seldom": random.exponential(size=count) * (random.random(count) < 0.04),
            "counts": random.poisson(2, count),
            "gappy": np.where(random.random(count) < 0.6, np.nan, random.normal(size=count)),
            "colour": random.choice(["red", "green", "blue", "teal"], count, p=[0.6, 0.25, 0.12, 0.03]),
            "shop": [f"s{each}" for each in random.zipf(1.3, count)],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, count), "D"),
            "label": random.normal(size=count),
        }
    )


def fitted(rows, **keys):
    rows.to_csv("train.csv", index=False)
    config = load_config({"data": {"train": "train.csv", "label": "label", **keys}, "network": ["mse"]}, ())
    return data.load(config.data, "numbers")


@pytest.fixture
def drifted(caplog):
    def named(encoding, rows):
        rows.to_parquet("new.parquet")
        caplog.clear()
        list(data.stream(Source(Path("new.parquet")), encoding))
        return re.findall(r"column '(.*)' has drifted", caplog.text)

    return named


CHANGES = {
    "times 100": lambda column: column * 100,
    "up": lambda column: column + 3 * column.std(),
    "down": lambda column: column - 3 * column.std(),
    "blank": lambda column: column.where(np.arange(len(column)) % 10 == 0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_column_is_named_and_no_other(change, drifted):
    encoding, rows = fitted(columns(2000, 0)).encoding, columns(1000, 1)
    for name in (*NUMBERS, *(["colour", "shop", "day"] * (change == "blank"))):
        assert drifted(encoding, rows.assign(**{name: CHANGES[change](rows[name])})) == [name]


@pytest.mark.parametrize("trained", [30, 300, 5000])
def test_rows_like_the_training_rows_give_no_warning_however_few_or_many(trained, drifted):
    encoding = fitted(columns(trained, 0), categorical=["shop"]).encoding
    for seed, count in enumerate([1, 2, 5, 6, 10, 30, 100, 1000, 40_000], 1):
        rows = columns(count, seed)
        assert drifted(encoding, rows.astype(dict.fromkeys(NUMBERS, np.float32))) == []


def test_rare_and_new_categories_drift_and_later_dates_do_not(drifted):
    encoding, rows = fitted(columns(1000, 0)).encoding, columns(200, 1)
    assert drifted(encoding, rows.assign(colour="teal")) == ["colour"]
    assert drifted(encoding, rows.assign(colour=rows.colour.replace("red", "rouge"))) == ["colour"]
    assert drifted(encoding, rows.assign(day=rows.day + pd.Timedelta(days=900))) == []
    assert drifted(encoding, rows.assign(day=rows.day - pd.Timedelta(days=18_000))) == ["day"]


def test_the_summary_holds_no_single_rows_value_and_no_small_count():
    rows = columns(40, 0)[["normal", "uniform", "colour", "label"]].assign(colour=["red"] * 39 + ["teal"])
    rows.loc[5, "normal"] = np.nan
    summary = fitted(rows).encoding.to_json()["summary"]["columns"]
    for name in ("normal", "uniform"):
        assert not np.isclose(rows[name].to_numpy()[:, None], summary[name]["limits"], 1e-5, 0).any()
    rows.loc[:2, "colour"], rows.loc[6:8, "normal"] = "teal", np.nan
    other = fitted(rows).encoding.to_json()["summary"]["columns"]
    assert other["colour"] == summary["colour"] and other["normal"]["missing"] == summary["normal"]["missing"]
    assert "summary" not in fitted(rows[:20]).encoding.to_json()


def test_it_changes_no_fingerprint():
    dataset = fitted(columns(50, 0))
    bare = replace(dataset.encoding, summary=None)
    assert dataset.encoding.summary
    assert fingerprint(dataset.train.examples, bare, False) == dataset.train.fingerprint


def test_predict_and_eval_warn_once_also_from_an_export_and_of_a_named_input():
    rows, new = (houses(200, seed).assign(words="some text") for seed in (0, 1))
    rows.to_csv("rows.csv", index=False)
    network = [
        {"embedding": 2, "from": "note"},
        {"global_pool": {}, "name": "read"},
        {"concat": ["input", "read"]},
    ]
    train(
        "rows.csv",
        "softmax",
        "kind",
        f"network={json.dumps([*network, 'softmax'])}",
        inputs={"note": {"text": "words"}},
    )
    nettrain("export", "run", "-o", "model.safetensors")
    new.assign(x=new.x * 100, words=CHANGES["blank"](new.words)).to_csv("new.csv", index=False)
    for command in ("predict", "eval"):
        said = nettrain(command, "model.safetensors", "new.csv").stderr
        assert re.findall("Warning: new.csv: column '(.*)' has drifted", said) == ["x", "words"]
        assert "90% of its cells are missing, against at most 3% in training" in said


def test_the_shared_tables_test_files_give_no_warning(shared_data, caplog):
    for name in ("insurance", "juice", "churn", "page-blocks"):
        train_file, test_file = (
            shared_data / "tables" / f"{name}.{part}.csv.gz" for part in ("train", "test")
        )
        config = load_config({"data": {"train": str(train_file)}, "network": ["reconstruct"]}, ())
        encoding = data.load(config.data, "optional").encoding
        list(data.stream(Source(test_file), encoding))
        assert encoding.summary and "drifted" not in caplog.text


def test_a_short_last_chunk_counts_for_its_own_rows_alone(drifted, caplog):
    encoding = fitted(columns(2000, 0)[["uniform", "label"]]).encoding
    rows = columns(70_000, 1)[["uniform"]]
    rows.loc[66_500:, "uniform"] *= 100
    assert drifted(encoding, rows) == ["uniform"]
    assert "drifted: 5% of its values are above" in caplog.text
