"""A DataFrame's index, and arrays that hide cells, from Python."""

import numpy as np
import pandas as pd
import pytest

import nettrain
from tests.commands.running import outcome


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=24)
    shops = np.repeat(list("abcdef"), 4)
    return pd.DataFrame({"x": x, "y": x + (shops == "a"), "shop": shops, "week": np.tile([3, 1, 2, 0], 6)})


def trained(rows, *overrides, network=("mse",), **data):
    config = {"data": {"train": rows, "label": "y"} | data, "network": list(network), "train": {"epochs": 2}}
    return nettrain.train(config, *overrides, device="cpu")


def test_named_levels_are_columns(rows):
    indexed = rows.set_index(["shop", "week"])
    model, flat = trained(indexed, valid=indexed), trained(rows, valid=rows)
    assert outcome(model.path) == outcome(flat.path)
    assert model.predict(indexed).equals(flat.predict(rows))
    assert list(indexed.columns) == ["x", "y"]


@pytest.mark.parametrize("label", [2, -1])
def test_they_move_no_column_that_is_given_by_position(rows, label):
    model = trained(rows.set_index(["shop", "week"]), label=label)
    assert model._model.encoding.schema.labels == ("y",)


@pytest.mark.parametrize("names", [["shop", "week"], [None, None]])
def test_a_multiindex_gives_the_keys_of_sequences(rows, names):
    rows["y"], network = (
        rows.groupby("shop")["y"].transform("max"),
        [{"gru": 2}, {"global_pool": "last"}, "mse"],
    )
    indexed = rows.set_index(["shop", "week"]).rename_axis(names)
    by, order = names if names[0] else ("level_0", "level_1")
    model = trained(indexed, f"data.sequence={{by: {by}, order: {order}}}", network=network)
    flat = trained(rows, sequence={"by": "shop", "order": "week"}, network=network)
    assert model.predict(indexed)["prediction"] == flat.predict(rows)["prediction"]
    assert len(model.predict(indexed)) == 6


def test_an_index_that_only_names_the_rows_is_learnt_from_by_neither_train_nor_init(rows):
    indexed = rows.rename_axis("order_id")
    assert outcome(trained(indexed).path) == outcome(trained(rows).path)
    assert trained(indexed, id=["order_id"]).predict(indexed)["order_id"][2].as_py() == "2"
    assert nettrain.init(indexed, "y", effort="quick")["data"]["id"] == ["order_id"]


def test_init_keeps_named_levels_in_the_config_and_finds_a_label_among_them(rows):
    config = nettrain.init(rows.set_index(["y", "shop"]), "y", effort="quick")
    pd.testing.assert_frame_equal(config["data"]["train"][rows.columns], rows)


def test_a_masked_cell_is_missing(rows):
    x = rows[["x", "week"]].to_numpy()
    model = trained({"inputs": x, "labels": rows["y"]}, label=None)
    assert model.predict(np.ma.masked_greater(x, 1)).equals(model.predict(np.where(x > 1, np.nan, x)))
