import json
import os
import pty
import shutil
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest

from nettrain.errors import ModelError
from nettrain.layers import Softmax
from nettrain.tasks.evaluate import evaluate
from nettrain.tasks.models.opening import open_model
from nettrain.tasks.models.records import read_record
from nettrain.tasks.training.epochs import CheckpointClock
from tests.commands.running import (
    INDEX_LEARNER,
    REGRESSION,
    contents,
    metrics,
    nettrain,
    outcome,
    own_scores,
    refusal,
    score,
    table_rows,
    train,
    write_table,
)
from tests.commands.stopping import during_block, interrupt

pytestmark = pytest.mark.usefixtures("project")
NOISY = ("train.epochs=13", "train.schedule=constant", "train.learning_rate=0.2")


def test_a_run_learns_and_reports_its_scores():
    result = train("train.top_k=[1,2]")
    assert list(result) == ["run", "device", "epochs", "train", "valid", "test"]
    assert (result["run"], result["device"], result["epochs"]) == ("run", "cpu", 4)
    assert [result[split]["rows"] for split in ("train", "valid", "test")] == [150, 45, 61]
    assert result["test"]["mistakes"]["2"] < result["test"]["mistakes"]["1"] < 15
    assert result["train"] == metrics()[-1]["train"]
    assert result["test"] == score("run")
    assert result["valid"] == score("run", "valid.csv")
    first = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[0])
    assert list(first) == ["epoch", "learning_rate", "seconds", "train", "valid"]
    assert [line["learning_rate"] for line in metrics()] == pytest.approx(
        [0.02, 0.0170711, 0.01, 0.00292893], 1e-5
    )


def test_absent_splits_are_left_out():
    assert list(train("data.valid=null", "data.test=null")) == ["run", "device", "epochs", "train"]
    assert "DATA" in refusal("eval", "run")


def test_results_go_to_standard_output_and_the_rest_to_standard_error():
    result = nettrain("train", "net.yaml")
    assert [line.split(":")[0] for line in result.stdout.splitlines()] == ["run", "train", "valid", "test"]
    assert "%" in result.stdout
    assert result.stderr.startswith("Note: Running on the CPU")
    assert "epoch 4/4" in result.stderr and "\r" not in result.stderr


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "nettrain", "train", "net.yaml", "--device", "cpu"]
    status = subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL).returncode
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert status == 0, shown
    assert "%|" in shown and "epoch 4/4" in shown


def test_runs_are_numbered_and_a_refused_one_leaves_no_folder():
    assert train("train.epochs=1", out=None)["run"] == "runs/net-1"
    refusal("train", "net.yaml", "data.label=nothing")
    assert train("train.epochs=1", out=None)["run"] == "runs/net-2"


def test_the_stored_config_trains_the_same_run_from_another_directory(project, monkeypatch):
    train("train.seed=3")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    nettrain("train", "../run/config.yaml", "--out", "again")
    assert outcome("again") == outcome(project / "run")


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ((), lambda valid: (valid["mistakes"]["1"], valid["nll"])),
        (("train.metric=nll",), lambda valid: valid["nll"]),
        (("data.label_map={cat: ant}",), lambda valid: (-valid["auc"], valid["nll"])),
        (REGRESSION, lambda valid: valid["rmse"]),
        ((*REGRESSION, "train.metric=mae"), lambda valid: valid["mae"]),
        (INDEX_LEARNER, lambda valid: valid["neighbor_mistakes"]),
    ],
    ids=["mistakes", "nll", "auc", "rmse", "mae", "neighbours"],
)
def test_the_best_epoch_by_the_metric_is_kept(settings, key):
    train(*NOISY, *settings, out="long")
    scores = [line["valid"] for line in metrics("long")]
    while key(scores[-1]) == min(map(key, scores)):  # Finds an epoch to end on that is not the best.
        scores.pop()
    result = train(*NOISY, *settings, f"train.epochs={len(scores)}")
    assert result["valid"] == score("run/weights.bin", "valid.csv")
    assert own_scores(result["valid"]) == min(scores, key=key)


def test_mistakes_go_by_the_smallest_k_and_ties_by_nll():
    scores = [
        {"nll": nll, "mistakes": {"10": ten, "2": two}} for nll, ten, two in [(1, 0, 6), (3, 1, 5), (2, 2, 5)]
    ]
    assert min(scores, key=lambda each: Softmax().rank(each | {"rows": 100}, "mistakes")) == scores[2]


def test_keep_last_keeps_the_last_epoch():
    assert train(*NOISY, "train.keep=last")["valid"] == score("run", "valid.csv")
    assert own_scores(score("run", "valid.csv")) == metrics()[-1]["valid"]


def test_test_data_chooses_nothing():
    train(*NOISY)
    train(*NOISY, "data.test=null", out="blind")
    assert outcome() == outcome("blind")


def test_patience_ends_the_run_so_many_epochs_after_the_best():
    result = train(*NOISY, "train.epochs=100", "train.patience=3")
    best = [line["valid"] for line in metrics()].index(own_scores(result["valid"])) + 1
    assert result["epochs"] == best + 3 < 100


def test_newbob_cuts_the_rate_and_ends_the_run():
    train("train.epochs=100", "train.schedule=newbob")
    rates = [line["learning_rate"] for line in metrics()]
    assert len(rates) < 100
    assert rates[:2] == [0.02, 0.02] and rates[-1] == pytest.approx(0.6 * rates[-2])


def test_warmup_and_exponential_decay_set_the_logged_rates():
    train("train.warmup=1", "train.schedule={exponential: 0.5}")
    assert [line["learning_rate"] for line in metrics()] == pytest.approx(
        [0.002, *0.02 * np.exp([-0.5, -1, -1.5])]
    )


def test_checkpoints_come_every_thirty_seconds_or_fifty_times_the_last_write(monkeypatch):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    default, chosen, every_epoch = CheckpointClock(None), CheckpointClock(5), CheckpointClock(0)
    assert every_epoch.is_due(True) and not every_epoch.is_due(False)
    now = 29
    assert chosen.is_due(False) and not default.is_due(True)
    now = 30
    assert default.is_due(False)
    default.restart(write_seconds=2)
    now = 129
    assert not default.is_due(True)
    now = 130
    assert default.is_due(False)


def test_a_run_that_is_still_training_can_be_scored_once_it_has_a_checkpoint():
    def too_early():
        with pytest.raises(ModelError, match="no checkpoint yet"):
            open_model(Path("early"))

    with during_block(2, too_early):
        train("train.checkpoint_every=0", out="early")
    seen = []
    with during_block(
        6, lambda: seen.append(evaluate(open_model(Path("run")), Path("valid.csv"), device="cpu"))
    ):
        train("train.checkpoint_every=0")
    assert list(map(own_scores, seen)) == [metrics()[0]["valid"]]


def test_an_existing_run_needs_resume_or_overwrite():
    train()
    before = contents()
    assert "--resume" in refusal("train", "net.yaml", "--out", "run")
    assert "--overwrite" in refusal("train", "net.yaml", "--out", "run", "--resume", "--overwrite")
    assert "--out" in refusal("train", "net.yaml", "--overwrite")
    assert contents() == before


def test_overwrite_replaces_only_the_runs_own_files():
    train()
    Path("run/notes.txt").write_text("mine")
    train("train.epochs=2", "train.seed=1", "--overwrite")
    train("train.epochs=2", "train.seed=1", out="fresh")
    assert outcome() == outcome("fresh")
    assert "seed: 1" in Path("run/config.yaml").read_text()
    assert Path("run/notes.txt").read_text() == "mine"


def test_overwrite_touches_nothing_until_the_new_run_has_a_checkpoint():
    train()
    before, seen = contents(), []
    refusal("train", "net.yaml", "train.learning_rate=1e30", "--out", "run", "--overwrite", status=1)
    with during_block(9, lambda: seen.append(contents())):
        train("train.seed=1", "--overwrite")
    assert seen == [before]
    with during_block(5, lambda: seen.append(contents())):
        train("train.checkpoint_every=0", "--overwrite")
    assert sorted(seen[1]) == ["checkpoint.safetensors", "config.yaml", "metrics.jsonl"]


@pytest.mark.parametrize("flags", [(), ("--overwrite",), ("--resume",)])
@pytest.mark.parametrize("name", ["config.yaml", "weights.bin"])
def test_a_users_file_with_the_name_of_a_runs_is_never_replaced(name, flags):
    shutil.copy("net.yaml", name)
    assert name in refusal("train", "net.yaml", "--out", ".", *flags)
    assert Path(name).read_text() == Path("net.yaml").read_text()


@pytest.mark.parametrize("out", ["train.csv", "train.csv/below"])
def test_out_must_be_a_folder(out):
    assert out in refusal("train", "net.yaml", "--out", out)


def test_the_record_of_a_run_needs_no_data_file():
    result = train()
    matrix = score("run", "--confusion")["confusion"]["matrix"]
    interrupt(6, out="stopped")
    for path in Path().glob("*.csv"):
        path.unlink()
    record, stopped = read_record(Path("run")), read_record(Path("stopped"))
    assert (record.confusion.matrix().tolist(), record.confusion_split) == (matrix, "test")
    assert (len(record.metrics), record.scores["test"]) == (4, result["test"])
    assert (len(stopped.metrics), stopped.scores, stopped.confusion) == (1, {}, None)


def test_an_index_learner_says_which_splits_it_cannot_score():
    for name in ("train", "valid", "test"):
        write_table(f"{name}.csv", table_rows(40, 0), ["id", "x", "y", "size"])
    settings = (*INDEX_LEARNER, "data.label=null")
    result = nettrain("train", "net.yaml", *settings, "--json")
    assert list(json.loads(result.stdout)) == ["run", "device", "epochs", "train"]
    assert "data.valid cannot be scored" in result.stderr
    assert "patience" in refusal("train", "net.yaml", *settings, "train.patience=1")
