"""The clock here moves only when the trainer takes steps, so no test depends on the machine's speed."""

import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from nettrain.config import load_config
from nettrain.engine import Trainer
from nettrain.engine.training.pace import Pace
from nettrain.tasks.training import pacer
from tests.commands.running import metrics, nettrain, outcome, refusal, train
from tests.validation.tables import config

STUDENT = "train.distill={network: [{dense: 8}], rows: 4000, epochs: 50, batch_size: 64, tolerance: 1}"
WAYS = {
    "one network": ["data.valid=0.2", "train.average=0.99"],
    "an ensemble": ["train.ensemble=2"],
    "a blend": ["train.folds=2", "train.blend={train.batch_size: [16, 40]}"],
    "a refit": ["data.valid=0.2", "train.refit=true", "train.keep=last"],
    "a student": ["train.folds=2", STUDENT],
}


class Clock:
    """Each step takes `step_seconds`, and a block has at most 5."""

    def __init__(self, monkeypatch):
        self.now, self.step_seconds, self.rates, self.on_block = 0.0, 0.05, [], lambda: None
        run = Trainer.run

        def timed(trainer, epoch, first_step, rates, speed):
            run(trainer, epoch, first_step, rates, speed)
            self.now += len(rates) * self.step_seconds
            self.rates += list(rates)
            self.on_block()

        monkeypatch.setattr(Trainer, "run", timed)
        monkeypatch.setattr(Trainer, "block_steps", property(lambda _: 5, lambda *_: None), raising=False)
        monkeypatch.setattr(pacer, "clock", lambda: self.now)
        monkeypatch.setattr("nettrain.cli.train.monotonic", lambda: self.now)


@pytest.fixture(autouse=True)
def clock(in_own_folder, monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    table["y"] = table.a - table.b + 0.1 * random.normal(size=600)
    config(table, {}, ["mse"], epochs=100, batch_size=16, learning_rate=0.05, warmup=10, time_limit=10)
    return Clock(monkeypatch)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_run_uses_its_time_ends_within_it_and_repeats_from_its_config(way, clock, device):
    result = train(*way, "--device", device)
    assert 8.5 < clock.now <= 10 and result["epochs"] < 100
    assert clock.rates[-1] < 0.01 * max(clock.rates)
    assert package.load("run")._model.distilled == (STUDENT in way)
    clock.step_seconds = 5
    nettrain("train", "run/config.yaml", "--out", "again", "--device", device)
    assert outcome("again") == outcome("run")


def test_time_to_spare_changes_nothing():
    train("train.epochs=3")
    train("train.epochs=3", "train.time_limit=null", out="free")
    assert outcome("run") == outcome("free") and load_config("run/config.yaml").train.pace is None


def test_less_than_an_epoch_still_warms_up_decays_and_is_scored(clock):
    clock.step_seconds = 0.2
    result = train("train.batch_size=4", "data.valid=0.05", "train.learning_rate=0.2")
    assert clock.now <= 10 and len(metrics()) == 1 and len(clock.rates) < 50
    assert max(clock.rates) > 0.19 and clock.rates[-1] < 0.01
    assert result["valid"]["rmse"] < result["valid"]["baseline"]["rmse"] / 2
    still = ["train.batch_size=4", "train.learning_rate=0"]
    whole = train(*still, "train.epochs=1", "train.time_limit=null", out="whole")["train"]["rmse"]
    assert train(*still, out="part")["train"]["rmse"] == pytest.approx(whole, rel=0.15)


def test_the_average_of_the_weights_is_shortened_with_the_schedule():
    assert train("train.average=0.995", "data.valid=0.2")["valid"]["rmse"] < 0.12


def test_a_machine_that_slows_down_shortens_the_schedule_again(clock):
    clock.on_block = lambda: setattr(clock, "step_seconds", 0.15 if clock.now > 4 else 0.05)
    train()
    assert 9 < clock.now < 10.5 and clock.rates[-1] < 0.01 * max(clock.rates)


def test_a_stopped_run_keeps_its_pace_and_a_finished_one_stays_finished(clock):
    train(out="whole")
    clock.now, clock.on_block = 0, lambda: clock.now > 5 and signal.raise_signal(signal.SIGTERM)
    nettrain("train", "net.yaml", "--out", "run", status=143)
    clock.on_block = lambda: None
    train("train.time_limit=null", "--resume")
    assert outcome("run")[0] == outcome("whole")[0]
    pace = load_config("run/config.yaml").train.pace
    train("--resume")
    assert outcome("run")[0] == outcome("whole")[0] and load_config("run/config.yaml").train.pace == pace
    assert train("train.epochs=20", "train.time_limit=null", "--resume")["epochs"] == 20


def test_a_change_of_pace_leaves_the_steps_before_it_alone():
    steps, first = np.arange(61.0), Pace(1000, ((10, 100),))
    places = Pace(1000, (*first.changes, (40, 60))).scheduled(steps)
    assert (places[:41] == first.scheduled(steps)[:41]).all() and places[[10, 40, 60]] == pytest.approx(
        [10, 340, 1000]
    )


def test_what_has_no_meaning_is_refused():
    assert "unlike schedules" in refusal("sweep", "net.yaml", "data.valid=0.2", "train.seed=1,2")
    assert "a later last step" in refusal("train", "net.yaml", "train.pace=[[5, 5]]")
    assert "must be above 0" in refusal("train", "net.yaml", "train.time_limit=0")
    assert not Path("runs").exists()


def test_init_writes_the_limit_and_no_more_networks_than_suit_it(monkeypatch):
    monkeypatch.setattr("nettrain.tasks.init._has_gpu", lambda: False)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)), columns=["a", "b", "y"])
    table.to_csv("long.csv", index=False)
    written = []
    for seconds in (1, 15, 600):
        nettrain("init", "long.csv", "--label", "y", "--time-limit", seconds, "-o", f"{seconds}.yaml")
        written.append(load_config(f"{seconds}.yaml"))
        assert written[-1].train.time_limit == seconds and written[-1].is_validated
    assert 1 == written[0].train.networks < written[1].train.networks < written[2].train.networks
    assert "must be above 0" in refusal("init", "long.csv", "--label", "y", "--time-limit", 0)
