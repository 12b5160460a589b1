"""Ranks share out the members of folds, blends, ensembles and sweeps."""

import json
from pathlib import Path

import pytest

from nettrain.storage.checkpoint import read_checkpoint
from tests.commands.running import nettrain, outcome, train
from tests.parallel.launching import on_ranks

FAULTY = Path(__file__).with_name("faulty.py")
# Two shapes of network, each at two rates, on four folds: no rank has whole settings alone.
BLEND = (
    "data.valid=null",
    "train.folds=4",
    "train.average=0.8",
    "train.blend={network.0.dense: [8, 12], train.learning_rate: [0.01, 0.03]}",
)
MEMBERS = {
    "blend": BLEND,
    "ensemble": ("train.ensemble=4",),
    "refit": ("data.valid=null", "train.folds=2", "train.refit=true"),
}
SWEEP = ("sweep", "net.yaml", "train.seed=1,2", "train.learning_rate=0.01,1e38", "--device", "cpu", "--json")

pytestmark = pytest.mark.usefixtures("project")


def command(settings):
    return "train", "net.yaml", *settings, "--device", "cpu", "--out", "shared"


@pytest.mark.parametrize("name", MEMBERS)
def test_three_ranks_train_the_members_of_one_process(name):
    _, errors = on_ranks(3, "-m", "nettrain", *command(MEMBERS[name]))
    train(*MEMBERS[name])
    assert "members among 3 ranks" in errors and ("without work" in errors) == (name == "refit")
    assert outcome("shared") == outcome()


@pytest.mark.parametrize(("name", "size", "first", "then"), [("blend", 10, 3, 2), ("ensemble", 13, 2, 1)])
def test_any_number_of_ranks_resumes_them(name, size, first, then):
    """In batches of that size an epoch has four blocks, so the sixth ends in the middle of one."""
    settings = (*MEMBERS[name], f"train.batch_size={size}")
    on_ranks(first, FAULTY, 1, "SIGUSR1", *command(settings), status=143)
    assert read_checkpoint(Path("shared/checkpoint.safetensors")).position.step == 6
    on_ranks(then, "-m", "nettrain", *command(settings), "--resume")
    train(*settings)
    assert outcome("shared") == outcome()


@pytest.mark.gpu
def test_two_ranks_sharing_a_gpu_train_a_blend():
    settings = (*BLEND, "train.precision=float32")
    output, _ = on_ranks(2, "-m", "nettrain", "train", "net.yaml", *settings, "--device", "cuda", "--json")
    alone = train(*settings, "--device", "cuda")
    assert json.loads(output)["valid"]["nll"] == pytest.approx(alone["valid"]["nll"], rel=1e-3)


def test_a_sweep_on_ranks_is_that_of_one_process_and_a_signal_to_one_stops_all():
    on_ranks(
        2, FAULTY, 1, "SIGUSR1", *SWEEP[:3], "train.epochs=9999", *SWEEP[4:], "--out", "endless", status=143
    )
    assert all(Path("endless", run, "weights.bin").exists() for run in "12")
    output, errors = on_ranks(3, "-m", "nettrain", *SWEEP, "--out", "shared")
    alone = nettrain(*SWEEP, "--out", "alone").stdout
    assert output.replace("shared", "alone") == alone and errors.count("diverged") == 2
    for member in json.loads(output)[:2]:
        assert outcome(member["run"]) == outcome(member["run"].replace("shared", "alone"))
