"""Which values are steps, which are channels, and which are no sequence at all."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import nettrain as api
from nettrain.errors import DataError
from nettrain.spec import INPUT
from tests.commands.running import nettrain, parse_table, probabilities, refusal, score, train
from tests.sequences.files import POOLED, STEPWISE, loaded, nan_padded, sequences, write_config

LABELS = np.arange(40) % 2


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def walks(steps, channels):
    """Rows × steps × channels."""
    return noise(40, steps, channels).cumsum(axis=1)


def waves(steps, channels):
    return np.sin(
        np.arange(steps)[:, None] * (0.2 + 1.3 * LABELS[:, None, None]) + 3 * noise(40, 1, channels)
    )


def saved(values, labels=LABELS, sequence=True):
    np.save("x.npy", values)
    np.save("y.npy", labels)
    return {"train": {"inputs": "x.npy", "labels": "y.npy"}, "sequence": sequence}


def init(*arguments):
    nettrain("init", *arguments, "-o", "net.yaml", "--effort", "quick")
    return yaml.safe_load(Path("net.yaml").read_text())


SERIES = {
    "waves": waves(100, 3),
    "short walks": walks(12, 4),
    "one channel of noise": noise(40, 30, 1),
    "padded noise": nan_padded([row[: 10 + at % 9] for at, row in enumerate(noise(40, 20, 2))]),
}


@pytest.mark.parametrize("name", SERIES)
def test_an_array_gives_the_same_steps_with_its_channels_first_or_last(name):
    last = loaded(saved(SERIES[name]))
    assert last.encoding.signature.inputs[INPUT].shape == SERIES[name].shape[1:]
    assert loaded(saved(SERIES[name].swapaxes(1, 2))).train.fingerprint == last.train.fingerprint


@pytest.mark.parametrize(
    "values", [walks(8, 200), walks(5, 12), noise(40, 5, 12), noise(40, 20, 30).cumsum(1).cumsum(2)]
)
def test_more_channels_than_steps_stay_channels(values):
    assert loaded(saved(values)).encoding.signature.inputs[INPUT].shape == values.shape[1:]


@pytest.mark.parametrize("values", [noise(40, 3, 100), walks(20, 30).swapaxes(1, 2)])
def test_where_the_values_do_not_tell_the_key_does(values):
    with pytest.raises(DataError, match=r"sequence: .channels: first"):
        loaded(saved(values))
    for channels, shape in {"last": values.shape[1:], "first": values.shape[:0:-1]}.items():
        assert (
            loaded(saved(values, sequence={"channels": channels})).encoding.signature.inputs[INPUT].shape
            == shape
        )


def test_a_model_keeps_its_layout_whatever_a_new_array_suggests():
    write_config(saved(walks(12, 4).swapaxes(1, 2)))
    train()
    square = noise(5, 4, 4)
    assert not np.allclose(probabilities("run", square), probabilities("run", square.swapaxes(1, 2)))
    ragged = [noise(4, 9), square[0]]
    np.testing.assert_allclose(probabilities("run", ragged)[1], probabilities("run", square)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "stepwise"), [(noise(40, 50), True), (np.eye(3)[np.arange(40) % 3], False)]
)
def test_init_matches_labels_to_the_steps_and_not_to_the_channels(labels, stepwise):
    saved(waves(50, 3).swapaxes(1, 2), labels)
    config = init("x.npy", "--labels", "y.npy", "data.sequence=true")
    assert config["data"]["sequence"] == {"channels": "first"}
    assert ({"global_pool": "mean"} not in config["network"]) == stepwise


def test_under_inits_recipe_no_step_sees_a_later_one():
    sales = noise(6, 21)
    table = pd.DataFrame(
        {"shop": np.repeat(range(6), 20), "sales": sales[:, :-1].ravel(), "next": sales[:, 1:].ravel()}
    )
    table.to_csv("t.csv", index=False)
    init("t.csv", "--label", "next", "data.sequence={by: shop}")
    train("train.epochs=1")
    model = api.load("run")
    whole, start = (model.predict(table[:steps])["prediction"].to_numpy() for steps in (20, 7))
    np.testing.assert_allclose(whole[:7], start, atol=1e-5)


def lists_table(vectors, labels):
    return pd.DataFrame({"v": list(vectors), "size": np.arange(len(vectors)) % 7, "y": labels})


def save_table(table, name):
    if name.endswith("jsonl"):
        table.to_json(name, orient="records", lines=True, double_precision=15)
    else:
        table.to_parquet(name)
    return name


VECTORS = noise(200, 16).round(3)
SUMS = VECTORS @ noise(16) > 0


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_vectors_are_the_same_as_so_many_columns(name):
    table = lists_table(VECTORS, SUMS)
    table.at[3, "v"] = None
    spread = pd.DataFrame(VECTORS, columns=[f"v_{at + 1}" for at in range(16)]).join(table.drop(columns="v"))
    spread.iloc[3, :16] = np.nan
    keys = {"train": save_table(table, name), "label": -1, "sequence": False}
    columns = loaded({"train": save_table(spread, "spread.parquet"), "label": "y"}, "softmax")
    np.testing.assert_allclose(
        loaded(keys, "softmax").train.examples["numbers"], columns.train.examples["numbers"]
    )
    train()
    right = probabilities("run", spread)
    for first, rows in ((0, name), (0, table), (3, table[3:4]), (0, [{"v": list(VECTORS[0]), "size": 0}])):
        found = probabilities("run", rows)
        np.testing.assert_allclose(found, right[first : first + len(found)], atol=1e-6)
    assert score("run", name)["rows"] == 200
    short = save_table(lists_table(VECTORS[:, :15], SUMS), f"short-{name}")
    assert "column 'v' has 15 numbers, but its vectors have 16" in refusal("predict", "run", short)


def test_lists_stay_series_without_the_key_also_in_json_lines():
    rows, labels = sequences()
    table = lists_table([row[:, 0] for row in rows], labels)
    splits = [
        loaded({"train": save_table(table, name), "label": "y"}).train for name in ("t.parquet", "t.jsonl")
    ]
    assert splits[0].fingerprint == splits[1].fingerprint and splits[0].steps["longest"] == 7
    equal = loaded({"train": save_table(lists_table(VECTORS, SUMS), "t.parquet"), "label": "y"})
    assert equal.encoding.signature.inputs[INPUT].shape == (16, 2)


LISTS = {
    "independent numbers": (VECTORS, SUMS, False),
    "an embedding of low rank": (VECTORS[:, :3] @ noise(3, 64), SUMS, False),
    "coordinates": (VECTORS[:, :3], SUMS, False),
    "a quantity": (VECTORS, VECTORS[:, 0] + 0.1 * VECTORS[:, 5], False),
    "waves": (waves(30, 1)[..., 0], LABELS, None),
    "short walks": (walks(10, 1)[..., 0], LABELS, None),
    "noise of two spreads": (noise(40, 30) * (1 + LABELS[:, None]), LABELS, None),
    "a label at each step": (VECTORS, list(VECTORS * 2), None),
}


@pytest.mark.parametrize("name", LISTS)
def test_init_measures_whether_lists_are_vectors(name):
    vectors, labels, key = LISTS[name]
    config = init(save_table(lists_table(vectors, labels), "t.parquet"), "--label", "y")
    assert config["data"].get("sequence") is key


def pumps(hours):
    """Six pumps of five steps, with these hours between them."""
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.resize(hours, (6, 5)).cumsum(1).ravel(), unit="h")
    return pd.DataFrame(
        {"pump": np.repeat(range(6), 5), "time": times, "flow": noise(30), "y": np.repeat([0, 1] * 3, 5)}
    )


def as_steps(table, **more):
    table.to_csv("t.csv", index=False)
    return {"train": "t.csv", "label": "y", "sequence": {"by": "pump", "order": "time", **more}}


def test_the_time_between_steps_is_an_input():
    hours = [1] * 5 + [168] * 5
    table = pumps(hours)
    write_config(as_steps(table), POOLED, epochs=30, learning_rate=0.05)
    train()
    new = pumps(hours[::-1]).sample(frac=1, random_state=0).sort_values("pump")
    assert api.load("run").predict(new)["prediction"].to_pylist() == ["1", "0"] * 3
    _, gap = json.loads(Path("run/weights.json").read_text())["inputs"]
    right = [0, *[(np.log(1 / 24) - gap["center"]) * gap["factor"]] * 4]
    assert (gap["column"], gap["op"]) == ("time", "gap")
    np.testing.assert_allclose(
        loaded(as_steps(pumps(hours))).train.examples["numbers"][:][0, 1::2], right, atol=1e-5
    )
    assert loaded(as_steps(table, gaps=False)).encoding.signature.inputs[INPUT].shape == (5, 1)


@pytest.mark.parametrize("hours", [[1], [24 * 31, 24 * 28, 24 * 30], [24, 23, 24, 25], [1 / 36000]])
def test_even_steps_add_nothing(hours):
    assert loaded(as_steps(pumps(hours))).encoding.signature.inputs[INPUT].shape == (5, 1)


def test_a_list_of_dates_gives_the_same_gaps():
    table = pumps([1, 5, 2])
    lines = loaded(as_steps(table)).train.examples["numbers"][:]
    lists = table.groupby("pump").agg({"time": list, "flow": list, "y": "first"})
    lists.to_parquet("t.parquet", index=False)
    listed = loaded({"train": "t.parquet", "label": "y"}).train.examples["numbers"][:]
    np.testing.assert_allclose(listed.reshape(30, -1)[:, -1], lines.reshape(30, -1)[:, -1], atol=1e-5)
    without = loaded({"train": "t.parquet", "label": "y", "sequence": {"gaps": False}}).train.examples
    np.testing.assert_array_equal(without["numbers"][:].reshape(30, -1), listed.reshape(30, -1)[:, :-1])


def test_several_columns_or_none_say_which_sequence_a_line_belongs_to():
    table = pumps([1]).assign(site=lambda table: table.pump // 3, pump=lambda table: table.pump % 3)
    write_config(as_steps(table, by=["site", "pump"]))
    train()
    found = parse_table(nettrain("predict", "run", "t.csv").stdout)
    assert [(row["site"], row["pump"]) for row in found] == [(site, pump) for site in "01" for pump in "012"]
    with pytest.raises(DataError, match=r"is repeated; .*`data.sequence.by`"):
        loaded(as_steps(table, by=None), STEPWISE)
    Path("net.yaml").unlink()
    table.assign(time=range(30, 0, -1)).to_csv("t.csv", index=False)
    init("t.csv", "--label", "y", "data.sequence={order: time}")
    result = train("train.epochs=1", out="one")["train"]
    assert (result["sequences"], result["rows"]) == (1, 30)
