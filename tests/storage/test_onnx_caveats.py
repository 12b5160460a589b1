"""ONNX answers as `predict` does, or `export` names the column for which it may not."""

from pathlib import Path

import numpy as np
import pytest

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
        ([2**27, 2**27 + 5, 2**27 + 9], [], "too few for 'x'"),
        (["2024-01-01 10:00", "2020-05-01 11:30"], [], "too few for 'x'"),
        ([10**9, 10**9 + 5], ["data.label=x", "network=[mse]"], "too few for 'x'"),
        (["01", "1", "2"], ["data.categorical=x"], "'x' exactly as the file spells them"),
        (["None", "Some"], [], "'x' exactly as the file spells them"),
    ],
)
def test_export_names_a_column_that_may_be_served_otherwise(export, cells, overrides, warning):
    assert warning in export(cells, *overrides)


@pytest.mark.parametrize("cells", [[10**9, 2 * 10**9], ["2024-01-01", "2020-05-01"], [5, 5]])
def test_large_numbers_with_a_wide_spread_get_no_warning(export, cells):
    assert export(cells) == ""
