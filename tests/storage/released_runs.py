"""Checks of the runs that a release wrote. The working directory holds `finished`, `stopped` and net.yaml."""

from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import metrics, nettrain, parse_table, tensors, train


def nearly(value):
    """Fractions may differ by rounding. Counts and text may not."""
    if isinstance(value, dict):
        return {key: nearly(item) for key, item in value.items()}
    return pytest.approx(value, rel=1e-4) if isinstance(value, float) else value


def cells(text):
    rows = parse_table(text)
    return [{name: float(cell) if cell[:1].isdigit() else cell for name, cell in row.items()} for row in rows]


def assert_same_predictions(*arguments):
    now, then = cells(nettrain("predict", *arguments).stdout), cells(Path("predictions.csv").read_text())
    assert now == list(map(nearly, then))
    assert list(now[0]) == list(then[0])


def assert_stopped_run_ends_as_the_finished_one():
    assert train("--resume", out="stopped")["epochs"] == 3
    logged = metrics("stopped")
    for epoch in logged:  # The releases did not log the score that goes by row weights.
        epoch.get("valid", {}).pop("weighted", None)
    assert logged == list(map(nearly, metrics("finished")))
    for name, then in tensors("finished").items():
        np.testing.assert_allclose(tensors("stopped")[name], then, atol=1e-4, err_msg=name)


def assert_finished_run_trains_on():
    before = metrics("finished")
    assert train("--resume", "train.epochs=4", out="finished")["epochs"] == 4
    assert metrics("finished")[:3] == before
