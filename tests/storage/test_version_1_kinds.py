"""A run of each kind as the first release wrote it. Like those of `version-1`, they are never made anew.

| Folder          | Covers                                                                      |
| --------------- | --------------------------------------------------------------------------- |
| `ensemble`      | Two members, dates, bins, an embedding, missing cells and class weights     |
| `regression`    | Two targets, dates and robust scaling                                       |
| `images`        | Folders of images, a convolution and augmentation                           |
| `index-learner` | Its table, and the augmentation of pixels that are standardised, not bytes  |

The networks have no kinks, and no row is near a tie, so that rounding cannot change a count.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import nettrain, own_scores, score
from tests.storage import released_runs

KINDS = ("ensemble", "regression", "images", "index-learner")


@pytest.fixture(autouse=True, params=KINDS)
def kind(request, tmp_path, monkeypatch):
    folder = Path(__file__).parent / "version-1-kinds" / request.param
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    return request.param


@pytest.fixture
def rows(kind):
    return "test" if kind == "images" else "test.csv"


@pytest.mark.parametrize("model", ["finished", "finished/weights.bin", "model.safetensors"])
def test_a_model_gives_what_it_gave(model, kind, rows):
    then = json.loads(Path("finished/scores.json").read_text())["test"]
    moved = ["data.train=train.csv"] * (kind == "index-learner")  # Its neighbours are the training rows.
    assert own_scores(score(model, rows, *moved)) == released_runs.nearly(then)
    nettrain("embed", model, rows, "-o", "now.npy")
    np.testing.assert_allclose(np.load("now.npy"), np.load("features.npy"), atol=1e-5)
    if kind != "index-learner":
        released_runs.assert_same_predictions(model, rows)


def test_the_raw_layout_is_unchanged():
    nettrain("export", "model.safetensors", "-o", "again.bin")
    assert Path("again.bin").read_bytes() == Path("finished/weights.bin").read_bytes()
    now, then = (json.loads(Path(name).read_text()) for name in ("again.json", "finished/weights.json"))
    for key in ("format_version", "tensors", "input_shape", "classes", "targets", "inputs"):
        assert now[key] == then[key]


def test_a_run_stopped_inside_an_epoch_ends_where_an_unbroken_one_did():
    released_runs.assert_stopped_run_ends_as_the_finished_one()


def test_a_finished_run_trains_on():
    released_runs.assert_finished_run_trains_on()
