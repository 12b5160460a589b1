"""What a window holds, and that nothing in it comes from a later row."""

import numpy as np
import pandas as pd
import pytest

from nettrain.errors import ConfigError, DataError
from nettrain.examples import Examples
from nettrain.layers.heads.forecast import NORMAL_QUANTILES
from nettrain.tasks.training.bands import widening_for
from tests.forecasting.series import (
    QUANTILES,
    dataset_of,
    fitted,
    naive_model,
    one_series,
    sales,
    settings_of,
)


def arrays(examples, names=None):
    return {name: examples[name][:] for name in names or examples.fields}


def assert_equal(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def test_the_backtest_changes_nothing_that_is_trained_on(tmp_path):
    table = sales()
    changed, is_late = table.copy(), table.date >= "2024-04-16"  # the last 14 days
    changed.loc[is_late, ["sold", "visits"]] *= -1000
    first, second = (dataset_of(each, tmp_path, backtests=2) for each in (table, changed))
    assert first.encoding == second.encoding
    assert_equal(arrays(first.train.examples), arrays(second.train.examples))
    seen = [name for name in first.valid.examples.fields if name != "future"]
    earliest = (arrays(each.valid.examples.take(slice(0, None, 2)), seen) for each in (first, second))
    assert_equal(*earliest)
    assert not np.array_equal(first.valid.examples["numbers"][1:2], second.valid.examples["numbers"][1:2])


def test_a_window_holds_the_known_columns_of_past_and_future(tmp_path):
    table = sales(stores=1)
    dataset = dataset_of(table, tmp_path, backtests=1, window=10)
    promotion, visits = dataset.encoding.input.covariates
    label, known, other, seen = dataset.valid.examples["numbers"][:][0, : 4 * 17].reshape(4, 17)
    past = table.sold.to_numpy()[-17:-7]
    scaled = (past - past[-7:].mean()) / np.abs(past - past.mean()).mean()
    np.testing.assert_allclose(label, np.r_[scaled, np.zeros(7)], atol=1e-5)
    np.testing.assert_allclose(known * promotion.scale + promotion.center, table.promotion[-17:], atol=1e-5)
    np.testing.assert_allclose(other[:10] * visits.scale + visits.center, table.visits[-17:-7], rtol=1e-5)
    assert not other[10:].any() and list(seen) == [1] * 10 + [0] * 7


def test_the_order_of_the_rows_changes_nothing(tmp_path):
    first, second = (dataset_of(each, tmp_path) for each in (sales(), sales().sample(frac=1, random_state=0)))
    assert first.train.fingerprint == second.train.fingerprint


def test_keys_that_differ_in_case_are_one_series_unless_they_share_a_time(tmp_path):
    table = sales(stores=2)
    typed = table.assign(store=table.store.mask(table.index % 7 == 0, table.store.str.upper()))
    assert dataset_of(typed, tmp_path).train.fingerprint == dataset_of(table, tmp_path).train.fingerprint
    twins = pd.concat([one_series(range(9)).assign(key=key) for key in ("aB", "Ab")])
    assert fitted(twins, tmp_path, series="key")[1].keys == [("Ab",), ("aB",)]


def test_scores_follow_their_definitions(tmp_path):
    table = sales(stores=2).rename(columns={"date": "time", "sold": "y"})[["store", "time", "y"]]
    table.loc[[30, 115], "y"] = np.nan
    model = naive_model(table[table.time < "2024-04-16"], tmp_path, horizon=7, series="store")
    losses, errors, levels = [], [], np.arange(1, 10) / 10
    for origin in ("2024-04-16", "2024-04-23"):
        forecast = model.forecast(past := table[table.time < origin]).to_pandas().astype({"time": str})
        rows = forecast.merge(table, on=["store", "time"]).dropna()
        scales = rows.store.map(past.groupby("store").y.apply(lambda y: y.diff(7).abs().mean())).to_numpy()
        scaled = (rows.y.to_numpy()[:, None] - rows[QUANTILES].to_numpy()) / scales[:, None]
        losses += list(2 * np.maximum(levels * scaled, (levels - 1) * scaled).mean(axis=1))
        errors += list(np.c_[scaled[:, [0, 4, 8]], rows.y - rows.prediction])
    low, middle, high, plain = np.array(errors).T
    wanted = {
        "rows": 27,
        "scaled_pinball": np.mean(losses),
        "mase": np.abs(middle).mean(),
        "coverage": np.mean((low >= 0) & (high <= 0)),
        "mae": np.abs(plain).mean(),
        "rmse": np.sqrt(np.mean(plain**2)),
    }
    for data in (table[table.time >= "2024-04-16"], table):  # A file may repeat the training rows.
        score = model.evaluate(data)
        assert {name: score[name] for name in wanted} == pytest.approx(wanted, rel=1e-4)
        assert score["baseline"]["mase"] == pytest.approx(score["mase"], rel=1e-4)
    with pytest.raises(DataError, match="has no value that comes after"):
        model.evaluate(past[past.time < "2024-03-01"])


def test_every_kind_of_series_gets_a_forecast(tmp_path):
    noise = np.random.default_rng(0).standard_normal(40)
    values = {
        "constant": np.full(40, 0.1),
        "zeros": np.zeros(40),
        "seldom": 3.0 * (noise > 1.2),
        "falling": np.abs(np.linspace(9, 0, 40) + noise),
        "negative": noise - 3,
        "huge": 1e12 + noise,
        "short": [5.0],
        "stopped": np.r_[7.0, 8.0, np.full(38, np.nan)],
    }
    table = pd.concat(one_series(range(len(each)), each).assign(name=name) for name, each in values.items())
    forecast = naive_model(table, tmp_path, series="name", season=1).forecast().to_pandas().set_index("name")
    bands = forecast[QUANTILES]
    assert len(forecast) == 3 * len(values) and (np.diff(bands, axis=1) >= 0).all()
    assert (bands.drop("negative") >= 0).all(axis=None) and (bands.loc["negative", "q_0.5"] < 0).all()
    assert (bands.loc["zeros"] == 0).all(axis=None) and np.allclose(bands.loc["constant"], 0.1)
    np.testing.assert_allclose(forecast.prediction["huge"] - 1e12, noise[-1], atol=1e-3)
    assert list(forecast.time["short"]) == [1, 2, 3] and (forecast["q_0.9"]["short"] > 5.1).all()
    assert (forecast.prediction["stopped"] == 8).all()


def test_a_column_for_each_series_is_the_same_as_a_key(tmp_path):
    long = sales().rename(columns={"date": "time", "sold": "y", "store": "series"})[["series", "time", "y"]]
    wide = long.pivot(index="time", columns="series", values="y").reset_index()
    forecast = naive_model(wide, tmp_path, "data.label=[s0, s1, s2]").forecast()
    assert forecast.equals(naive_model(long, tmp_path, series="series").forecast())


@pytest.mark.parametrize("spread", [0.7, 1.4])
def test_bands_are_widened_to_what_the_backtest_shows(spread):
    future = spread * np.random.default_rng(0).standard_normal((4000, 2))
    examples = Examples({"future": future, "given": np.ones_like(future), "floor": np.full(4000, -1e30)})
    assert widening_for(np.tile(NORMAL_QUANTILES, (4000, 2)), examples) == pytest.approx(spread, rel=0.03)


def test_a_step_in_other_words_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="step is 'fortnight'"):
        settings_of(one_series(range(9)), tmp_path, step="fortnight")
