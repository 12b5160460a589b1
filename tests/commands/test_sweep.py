import json
import shlex
import signal
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from nettrain import data
from nettrain.engine import Trainer
from nettrain.tasks.sweep import side_by_side
from tests.commands.killing import Workers
from tests.commands.running import INDEX_LEARNER, REGRESSION, nettrain, outcome, refusal, score, train
from tests.commands.stopping import during_block

pytestmark = pytest.mark.usefixtures("project")
SEEDS = "train.seed=0,1,2"


def sweep(*arguments, out="sweep", status=0):
    flags = ["--out", out] if out else []
    return json.loads(nettrain("sweep", "net.yaml", *arguments, *flags, "--json", status=status).stdout)


def outcomes(ranking):
    return [(member["overrides"], member["valid"], outcome(member["run"])) for member in ranking]


@contextmanager
def at_once(count):
    """Members take turns on the CPU as they would on a GPU."""
    with patch.object(side_by_side, "share_of", lambda training: 1 / count):
        yield


@contextmanager
def watching_blocks():
    run, trainers = Trainer.run, []
    with patch.object(Trainer, "run", lambda self, *rest: (trainers.append(self), run(self, *rest))):
        yield trainers


def test_each_member_is_the_run_that_train_makes_alone(device):
    with at_once(3):
        ranking = sweep("train.seed=3,4", "network.0.dense=8,12", "train.epochs=3", "--device", device)
    assert sorted(member["overrides"] for member in ranking) == [
        [f"train.seed={seed}", f"network.0.dense={size}", "train.epochs=3"]
        for seed in (3, 4)
        for size in (12, 8)
    ]
    for member in ranking:
        alone = train(*member["overrides"], "--device", device, out=None)
        assert list(member) == ["run", "overrides", "valid"]
        assert member["valid"] == alone["valid"]
        assert outcome(member["run"]) == outcome(alone["run"])
        assert score(member["run"], "--device", device) == alone["test"]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ((), lambda valid: (valid["mistakes"]["1"], valid["nll"])),
        (("train.metric=nll",), lambda valid: valid["nll"]),
        (("train.metric=nll,mistakes",), lambda valid: valid["nll"]),
        (("train.top_k=1,2",), lambda valid: valid["nll"]),
        (("data.valid=0.1,0.5",), lambda valid: valid["mistakes"]["1"] / valid["rows"]),
        (("data.label_map={cat: bee}",), lambda valid: -valid["auc"]),
        (REGRESSION, lambda valid: valid["rmse"]),
        # The rate alone moves this score by a row or two, and so does rounding. A width of 1 doubles it.
        ((*INDEX_LEARNER, "network.0.dense=1,12"), lambda valid: valid["neighbor_mistakes"]),
    ],
)
def test_members_are_ranked_by_validation_score(settings, key):
    keys = [key(member["valid"]) for member in sweep("train.learning_rate=0,0.03,0.001", *settings)]
    assert keys == sorted(keys)
    assert keys[0] != keys[-1]


def test_the_table_shows_what_differs_and_no_test_score():
    result = nettrain("sweep", "net.yaml", "train.learning_rate=0,0.02", "train.epochs=2")
    heading, best, worst = (line.split() for line in result.stdout.splitlines())
    assert heading == ["run", "train.learning_rate", "valid"]
    assert (best[:2], worst[:2]) == (["runs/net-sweep-1/2", "0.02"], ["runs/net-sweep-1/1", "0"])
    assert best[3] == f"{score(best[0], 'valid.csv')['nll']:.4f},"


def test_a_member_that_diverges_is_marked_and_the_others_go_on(device):
    with at_once(2):
        *good, bad = sweep("train.learning_rate=1e30,0.02,0.01", "--device", device)
    assert bad == {
        "run": "sweep/1",
        "overrides": ["train.learning_rate=1e30"],
        "valid": None,
        "diverged": True,
    }
    for member in good:
        assert outcome(member["run"]) == outcome(
            train(*member["overrides"], "--device", device, out=None)["run"]
        )


def test_a_sweep_fails_if_every_member_diverges():
    assert [member["diverged"] for member in sweep("train.learning_rate=1e30,1e31", status=1)] == [True, True]


def test_the_data_is_read_and_held_once(device):
    with at_once(3), patch.object(data, "load", wraps=data.load) as load, watching_blocks() as trainers:
        sweep(SEEDS, "--device", device)
    assert [trainer.hparams.seed for trainer in trainers[-3:]] == [0, 1, 2]
    assert load.call_count == len({id(trainer.source) for trainer in trainers}) == 1


def test_members_go_side_by_side_on_a_gpu_and_in_turn_on_the_cpu(device):
    with watching_blocks() as trainers:
        sweep(SEEDS, "train.epochs=3", "--device", device)
    expected = {"cpu": [0, 0, 0, 1, 1, 1, 2, 2, 2], "cuda": [0, 0, 1, 1, 2, 2, 0, 1, 2]}
    assert [trainer.hparams.seed for trainer in trainers] == expected[device]


def test_members_that_do_not_fit_together_go_in_turn():
    with (
        at_once(3),
        patch("nettrain.tasks.sweep.grid.training_bytes", lambda *_: 10**15),
        watching_blocks() as seen,
    ):
        sweep(SEEDS, "train.epochs=2")
    assert [trainer.hparams.seed for trainer in seen] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("block", [3, 34])  # With all three still to finish, and with one.
def test_a_stopped_sweep_ends_as_an_unbroken_one(block, device):
    unbroken = sweep(SEEDS, "--device", device, out="unbroken")
    with at_once(2), during_block(block, lambda: signal.raise_signal(signal.SIGTERM)):
        stopped = nettrain("sweep", "net.yaml", SEEDS, "--device", device, status=143)
    assert stopped.stdout == ""
    assert len(list(Path("runs").glob("*/*/checkpoint.safetensors"))) == (2 if block == 3 else 3)
    resumed = nettrain(*shlex.split(stopped.stderr.splitlines()[-1])[1:], "--json")
    assert "Resuming runs/net-sweep-1/" in resumed.stderr
    assert outcomes(json.loads(resumed.stdout)) == outcomes(unbroken)


def test_a_killed_sweep_ends_as_an_unbroken_one():
    arguments = (SEEDS, "train.checkpoint_every=0", "--resume")
    with closing(Workers("cpu")) as workers:
        for moment in (3, 20, 70, 150, 150):
            workers.kill("sweep", "net.yaml", *arguments, "--out", "killed", moment=moment, delay=0)
    assert 0 < len(list(Path("killed").glob("*/scores.json"))) < 3
    assert outcomes(sweep(*arguments, out="killed")) == outcomes(sweep(*arguments, out="unbroken"))


def test_resume_finds_the_sweep_and_trains_only_what_is_new():
    first = sweep(SEEDS, "--resume", out=None)
    with watching_blocks() as trainers:
        assert sweep(SEEDS, "--resume", out=None) == first
        wider = sweep("train.seed=7,2,0", "--resume", out="runs/net-sweep-1")
    assert {trainer.hparams.seed for trainer in trainers} == {7}
    folders = {member["overrides"][0][-1]: Path(member["run"]).name for member in wider}
    assert folders == {"0": "1", "2": "3", "7": "4"}
    assert "train.batch_size was 16 and is now 8" in refusal(
        "sweep", "net.yaml", SEEDS, "train.batch_size=8", "--out", "runs/net-sweep-1", "--resume"
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((SEEDS, "data.valid=null"), "never by test"),
        (("train.sead=0,1",), "Did you mean 'seed'"),
        (("train.seed=0,x",), "train.seed=x"),
        (("network.0.dense=12,13", "network.2=glu"), "member with network.0.dense=13"),
        (("data.valid=valid.csv,absent.csv",), "absent.csv"),
        (("network.4=softmax,index_learner",), "cannot be ranked"),
    ],
)
def test_a_fault_in_any_member_is_refused_before_one_trains(arguments, words):
    assert words in refusal("sweep", "net.yaml", *arguments)
    assert not Path("runs").exists()


def test_a_folder_that_is_taken_is_refused():
    train(), sweep(SEEDS, "train.epochs=1")
    assert "--resume" in refusal("sweep", "net.yaml", SEEDS, "--out", "sweep")
    assert "holds no sweep" in refusal("sweep", "net.yaml", SEEDS, "--out", "run", "--resume")
    assert "such as sweep/1" in refusal("eval", "sweep")
    Path("sweep/.sweep.json").write_text('{"format_version": 1}')
    assert "damaged" in refusal("sweep", "net.yaml", SEEDS, "--out", "sweep", "--resume")


def test_a_report_takes_the_whole_sweep():
    sweep("train.seed=5,6", "train.epochs=1")
    nettrain("report", "sweep")
    assert all(
        word in Path("report.html").read_text("utf-8") for word in ("sweep/1", "sweep/2", "train.seed")
    )
