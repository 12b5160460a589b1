"""Folds and blends of sequences, in buckets of like length."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nettrain.backends.cuda import recycling
from nettrain.engine import buckets
from nettrain.tasks.training import train as training
from tests.commands.running import metrics, nettrain, outcome, parse_table, score, train
from tests.commands.stopping import interrupt
from tests.cuda.emulation import emulated_backend
from tests.sequences.files import POOLED, STEPWISE, as_lines, sequences, write_config

ROWS, LABELS = sequences(40, 2, 30)
STEP_LABELS = [["low" if value < 10 else "high" for value in row[:, 1]] for row in ROWS]
HEADS = {"rows": (LABELS, POOLED), "steps": (STEP_LABELS, STEPWISE)}
BLEND = {"folds": 3, "batch_size": 4, "blend": {"train.learning_rate": [0.01, 0.03]}}


@pytest.fixture(autouse=True)
def small_savings_count(monkeypatch):
    monkeypatch.setattr(buckets, "LEAST_NUMBERS_SAVED", 0)
    monkeypatch.setattr(buckets, "MOST_BUCKETS", 2)


@pytest.mark.parametrize("valid", [None, 0.25])
@pytest.mark.parametrize("head", HEADS)
def test_a_blend_is_scored_on_rows_that_it_left_out_and_resumes_exactly(head, valid, device):
    labels, network = HEADS[head]
    write_config(as_lines(ROWS, labels, shuffled=False) | {"valid": valid}, network, **BLEND)
    result, table = (
        train("--device", device, out="whole"),
        parse_table(Path("whole/out-of-fold.csv").read_text()),
    )
    assert score("whole", "--device", device)["nll"] == pytest.approx(result["valid"]["nll"], rel=1e-4)
    assert len(table) == result["train"]["rows"]
    if not valid:
        right = [float(line[f"p_{answer}"]) for line, answer in zip(table, np.hstack(labels), strict=True)]
        assert -np.log(right).mean() == pytest.approx(result["valid"]["nll"], rel=1e-4)
    interrupt(4, "--device", device)
    train("--resume", "--device", device)
    assert outcome() == outcome("whole")


@pytest.mark.parametrize(
    ("labels", "network"),
    [(LABELS, "conv: 4, tanh, attention: 2, global_pool, softmax"), (STEP_LABELS, STEPWISE)],
    ids=HEADS,
)
def test_the_cuda_back_end_matches_the_cpu(labels, network, monkeypatch):
    keys = BLEND | {"folds": 2, "batch_size": 8, "epochs": 1, "optimizer": "sgd", "precision": "float32"}
    write_config(as_lines(ROWS, labels), network, **keys)
    expected = train(out="cpu")
    monkeypatch.setattr(recycling, "LEAST_BYTES", 0)  # The buckets' plans then share their gradients' memory.
    monkeypatch.setattr(training, "open_backend", lambda *_: emulated_backend())
    found = train()
    for split in ("train", "valid"):
        assert found[split]["nll"] == pytest.approx(expected[split]["nll"], rel=1e-4)


def test_a_released_run_that_was_stopped_inside_an_epoch_goes_on_in_buckets(tmp_path, monkeypatch):
    """The rest of that epoch has other batches than it would have had, so it ends only near the other."""
    folder = Path(__file__).parents[1] / "storage/version-2-kinds/steps"
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    assert (
        json.loads(nettrain("train", "net.yaml", "--out", "stopped", "--resume", "--json").stdout)["epochs"]
        == 3
    )
    now, then = (metrics(run)[-1]["train"]["nll"] for run in ("stopped", "finished"))
    assert now != pytest.approx(then, rel=1e-4) and now == pytest.approx(then, rel=0.02)
