"""Files as the first release wrote them. Every later release must open them, so they are never made anew."""

import json
import shutil
from pathlib import Path

import pytest

from nettrain.tasks.models.records import read_record
from tests.commands.running import metrics, nettrain, parse_table, score, train


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "version-1", tmp_path / "copy"))


@pytest.mark.parametrize("model", ["finished", "finished/weights.bin", "model.safetensors"])
def test_a_model_scores_and_predicts_as_it_did(model):
    then = json.loads(Path("finished/scores.json").read_text())["test"]
    assert score(model, "test.csv") == then | {"nll": pytest.approx(then["nll"], rel=1e-5)}
    predicted = parse_table(nettrain("predict", model, "test.csv").stdout)
    for now, row in zip(predicted, parse_table(Path("predictions.csv").read_text()), strict=True):
        assert (now["id"], now["prediction"]) == (row["id"], row["prediction"])
        assert float(now["confidence"]) == pytest.approx(float(row["confidence"]), rel=1e-5)


def test_the_raw_layout_is_unchanged():
    nettrain("export", "finished", "-o", "again.bin")
    assert Path("again.bin").read_bytes() == Path("finished/weights.bin").read_bytes()


def test_a_run_keeps_its_record_and_its_config():
    record = read_record(Path("finished"))
    assert (len(record.metrics), record.confusion.matrix().sum()) == (4, 20)
    files = (f"data.{name}={name}.csv" for name in ("train", "valid", "test"))
    nettrain("describe", "finished/config.yaml", *files)


def test_a_run_stopped_inside_an_epoch_resumes():
    assert train("--resume", out="stopped")["epochs"] == 4
    assert metrics("stopped")[0] == metrics("finished")[0]
    # A later release may shuffle differently. Lost weights or totals would be much further off.
    for now, then in zip(metrics("stopped"), metrics("finished"), strict=True):
        assert now["train"]["nll"] == pytest.approx(then["train"]["nll"], rel=0.25)
