"""Frozen layers run once for each row, and give what running them in every step does."""

import numpy as np
import pytest

from nettrain.tasks.training import cached_features
from tests.commands.running import metrics, nettrain, tensors, train

FROZEN = ("network.0.frozen=true", "network.1.frozen=true", "train.precision=float32")


@pytest.mark.parametrize(
    ("keys", "is_computed"),
    [
        ((), True),
        (("train.ensemble=2",), False),  # Each member has random weights of its own there.
        (("train.ensemble=2", "train.init={from: first, layers: 2}"), True),
        (("train.folds=2", "data.valid=null", "train.init={from: first, layers: 2}"), True),
    ],
)
def test_it_trains_as_if_it_were_computed_in_every_step(project, monkeypatch, device, keys, is_computed):
    train("train.epochs=1", "data.train=test.csv", out="first")
    keys = (*FROZEN, *keys, "train.epochs=2", "--device", device)
    said = nettrain("train", "net.yaml", *keys, "--out", "run").stderr
    assert ("frozen up to entry 2, so that part is computed once" in said) == is_computed
    monkeypatch.setattr(cached_features, "memory_for_rows", lambda: 0)
    assert "computed once" not in nettrain("train", "net.yaml", *keys, "--out", "plain").stderr
    for name, values in tensors("plain").items():
        np.testing.assert_allclose(tensors()[name], values, atol=1e-4)
    assert metrics()[-1]["valid"]["nll"] == pytest.approx(metrics("plain")[-1]["valid"]["nll"], rel=1e-4)
