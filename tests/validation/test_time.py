import numpy as np
import pandas as pd
import pytest

from tests.commands.running import nettrain, refusal, score, train
from tests.validation.tables import config, loaded, out_of_fold, places, predictions

DAYS = pd.date_range("2024-01-01", periods=40)
SPELLINGS = {
    "dates": DAYS.strftime("%Y-%m-%d"),
    "day first": DAYS.strftime("%d/%m/%Y"),
    "numbers": np.arange(40) * 2.5 - 30,
    "durations": [f"{20 + hour}:00:00" for hour in range(40)],
}


def stores(times=SPELLINGS["dates"]):
    """Three rows a day, in no order. `day` counts from 0."""
    table = pd.DataFrame(
        {"when": np.repeat(times, 3), "day": np.repeat(range(40), 3), "store": list("abc") * 40}
    )
    table["x"] = np.random.default_rng(0).normal(size=120).round(2)
    return table.assign(y=table.x + table.day // 10).sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("times", SPELLINGS.values(), ids=SPELLINGS)
def test_fractions_are_the_latest_rows_and_keep_a_time_whole(times):
    config(table := stores(times), {"time": "when", "ignore": "day", "valid": 0.21, "test": 0.1}, ["mse"])
    days = {name: sorted(table.day[rows]) for name, rows in places(loaded()).items()}
    wanted = {"train": range(28), "valid": range(28, 36), "test": range(36, 40)}
    assert days == {name: np.repeat(each, 3).tolist() for name, each in wanted.items()}


def test_the_time_need_not_be_an_input_and_may_be_missing():
    table = stores()
    table.loc[table.day == 39, "when"] = None
    config(table, {"time": "when", "ignore": ["when", "day"], "valid": 0.1}, ["mse"])
    assert set(table.day[places(loaded())["valid"]]) == {35, 36, 37, 38}
    train()
    table.drop(columns="when").to_csv("new.csv", index=False)
    assert len(predictions("run", "new.csv")) == 120


def test_a_group_goes_by_its_latest_row():
    table = stores().assign(visit=lambda rows: rows.day // 7)
    config(table, {"time": "when", "group": "visit", "valid": 0.1}, ["mse"])
    assert set(table.day[places(loaded())["valid"]]) == {35, 36, 37, 38, 39}


def test_each_fold_is_trained_on_earlier_rows_alone(device):
    table = stores()
    config(table, {"time": "when", "ignore": "day", "scale": "none"}, ["mse"], folds=4, keep="last")
    result = train("--device", device)
    before = out_of_fold().assign(day=lambda rows: table.day[rows.row - 1].to_numpy())
    assert before.groupby("fold").day.agg(["min", "max"]).to_numpy().tolist() == [
        [20, 24],
        [25, 29],
        [30, 34],
        [35, 39],
    ]
    assert result["valid"]["rows"] == 60
    assert score("run", "--device", device)["rmse"] == pytest.approx(result["valid"]["rmse"], rel=0.02)
    assert "x" in nettrain("importance", "run", "--device", device).stdout

    table.assign(y=table.y + 100 * (table.day >= 30)).to_csv("t.csv", index=False)
    train("--device", device, out="changed")
    same = out_of_fold("changed").prediction == before.prediction
    assert same[before.fold <= 3].all() and not same[before.fold == 4].any()


def test_what_cannot_be_split_by_time_is_refused():
    config(stores(), {"time": "when"}, ["mse"])
    assert "Keep one" in refusal("train", "net.yaml", "data.split=last")
    assert "40 training different times, too few for 40 folds" in refusal(
        "train", "net.yaml", "train.folds=40"
    )
    assert "'store' holds" in refusal("train", "net.yaml", "data.time=store")
