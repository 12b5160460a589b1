"""A forecaster under every command."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import nettrain
from nettrain.errors import ConfigError, DataError
from tests.commands.running import nettrain as run
from tests.commands.running import refusal
from tests.forecasting.conftest import BLEND
from tests.forecasting.series import QUANTILES, config_of, one_series, sales, saved
from tests.serving.clients import serving


def forecast_of(shop, *arguments, model="run"):
    done = run("forecast", shop / model, *arguments, "--future", shop / "plans.csv")
    return pd.read_csv(io.StringIO(done.stdout))


def test_it_learns_what_the_known_column_adds(shop):
    score = json.loads(run("eval", shop / "run", shop / "later.csv", "--json").stdout)
    assert (score["rows"], score["forecasts"]) == (42, 6)
    assert score["scaled_pinball"] < 0.35 * score["baseline"]["scaled_pinball"]
    forecast = forecast_of(shop)
    assert list(forecast) == ["store", "date", "prediction", *QUANTILES]
    both = forecast.merge(pd.read_csv(shop / "later.csv"))
    assert len(both) == 21 and np.abs(both.prediction / both.sold - 1).mean() < 0.08


def test_eval_without_data_repeats_the_backtest(shop):
    valid = json.loads((shop / "run" / "scores.json").read_text())["valid"]
    score = nettrain.load(shop / "run").evaluate()
    assert score.pop("baseline") == pytest.approx(valid.pop("baseline"))
    assert score == pytest.approx(valid, rel=1e-4)


def test_later_rows_and_other_series_change_nothing_in_a_forecast(shop):
    model, table = nettrain.load(shop / "run"), sales(stores=4)
    past, future = table[table.date < "2024-03-01"], table[table.date >= "2024-03-01"]
    changed = future.assign(
        sold=-1e6, visits=0, promotion=future.promotion.where(future.date < "2024-03-08", 9)
    )
    forecast = model.forecast(past, future).to_pandas()
    assert list(forecast.store.unique()) == ["s0", "s1", "s2", "s3"]
    pd.testing.assert_frame_equal(model.forecast(past, changed).to_pandas(), forecast)
    alone = model.forecast(past[past.store == "s0"], future[future.store == "s0"]).to_pandas()
    np.testing.assert_allclose(alone[QUANTILES], forecast[QUANTILES][:7], rtol=1e-4)


def test_the_future_may_end_the_history_or_hold_for_all_series(shop):
    model, past, plans = (
        nettrain.load(shop / "run"),
        pd.read_csv(shop / "sales.csv"),
        pd.read_csv(shop / "plans.csv"),
    )
    assert model.forecast(pd.concat([past, plans])).equals(model.forecast(future=plans))
    calendar = plans[plans.store == "s0"].drop(columns="store")
    assert model.forecast(future=calendar).equals(
        model.forecast(future=plans.drop(columns="promotion").merge(calendar))
    )
    opening = model.forecast(future=pd.concat([plans, calendar.assign(store="new")])).to_pandas()
    assert (opening[opening.store == "new"]["q_0.9"] > 0).sum() == 7


def test_a_known_column_must_cover_the_future(shop):
    assert "the known column 'promotion' has no value for the series 's0' at 2024-04-16" in refusal(
        "forecast", shop / "run"
    )
    model, plans = nettrain.load(shop / "run"), pd.read_csv(shop / "plans.csv")
    with pytest.raises(DataError, match=r"for the series 's1' at 2024-04-18 \(1 such"):
        model.forecast(future=plans.drop(16))
    with pytest.raises(DataError, match=r"lacks the column\(s\) 'promotion'"):
        model.forecast(future=plans.drop(columns="promotion"))


def test_the_output_never_replaces_a_file_that_is_read(shop):
    before = (shop / "plans.csv").read_text()
    refusal("forecast", shop / "run", "--future", shop / "plans.csv", "-o", shop / "plans.csv")
    assert (shop / "plans.csv").read_text() == before


def test_exports_forecast_as_the_run_does(shop):
    run("export", shop / "run", "-o", shop / "model.bin")
    pd.testing.assert_frame_equal(forecast_of(shop, model="model.bin"), wanted := forecast_of(shop))
    runtime = pytest.importorskip("onnxruntime")
    run("export", shop / "run", "-o", shop / "model.onnx")
    session, plans = runtime.InferenceSession(shop / "model.onnx"), pd.read_csv(shop / "plans.csv")
    past = pd.read_csv(shop / "sales.csv")
    given = {
        "past": past[["sold", "promotion", "visits"]].to_numpy(float).reshape(3, -1, 3),
        "future": plans.promotion.to_numpy(float).reshape(3, -1, 1)[:, :7],
        "times": wanted.date.to_numpy("M8[D]").astype(float).reshape(3, 7),
    }
    np.testing.assert_allclose(session.run(None, given)[0].reshape(21, 9), wanted[QUANTILES], rtol=1e-4)
    short = past.groupby("store").tail(9).copy()
    short.loc[short.index[::4], "sold"] = np.nan
    short.loc[short.index[1], "sold"] = -5
    given["past"] = short[["sold", "promotion", "visits"]].to_numpy(float).reshape(3, -1, 3)
    wanted = nettrain.load(shop / "run").forecast(short, plans).to_pandas()[QUANTILES]
    np.testing.assert_allclose(session.run(None, given)[0].reshape(21, 9), wanted, rtol=1e-3, atol=1e-3)


def test_the_server_forecasts(shop):
    rows, plans = (pd.read_csv(shop / name).to_dict("records") for name in ("sales.csv", "plans.csv"))
    wanted = json.loads(run("forecast", shop / "run", "--future", shop / "plans.csv", "--json").stdout)
    with serving(shop / "run") as client:
        for body in ({"rows": rows, "future": plans}, {"future": plans}):
            assert client.post(body, "/forecast").body == {"predictions": wanted}
        table = pd.DataFrame(rows + plans).to_csv(index=False)
        assert client.post(table, "/forecast", "text/csv").body == {"predictions": wanted}
        repeated = client.post({"rows": [*rows, rows[0]], "future": plans}, "/forecast")
        assert (repeated.status, repeated.body["row"]) == (400, len(rows) + 1)
        assert list(client.send("GET", "/openapi.json").body["paths"]) == ["/forecast", "/health"]


def test_the_report_draws_the_worst_series_first(tmp_path):
    pytest.importorskip("matplotlib")
    table = sales().drop(columns="promotion").replace({"s1": "<b>s1"})
    table.loc[(table.store == "<b>s1") & (table.date > "2024-04-20"), "sold"] *= 5
    config = config_of(saved(table, tmp_path), ["seasonal_naive", "forecast"], {"epochs": 0}, known=[])
    nettrain.train(config, out=tmp_path / "run")
    run("report", tmp_path / "run", "-o", tmp_path / "report.html")
    _, *captions = (tmp_path / "report.html").read_text().split("<figcaption>")
    assert len(captions) == 3 and captions[0].startswith("&lt;b&gt;s1: scaled pinball")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["predict", "run", "later.csv"], "Use `nettrain forecast`"),
        (["embed", "run", "later.csv", "-o", "features.npy"], "Use `nettrain forecast`"),
        (["importance", "run"], "a forecaster answers for series"),
        (["compare", "run", "run"], "a forecaster answers for series"),
        (["eval", "run", "--worst", "3"], "a forecaster answers for series"),
    ],
)
def test_commands_for_rows_are_refused(command, message, shop, monkeypatch):
    monkeypatch.chdir(shop)
    assert message in refusal(*command)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.folds=3", "a forecaster has a backtest"),
        ("data.valid=0.1", "validated by forecast.backtests"),
        ("data.weight=visits", "weight has no meaning with forecast"),
        ("network=[dense: 4, mse]", "the head forecast go together"),
        ("network=[seasonal_naive, forecast]", "the network learns nothing"),
        ("data.forecast.known=[sold]", "under both `data.label` and `data.forecast.known`"),
    ],
)
def test_settings_without_a_meaning_are_refused(override, message, shop, tmp_path):
    with pytest.raises((ConfigError, DataError), match=message):
        nettrain.train(config_of(shop / "sales.csv"), override, out=tmp_path / "run")


def test_a_stopped_blend_resumes_exactly(shop, tmp_path):
    from nettrain.tasks.training.train import train

    config, epochs = config_of(shop / "sales.csv", train=BLEND | {"epochs": 2, "checkpoint_every": 0}), []

    def stop_in_each_second_epoch(progress):
        epochs.append(progress.epoch)
        if epochs[-2:] == [1, 2]:
            epochs.clear()
            raise TimeoutError

    train(config, out=tmp_path / "whole")
    for resume in (False, True):
        with pytest.raises(TimeoutError):
            train(config, out=tmp_path / "parts", resume=resume, watch=stop_in_each_second_epoch)
    train(config, out=tmp_path / "parts", resume=True)
    whole, parts = (
        nettrain.load(tmp_path / name).forecast(future=shop / "plans.csv") for name in ("whole", "parts")
    )
    assert whole.equals(parts)


def test_init_finds_the_time_and_the_keys():
    table = sales(stores=6).sample(frac=1, random_state=0)
    number = table.store.str[1].astype(int)
    table = table.assign(
        store=number // 2, item=(number % 2).map({0: "tea", 1: "jam"}), area=100 + number // 2
    )
    config = nettrain.init(table, "sold", "data.forecast.known=[promotion]", horizon=7)
    data = config["data"]
    assert (data["time"], data["ignore"]) == ("date", ["area"])
    assert data["forecast"] == {
        "horizon": 7,
        "series": ["store", "item"],
        "known": ["promotion"],
        "season": 7,
        "backtests": 3,
    }


def test_init_writes_a_config_that_forecasts_a_tiny_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(one_series(range(2001, 2013), np.arange(12.0) + 10), tmp_path)
    run("init", "series.csv", "--horizon", "8", "--effort", "quick")
    run("describe", "series.yaml")
    run("train", "series.yaml", "--out", "run")
    run("forecast", "run", "-o", "next.parquet")
    forecast = pd.read_parquet("next.parquet")
    assert list(forecast.time) == list(range(2013, 2021)) and forecast.prediction.between(20, 32).all()


def test_init_refuses_a_time_in_several_columns():
    table = pd.DataFrame(
        {"year": np.repeat([2020, 2021, 2022], 12), "month": [*range(1, 13)] * 3, "y": range(36)}
    )
    with pytest.raises(DataError, match="the time seems to be spread over 'year', 'month'"):
        nettrain.init(table, "y", horizon=3)
