import json
import math
import time

import pytest

from nettrain.cli.bench import duration
from nettrain.engine import Trainer, batches
from tests.commands.running import INDEX_LEARNER, REGRESSION, nettrain, refusal

pytestmark = pytest.mark.in_numpy


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_SECONDS", 0.002)


def bench(*overrides, device="cpu"):
    return json.loads(nettrain("bench", "net.yaml", *overrides, "--device", device, "--json").stdout)


@pytest.mark.parametrize("overrides", [(), REGRESSION, INDEX_LEARNER, ("train.ensemble=2",)])
def test_it_gives_the_path_and_the_time_and_writes_nothing(project, overrides, device):
    before = sorted(project.rglob("*"))
    result = bench(*overrides, device=device)
    assert 0 < result.pop("step_seconds") < math.inf
    assert result.pop("path") in {"cpu": ["numpy"], "cuda": ["graph", "persistent"]}[device]
    assert result.pop("precision") in {"cpu": ["float32"], "cuda": ["bf16", "tf32", "float32"]}[device]
    assert result == {"device": device, "batch_size": 16, "steps_per_epoch": 10}
    assert sorted(project.rglob("*")) == before


def test_the_time_is_that_of_one_step_and_leaves_out_the_first_block(project, monkeypatch):
    clock, run = [0.0], Trainer.run

    def run_at_three_seconds_a_step(trainer, epoch, first_step, rates):
        clock[0] += 3 * len(rates) + 1000 * (epoch == first_step == 0)
        run(trainer, epoch, first_step, rates)

    monkeypatch.setattr(Trainer, "run", run_at_three_seconds_a_step)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert bench()["step_seconds"] == 3
    assert nettrain("bench", "net.yaml", "--device", "cpu").stdout.splitlines() == [
        "path:  numpy (cpu, float32)",
        "step:  3.00 s at a batch size of 16",
        "epoch: 30.00 s for 10 steps",
    ]


def test_a_batch_is_no_larger_than_the_data(project):
    result = bench("train.batch_size=1000")
    assert (result["batch_size"], result["steps_per_epoch"]) == (150, 1)


def test_a_run_that_diverges_gives_no_time(project):
    overrides = (*REGRESSION, "train.optimizer=sgd", "train.learning_rate=1e20")
    assert "Lower train.learning_rate" in refusal(
        "bench", "net.yaml", *overrides, "--device", "cpu", status=1
    )


def test_durations_take_the_unit_that_suits():
    assert list(map(duration, [8.44e-6, 0.0125, 1234.5])) == ["8.4 µs", "12.50 ms", "1,234.50 s"]


@pytest.mark.gpu
def test_a_large_network_takes_the_graph_path(project):
    assert bench("network=[dense: 4096, relu, dense: 4096, relu, softmax]", device="cuda")["path"] == "graph"
