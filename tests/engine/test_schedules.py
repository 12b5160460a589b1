import numpy as np
import pytest

from nettrain.config import load_config
from nettrain.engine.training.schedules import Constant, Cosine, Exponential, Linear, Newbob, Timeline
from nettrain.tasks.training import progress

STEPS, EPOCHS = 7, 6


def all_factors(schedule, warmup=0):
    return schedule.factors(np.arange(STEPS * EPOCHS), Timeline.of(STEPS, EPOCHS, warmup), [])


def warmed(torch, optimizer, steps, then):
    rising = torch.LinearLR(optimizer, start_factor=1 / steps, total_iters=steps - 1)
    return torch.SequentialLR(optimizer, [rising, then], [steps])


PYTORCH = {
    "constant": (Constant(), 0, lambda torch, sgd: torch.ConstantLR(sgd, factor=1)),
    "cosine": (Cosine(), 0, lambda torch, sgd: torch.CosineAnnealingLR(sgd, STEPS * EPOCHS)),
    "linear": (Linear(), 0, lambda torch, sgd: torch.LinearLR(sgd, 1, 0, STEPS * EPOCHS)),
    "warm linear": (Linear(), 2, lambda torch, sgd: warmed(torch, sgd, 14, torch.LinearLR(sgd, 1, 0, 28))),
    "exponential": (Exponential(0.3), 0, lambda torch, sgd: torch.StepLR(sgd, STEPS, np.exp(-0.3))),
    "warm constant": (Constant(), 2, lambda torch, sgd: warmed(torch, sgd, 14, torch.ConstantLR(sgd, 1))),
    "warm cosine": (
        Cosine(),
        1.3,
        lambda torch, sgd: warmed(torch, sgd, 9, torch.CosineAnnealingLR(sgd, 33)),
    ),
}


@pytest.mark.parametrize("name", PYTORCH)
def test_rates_match_pytorch_step_by_step(name):
    torch = pytest.importorskip("torch")
    schedule, warmup, make = PYTORCH[name]
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler = make(torch.optim.lr_scheduler, optimizer)
    expected = []
    for _ in range(STEPS * EPOCHS):
        expected.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    np.testing.assert_allclose(all_factors(schedule, warmup), expected, rtol=1e-9)


def test_a_warmup_as_long_as_the_run_only_rises():
    np.testing.assert_allclose(all_factors(Cosine(), EPOCHS), np.arange(1, 43) / 42)


def newbob(accuracies, warmup=0):
    """The factor of each epoch that runs, and whether the schedule ended the run."""
    timeline, factors = Timeline.of(1, 100, warmup), []
    for epoch in range(len(accuracies)):
        factors.append(Newbob().factors(np.array([epoch]), timeline, accuracies[:epoch])[0])
        if Newbob().stops(timeline, accuracies[: epoch + 1]):
            return factors, True
    return factors, False


def test_newbob_cuts_every_epoch_after_a_small_gain_and_stops_after_a_tiny_one():
    factors, stopped = newbob([80, 85, 85.4, 87, 87.1, 87.15, 99])
    assert stopped
    assert factors == pytest.approx([1, 1, 1, 0.6, 0.36, 0.216])


def test_newbob_tries_a_lower_rate_before_it_stops():
    assert newbob([80, 79, 85]) == ([1, 1, 0.6], False)


def test_newbob_does_not_judge_the_warmup():
    assert newbob([10, 10, 50, 60], warmup=2) == ([0.5, 1, 1, 1], False)


def test_rates_that_are_worked_out_ahead_are_those_of_their_own_steps(monkeypatch):
    monkeypatch.setattr(progress, "RATES_AHEAD", 7)
    train = {"epochs": 4, "batch_size": 1, "learning_rate": 1}
    run = progress.Progress(
        load_config({"data": {"train": "a.csv"}, "network": ["softmax"], "train": train}), 10
    )
    for epoch, step, count in [(0, 0, 3), (0, 3, 4), (0, 7, 3), (1, 0, 10), (3, 8, 2), (0, 1, 1)]:
        steps = 10 * epoch + step + np.arange(count)
        assert run.rates(epoch, step, count) == pytest.approx(0.5 + 0.5 * np.cos(np.pi * steps / 40))
