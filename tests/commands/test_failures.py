"""Signals, a second process, a full disk and divergence."""

import errno
import fcntl
import os
import resource
import shlex
import signal
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from nettrain.examples import Examples
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.tasks.training.signals import Stopped, catching_signals
from tests.commands.running import (
    REGRESSION,
    contents,
    metrics,
    nettrain,
    outcome,
    refusal,
    score,
    start,
    train,
)
from tests.commands.stopping import during_block, interrupt

pytestmark = pytest.mark.usefixtures("project")


@contextmanager
def endless_run():
    """A process that is in the middle of training."""
    with start(
        "train", "net.yaml", "train.epochs=10000000", "train.checkpoint_every=0", "--out", "run"
    ) as process:
        try:
            assert any(line.startswith("epoch") for line in process.stderr)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGUSR1, 143)]
)
def test_a_signal_saves_the_run_and_prints_the_command_that_resumes_it(number, status):
    train("train.seed=1", out="unbroken")
    with during_block(6, lambda: signal.raise_signal(number)):
        result = nettrain("train", "net.yaml", "train.seed = 1", "--out", "my run", "--json", status=status)
    assert result.stdout == ""
    assert read_checkpoint(Path("my run/checkpoint.safetensors")).position.step == 6
    assert score("my run/weights.bin") == score("my run")
    program, *arguments = shlex.split(result.stderr.splitlines()[-1])
    nettrain(*arguments)
    assert (program, outcome("my run")) == ("nettrain", outcome("unbroken"))


def test_a_second_process_is_refused_and_ctrl_c_ends_the_first():
    with endless_run() as process:
        for flags in ([], ["--resume"], ["--overwrite"]):
            assert f"in use: process {process.pid}" in refusal("train", "net.yaml", "--out", "run", *flags)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "--resume" in errors and "Traceback" not in errors
    assert score("run/weights.bin")["rows"] == 61


def test_a_run_is_saved_though_the_reader_of_its_progress_has_left():
    broken = patch("nettrain.cli._progress.epoch_line", side_effect=BrokenPipeError)
    with broken as printing:
        interrupt(4)
    assert printing.called and len(metrics()) == 1 and Path("run/weights.bin").exists()


def test_only_a_later_ctrl_c_cuts_the_saving_short(monkeypatch):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    with catching_signals() as signals, signals.deferring():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        now = 2
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(Stopped):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


def test_a_signal_while_the_data_is_read_ends_the_command_at_once():
    with patch.object(Examples, "__len__", lambda _: signal.raise_signal(signal.SIGUSR1)):
        result = nettrain("train", "net.yaml", "--out", "run", status=143)
    assert "--resume" not in result.stderr and not Path("run").exists()


def test_the_lock_of_a_dead_process_on_another_host_does_not_block():
    interrupt(2)
    Path("run/.nettrain.lock").write_text("process 1 on another-host")
    assert train("--resume")["epochs"] == 4


def test_a_file_system_without_locks_gets_a_warning():
    with patch.object(fcntl, "flock", side_effect=OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))):
        assert "cannot be locked" in nettrain("train", "net.yaml").stderr


def on_full_disk(largest_file, *arguments):
    """The system itself refuses the writes, as it would on a full disk."""
    limit = (largest_file, largest_file)
    process = start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1, errors
    assert "disk is full" in errors and "Traceback" not in errors
    return errors


def test_a_full_disk_leaves_the_previous_checkpoint():
    train(out="unbroken")
    interrupt(6)
    before = contents()
    assert "checkpoint.safetensors" in on_full_disk(3000, "train", "net.yaml", "--out", "run", "--resume")
    rewritten = dict.fromkeys(["config.yaml", "metrics.jsonl"])
    assert contents() | rewritten == before | rewritten
    train("--resume")
    assert outcome() == outcome("unbroken")


def test_a_full_disk_leaves_no_half_line_of_metrics():
    assert "metrics.jsonl" in on_full_disk(2000, "train", "net.yaml", "train.epochs=50", "--out", "run")
    assert 5 < len(metrics()) < 50


def test_a_disk_with_room_for_the_weights_but_not_their_manifest_leaves_the_previous_pair():
    train()
    train("train.seed=1", out="other")
    nettrain("export", "run", "-o", "out/model.bin")
    before = contents("out")
    assert "model.json" in on_full_disk(len(before["model.bin"]), "export", "other", "-o", "out/model.bin")
    assert contents("out") == before


@pytest.mark.parametrize("head", [(), REGRESSION], ids=["softmax", "mse"])
def test_divergence_ends_the_run_and_never_replaces_the_checkpoint(head, device):
    settings = (*head, "train.checkpoint_every=1e-9", "--device", device)
    train(*settings, out="unbroken")
    interrupt(8, *settings)
    before = contents()
    command = ("train", "net.yaml", *settings, "train.learning_rate=1e38", "--out", "run", "--resume")
    message = refusal(*command, status=1)
    assert "diverged in epoch 3" in message and "train.learning_rate (1e+38)" in message
    assert contents() | {"config.yaml": None} == before | {"config.yaml": None}
    train(*settings, "--resume")
    assert outcome() == outcome("unbroken")


def test_a_run_that_diverged_at_once_has_nothing_to_score():
    refusal("train", "net.yaml", "train.learning_rate=1e38", status=1)
    assert "no trained weights" in refusal("eval")


def test_weights_that_overflow_on_the_validation_rows_are_not_saved():
    np.full(5 * 12 + 12 + 12 * 3 + 3, 1e3, "<f4").tofile("large.bin")
    Path("valid.csv").write_text("x,y,colour,kind\n1e37,1,red,ant\n")
    settings = ("network=[dense: 12, softmax]", "train.init=large.bin", "train.checkpoint_every=0")
    assert "epoch 1: on data.valid" in refusal("train", "net.yaml", *settings, "--out", "run", status=1)
    assert not Path("run/checkpoint.safetensors").exists()


def test_a_power_in_a_formula_is_named_as_a_cause_of_divergence():
    assert "root of a negative number" in refusal("train", "net.yaml", "network.2={expr: x**0.5}", status=1)
