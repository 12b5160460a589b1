"""Queueing an epoch before the last one's scores are read changes nothing but the time."""

import signal
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from nettrain.engine import Trainer
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.tasks.training import train as training
from tests.commands.running import INDEX_LEARNER, REGRESSION, metrics, nettrain, outcome, refusal, train
from tests.commands.stopping import interrupt
from tests.commands.test_resume import IMPATIENT
from tests.cuda.emulation import emulated_backend

pytestmark = pytest.mark.usefixtures("project")
TWO_CLASSES = ("data.label_map={cat: bee}", "train.learning_rate=0.3")
RECIPES = {
    "two classes": TWO_CLASSES,
    "regression": (*REGRESSION, "train.keep=last"),
    "no validation": ("data.valid=null",),
    "index learner": INDEX_LEARNER,
    "patience": IMPATIENT,
    "newbob": ("train.epochs=100", "train.schedule=newbob"),
}


def quick(is_quick=True):
    return patch.object(training, "has_quick_epochs", lambda trainer: is_quick)


@contextmanager
def before_each_epoch(action):
    run = Trainer.run
    with patch.object(Trainer, "run", lambda self, epoch, *rest: (action(epoch), run(self, epoch, *rest))):
        yield


def everything(project, run):
    state = read_checkpoint(project / run / "checkpoint.safetensors").state
    return outcome(run), {name: values.tobytes() for name, values in state.items()}


@pytest.mark.parametrize("name", RECIPES)
def test_the_run_and_its_checkpoint_are_the_same(name, project, device):
    for run in ("quick", "plain"):
        with quick(run == "quick"):
            train(*RECIPES[name], "--device", device, out=run)
    assert everything(project, "quick") == everything(project, "plain")


def test_the_same_through_the_cuda_back_end(project, monkeypatch):
    monkeypatch.setattr(training, "open_backend", lambda *_: emulated_backend())
    for run in ("quick", "plain"):
        with quick(run == "quick"):
            train(*TWO_CLASSES, "network=[softmax]", "train.batch_size=75", "data.test=null", out=run)
    assert everything(project, "quick") == everything(project, "plain")


@pytest.mark.parametrize(("every", "logged"), [(30, [0, 0, 1, 2]), (0, [0, 1, 2, 3])])
def test_it_runs_one_epoch_ahead_unless_a_checkpoint_is_due(every, logged):
    seen = []
    with quick(), before_each_epoch(lambda epoch: seen.append(len(metrics()))):
        train(f"train.checkpoint_every={every}")
    assert seen == logged


def test_a_stopped_run_ends_as_an_unbroken_one(device):
    train("--device", device, out="unbroken")
    interrupt(2, "--device", device)
    with quick():
        with before_each_epoch(lambda epoch: epoch == 2 and signal.raise_signal(signal.SIGTERM)):
            nettrain("train", "net.yaml", "--out", "run", "--resume", "--device", device, status=143)
        assert len(metrics()) == 3
        train("--resume", "--device", device)
    assert outcome() == outcome("unbroken")


def test_divergence_is_reported_for_its_own_epoch(device):
    with quick():
        message = refusal("train", "net.yaml", "train.learning_rate=1e30", "--device", device, status=1)
    assert "diverged in epoch 1" in message
