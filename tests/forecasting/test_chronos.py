"""Chronos-2 in our layers against its definition, and as a member of a blend."""

import os

import numpy as np
import pandas as pd
import pytest

import nettrain
from nettrain.network.pretrained.chronos import CHRONOS_2, Chronos
from nettrain.storage import hub
from nettrain.tasks.forecast import forecast
from nettrain.tasks.predict import LoadedModel
from nettrain.tasks.training.bands import widened
from tests.forecasting.chronos import publish, reference
from tests.forecasting.series import QUANTILES, config_of, sales, saved

ORIGIN = "2024-03-01"
every_back_end = pytest.mark.parametrize(
    "path", ["numpy", "compiled", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def with_gaps(columns):
    """Two series that go below zero, of which one starts late. Whole patches are missing."""
    table = sales(67, stores=2).drop(range(67, 90))[["store", "date", *columns]].astype({columns[-1]: float})
    table["sold"] -= 50 * (1 + (table.store == "s1"))
    table.loc[10:45, "sold"] = table.loc[20:53, columns[-1]] = np.nan
    return table


def assert_matches(model, table, oracle, folder, path, request):
    """`oracle` is given each series' past and future as columns × steps."""
    known, device = ["promotion"] * ("promotion" in table), "cuda" if path == "cuda" else "cpu"
    past, future = table[table.date < ORIGIN], table[table.date >= ORIGIN]
    config = config_of(
        saved(past, folder),
        [{"pretrained": str(model), "frozen": True}, "forecast"],
        {"epochs": 0},
        known=known,
    )
    trained = nettrain.train(config, out=folder / "run", device=device)
    if path == "compiled":
        request.getfixturevalue("compiling")
    loaded = LoadedModel(widened(trained._model, 1.0), device)
    ours = forecast(loaded, None, saved(future, folder, "future.csv") if known else None).to_pandas()
    for store, own in past.groupby("store"):
        columns = own.iloc[:, 2:].to_numpy(float).T
        ahead = (
            future[future.store == store]
            .iloc[:, 2:]
            .assign(**dict.fromkeys({*table.columns[2:]} - {*known}, np.nan))
        )
        wanted = np.sort(oracle(columns, ahead.to_numpy(float).T))
        assert np.abs(ours[ours.store == store][QUANTILES].to_numpy() - wanted).max() < 1e-3 * own.sold.std()
    return trained


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("numpy", ["sold"]),
        ("numpy", ["sold", "promotion", "visits"]),
        ("compiled", ["sold", "promotion", "visits"]),
        pytest.param("cuda", ["sold"], marks=pytest.mark.gpu),
        pytest.param("cuda", ["sold", "promotion", "visits"], marks=pytest.mark.gpu),
    ],
)
def test_a_tiny_one_follows_the_definition(path, columns, tmp_path, request):
    weights = publish(tmp_path / "tiny")
    oracle = lambda past, future: reference(weights, past, future)  # noqa: E731
    assert_matches(tmp_path / "tiny", with_gaps(columns), oracle, tmp_path, path, request)


@pytest.mark.skipif("NETTRAIN_TEST_HUB" not in os.environ, reason="downloads 480 MB: set NETTRAIN_TEST_HUB=1")
@pytest.mark.parametrize("columns", [["sold"], ["sold", "promotion", "visits"]])
@every_back_end
def test_the_published_one_matches_its_makers_code(path, columns, tmp_path, request):
    pipeline = pytest.importorskip("chronos").BaseChronosPipeline.from_pretrained(CHRONOS_2)
    assert hub.read_architecture(CHRONOS_2) == Chronos()

    def oracle(past, future):
        given = {"target": past[0], "past_covariates": dict(zip(columns[1:], past[1:], strict=True))}
        given["future_covariates"] = {"promotion": future[1]} if columns[1:] else {}
        return pipeline.predict_quantiles([given], 7, [tenths / 10 for tenths in range(1, 10)])[0][0][
            0
        ].numpy()

    assert_matches(CHRONOS_2, with_gaps(columns), oracle, tmp_path, path, request)


def test_it_is_fine_tuned_exported_and_blended_without_training(tmp_path):
    publish(tiny := tmp_path / "tiny")
    table = sales(stores=2)
    table["sold"] /= 1 + 0.5 * table.pop("promotion")
    path, keys = saved(table, tmp_path), {"known": [], "context": 16}
    tuning = {"epochs": 12, "learning_rate": 0.02, "batch_size": 16}
    tuned = nettrain.train(
        config_of(path, [{"pretrained": str(tiny)}, "forecast"], tuning, **keys), out=tmp_path / "tuned"
    )
    frozen = [{"pretrained": str(tiny), "frozen": True}, "forecast"]
    alone = nettrain.train(config_of(path, frozen, {"epochs": 0}, **keys), out=tmp_path / "alone")
    assert tuned.scores["valid"]["mase"] < 0.7 * alone.scores["valid"]["mase"]

    # The other member is so far off that the backtest prefers the frozen one.
    blend = {
        "blend": {"settings": [{}, {"network": ["recent", {"expr": "x + 1000"}, "forecast"]}]},
        "refit": True,
        "ensemble": 2,
    }
    blended = nettrain.train(
        config_of(path, frozen, blend | {"learning_rate": 0}, **keys), out=tmp_path / "blend"
    )
    np.testing.assert_allclose(
        *(each.forecast().to_pandas()[QUANTILES] for each in (blended, alone)), rtol=1e-4
    )

    runtime = pytest.importorskip("onnxruntime")
    blended.export(tmp_path / "blend.onnx")
    wanted = blended.forecast().to_pandas()
    given = {"past": table[["sold", "visits"]].to_numpy(float).reshape(2, -1, 2)}
    given["times"] = pd.to_datetime(wanted.date).to_numpy("M8[D]").astype(float).reshape(2, 7)
    (quantiles,) = runtime.InferenceSession(tmp_path / "blend.onnx").run(None, given)
    np.testing.assert_allclose(quantiles.reshape(14, 9), wanted[QUANTILES], rtol=1e-3, atol=1e-3)
