"""Small tables of series, and forecasters of them."""

import numpy as np
import pandas as pd

import nettrain
from nettrain.config import load_config
from nettrain.data import load
from nettrain.data.forecasting.reading import fit

NETWORK = [{"recent": 14}, {"dense": 8}, "silu", {"lag_mix": {"width": 12, "context": 2}}, "forecast"]
QUANTILES = [f"q_0.{tenths}" for tenths in range(1, 10)]


def sales(days=120, stores=3, seed=0):
    """Weekly patterns of unlike sizes. A promotion, which nothing foretells, adds half."""
    random, dates = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=days)
    tables = []
    for store in range(stores):
        promotion = (random.random(days) < 0.25).astype(int)
        usual = 10 ** (1 + store % 3) * (1 + 0.3 * np.sin(np.arange(days) * 2 * np.pi / 7 + store))
        sold = usual * (1 + 0.5 * promotion) * random.normal(1, 0.03, days)
        columns = {"store": f"s{store}", "date": dates.strftime("%Y-%m-%d"), "sold": sold.round(3)}
        tables.append(pd.DataFrame(columns | {"promotion": promotion, "visits": random.poisson(3 * usual)}))
    return pd.concat(tables, ignore_index=True)


def config_of(path, network=NETWORK, train=None, **forecast):
    keys = {"horizon": 7, "series": ["store"], "known": ["promotion"]} | forecast
    data = {"train": str(path), "label": "sold", "time": "date", "forecast": keys}
    return {"data": data, "network": network, "train": {"epochs": 2, "batch_size": 32} | (train or {})}


def saved(table, folder, name="series.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


def settings_of(table, folder, **forecast):
    """For a table of `time`, `y` and whatever `forecast` names."""
    data = {
        "train": str(saved(table, folder)),
        "label": "y",
        "time": "time",
        "forecast": {"horizon": 3} | forecast,
    }
    return load_config({"data": data, "network": ["forecast"]}).data


def fitted(table, folder, **forecast):
    """Returns the window input and the panel."""
    encoding, panel = fit(settings_of(table, folder, **forecast), refit=False)
    return encoding.input, panel


def dataset_of(table, folder, **forecast):
    return load(load_config(config_of(saved(table, folder), **forecast)).data, "future")


def naive_model(table, folder, *overrides, **forecast):
    data = {"train": table, "label": "y", "time": "time", "forecast": {"horizon": 3} | forecast}
    config = {"data": data, "network": ["seasonal_naive", "forecast"], "train": {"epochs": 0}}
    return nettrain.train(config, *overrides, out=folder / "naive", overwrite=True)


def one_series(times, values=None):
    return pd.DataFrame({"time": times, "y": np.arange(len(times)) % 5 + 1.0 if values is None else values})
