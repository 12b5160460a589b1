"""ONNX answers as `predict` does, however a cell is spelt and however many digits it has."""

from pathlib import Path

import numpy as np
import pytest

import nettrain as api
from tests.commands.running import nettrain, parse_table

pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Trains on a column `x`, and returns what `export` says."""
    monkeypatch.chdir(tmp_path)

    def run(cells, *overrides):
        Path("t.csv").write_text("x,z,y\n" + "".join(f"{x},{at},{at % 2}\n" for at, x in enumerate(cells)))
        Path("net.yaml").write_text("data: {train: t.csv, label: y}\nnetwork: [softmax]\ntrain: {epochs: 1}")
        nettrain("train", "net.yaml", *overrides, "--out", "run")
        return nettrain("export", "run", "-o", "model.onnx").stderr

    return run


def assert_as_predicted(**inputs):
    (served,) = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
    predicted = [float(row["p_1"]) for row in parse_table(nettrain("predict", "run", "t.csv").stdout)]
    np.testing.assert_allclose(served[:, 1], predicted, atol=1e-5)


@pytest.mark.parametrize(
    ("cells", "served"),
    [
        (["01001", "01002", "7"], ["1001", "1002.0", "7.0"]),
        (["1.50", "2", "1e3"], ["1.5", "2.0", "1000.0"]),
        (["yes", "no", "yes"], ["True", "0", "1.0"]),
        (["1", "2.5", "30"], ["+1.00", "25E-1", "030"]),
        (["McRae", "Åse", "o'Neil"], ["mCrAE", "a\u030aSe", " O'neIL"]),
    ],
)
def test_a_code_is_known_as_other_programs_spell_it(export, cells, served):
    assert export(cells, "data.categorical=x") == ""
    assert_as_predicted(numbers=np.float32([[0], [1], [2]]), categories=np.array(served, object)[:, None])


def test_a_number_that_stands_for_no_value_is_missing(export):
    assert export([1, -200, 3], "data.missing=[-200]") == ""
    assert_as_predicted(numbers=np.float32([[1, 0], [-200, 1], [3, 2]]))


@pytest.mark.parametrize(
    ("cells", "overrides", "warning"),
    [
        (["01", "1", "2"], ["data.categorical=x"], "'x' exactly as the file spells them"),
        (["None", "Some"], [], "'x' exactly as the file spells them"),
    ],
)
def test_export_names_a_column_that_pandas_would_change(export, cells, overrides, warning):
    assert warning in export(cells, *overrides)


def test_a_spelling_that_predict_does_not_know_is_missing(export):
    export(["ab", "Ab", "na", "7", "x"], "data.categorical=x")
    served = ["AB", "NA", "1e999", "7x", ""]
    Path("t.csv").write_text("x,z\n" + "".join(f"{x},1\n" for x in served))
    assert_as_predicted(numbers=np.ones((5, 1), "f4"), categories=np.array(served, object)[:, None])


def days(*moments):
    return list(np.array(moments, "datetime64[s]").astype(float) / 86400)


MINUTES = ["2024-01-01 10:00", "2020-05-01 11:31", "2021-05-01 23:07"]


@pytest.mark.parametrize(
    ("cells", "numbers", "dtype", "overrides"),
    [
        ([2**27, 2**27 + 5, 2**27 + 9], None, "f8", []),
        ([48.85661, 48.85672, 48.85689], None, "f8", ["data.bins=2"]),
        (MINUTES, days(*MINUTES), "f8", []),
        (["2024-01-01", "2024-01-02"], days("2024-01-01", "2024-01-02"), "f4", []),
        ([10**6, 10**6 + 1, 10**6 + 3], None, "f4", []),
        ([10**9 + 1, 2 * 10**9 + 1], None, "f4", []),
        ([5.1, 5.1], None, "f4", []),
    ],
)
def test_numbers_are_float64_only_where_float32_cannot_hold_them(export, cells, numbers, dtype, overrides):
    assert export(cells, *overrides) == ""
    assert_as_predicted(numbers=np.c_[numbers or cells, range(len(cells))].astype(dtype))


def test_a_target_with_many_digits_comes_as_float64(export):
    assert export([10**9, 10**9 + 5], "data.label=x", "network=[mse]") == ""
    (served,) = onnxruntime.InferenceSession("model.onnx").run(
        None, {"numbers": np.float32([[0, 0], [1, 1]])}
    )
    predicted = api.load("run").predict("t.csv")["prediction"]
    np.testing.assert_allclose(served[:, 0], predicted, rtol=0, atol=1e-4)
