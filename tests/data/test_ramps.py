import json

import numpy as np
import pytest

from nettrain.data import Encoding
from nettrain.errors import DataError, ModelError
from tests.data.helpers import dense, load, npy, streamed


def table(file, **columns):
    rows = [
        [*columns, "y"],
        *([*row, "ab"[at % 2]] for at, row in enumerate(zip(*columns.values(), strict=True))),
    ]
    return file("".join(",".join(map(str, row)) + "\n" for row in rows))


def edges(dataset):
    return [ramps.edges for ramps in dataset.encoding.features.ramps]


def test_ramps_follow_the_scaled_numbers_and_are_flat_beyond_the_training_rows(file):
    dataset = load(
        table(file, x=[0, 2, 6, 6], flag=[0, 1, 0, 1], kind="pqpq"), label="y", bins=4, scale="none"
    )
    assert edges(dataset) == [(0, 2, 6)]
    found = streamed(table(file, x=[-5, 1, 5, 1e30, "NA"], flag=[0] * 5, kind="ppppq"), dataset.encoding)
    rises = np.array([[0, 0], [0.5, 0], [1, 0.75], [1, 1], [0.75, 0.5]])
    np.testing.assert_array_equal(found[:, 2:4], (rises - [0.75, 0.5]) / 2)
    assert found[:, 4:].tolist() == [[1, 0]] * 4 + [[0, 1]]


def test_the_manifest_tells_the_arithmetic(file):
    x = np.random.default_rng(0).lognormal(size=200).round(2)
    dataset = load(table(file, x=x), label="y", bins=8)
    _, *ramps = dataset.encoding.input.arithmetic()
    told = [
        (np.clip((x - r["low"]) / (r["high"] - r["low"]), 0, 1) - r["center"]) * r["factor"] for r in ramps
    ]
    assert len(told) == 8
    np.testing.assert_allclose(dense(dataset.train.examples)[:, 1:].T, told, atol=1e-6)
    np.testing.assert_allclose(np.mean(told, axis=1), 0, atol=1e-9)


def test_a_column_that_is_mostly_zero_spends_its_bins_on_the_rest(file):
    (found,) = edges(load(table(file, x=[0] * 900 + list(range(1, 101))), label="y", bins=16))
    assert len(found) > 12


def test_held_out_rows_place_no_edge(file):
    assert edges(load(table(file, x=range(10)), label="y", bins=3, test=0.3, split="last")) == [(0, 2, 4, 6)]


def test_the_record_survives_json_and_damage_is_noticed(file):
    encoding = load(table(file, x=range(20)), label="y", bins=4).encoding
    record = json.loads(json.dumps(encoding.to_json()))
    assert Encoding.from_json(record).input.arithmetic() == encoding.input.arithmetic()
    record["features"]["ramps"][0]["edges"][1] = 0
    with pytest.raises(ModelError, match="no width"):
        Encoding.from_json(record)


def test_rows_on_disk_get_the_same_ramps(file, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for rows, keys in (
        (table(file, x=range(50)), {"label": "y"}),
        (file(npy(np.arange(60.0).reshape(30, 2))), {}),
    ):
        held, stored = (load(rows, "optional", bins=5, residency=where, **keys) for where in ("host", "disk"))
        assert edges(held)
        np.testing.assert_array_equal(dense(held.train.examples), dense(stored.train.examples))


def test_images_and_sparse_rows_are_refused(file):
    with pytest.raises(DataError, match="holds images"):
        load(table(file, a=range(4), b=range(4)), label="y", bins=4, shape=(1, 2, 1))
    with pytest.raises(DataError, match="holds sparse rows"):
        load(file("1 1:0.5\n0 2:1\n"), bins=4)
