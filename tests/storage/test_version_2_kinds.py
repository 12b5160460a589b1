"""A run on each kind of input as the second release wrote it. They are never made anew.

`stopped` was stopped inside its second epoch. `held-out.json` is what `eval` gave with no data named.
The networks have no kinks, and no row is near a tie, so that rounding cannot change a count.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.commands.running import nettrain, score
from tests.storage import released_runs

# Each folder, with the suffix of its `train` and `test` data
KINDS = {
    "table": ".csv",  # categories, dates, missing cells and free text
    "blend": ".csv",  # over folds, of two widths and two scalings
    "weights": ".csv",  # row and class weights, with a valid fraction
    "copies": ".csv",  # every row three times, under folds and a test fraction
    "image-folder": "",
    "image-table": ".csv",
    "pretrained": "",  # a frozen DINOv2 with random weights
    "frozen-ensemble": "",  # two heads on that, each with its own copy of it
    "frozen-blend": "",  # over folds, of that frozen and fine-tuned
    "steps": ".csv",  # a line and a label for each step
    "arrays": ".npy",  # sequences of several lengths
    "tokens": ".csv",
    "running-text": ".txt",
    "sound-folder": "",
    "transcripts": ".csv",
}


@pytest.fixture(autouse=True, params=KINDS)
def kind(request, tmp_path, monkeypatch):
    folder = Path(__file__).parent / "version-2-kinds" / request.param
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    return request.param


@pytest.mark.parametrize("model", ["finished", "finished/weights.bin"])
def test_a_model_predicts_what_it_did(model, kind):
    probabilities = ["--probabilities"] * (",p_" in Path("predictions.csv").read_text())
    released_runs.assert_same_predictions(model, "test" + KINDS[kind], *probabilities)


def test_eval_scores_the_rows_that_were_held_out(kind):
    moved = "{file: train.npy, labels: labels.npy}" if kind == "arrays" else "train" + KINDS[kind]
    now, then = score("finished", f"data.train={moved}"), json.loads(Path("held-out.json").read_text())
    assert {name: now[name] for name in then} == released_runs.nearly(then)


def test_a_run_stopped_inside_an_epoch_ends_where_an_unbroken_one_did():
    released_runs.assert_stopped_run_ends_as_the_finished_one()


def test_a_finished_run_trains_on():
    released_runs.assert_finished_run_trains_on()


@pytest.mark.parametrize("kind", ["frozen-ensemble"], indirect=True)
@pytest.mark.parametrize("model", ["finished", "finished/weights.bin"])
def test_copies_of_frozen_weights_become_one(model, kind):
    nettrain("export", model, "-o", "model.bin")
    assert Path("model.bin").stat().st_size < 0.51 * Path("finished/weights.bin").stat().st_size
