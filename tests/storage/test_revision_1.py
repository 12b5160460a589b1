"""Models of the first release read their inputs as it did, also where a new model would read them otherwise.

Each folder has a checkpoint that the release wrote, its rows, and the inputs that it made of them. They are
never made anew.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import nettrain, train

ROWS = {
    "images": "rows",  # 16 bits, a BMP file, and split folders taken for classes
    "axes": "rows.npy",  # channels first
    "parquet": "rows/*/*.parquet",  # NA as text, categories of numbers, padded codes and a partition
    "text": "rows.csv",  # durations, two spellings of yes, and two-digit years
    "years": "rows.csv",  # a header of years taken for a row
    "arff": "rows.arff",  # a declared NA, and a date's format
    "twins": "rows.csv",  # two columns of one name, of which one is ignored
    "fields": "rows.npy",  # a name in UTF-8
}


@pytest.fixture(params=ROWS)
def rows(request, tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parent / "revision-1" / request.param, tmp_path / "copy")
    )
    return ROWS[request.param]


def test_its_inputs_stay_the_same_through_resuming_exporting_and_fine_tuning(rows):
    assert train("--resume", "train.epochs=2")["epochs"] == 2  # which checks that the rows are the same
    nettrain("export", "run", "-o", "model.safetensors")
    train("train.init=model.safetensors", out="tuned")
    for model in ("run", "model.safetensors", "tuned"):
        nettrain("embed", model, rows, "--layer", "input", "-o", "now.npy")
        np.testing.assert_allclose(np.load("now.npy"), np.load("inputs.npy"), atol=1e-6)
