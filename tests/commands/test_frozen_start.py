"""A frozen start is computed once, and gives what computing it in every step does."""

import numpy as np
import pytest

from nettrain.network.frozen_start import frozen_starts
from nettrain.tasks.training import frozen_start
from tests.cases import Case
from tests.commands.running import metrics, nettrain, tensors, train

FROZEN = ("network.0.frozen=true", "network.1.frozen=true", "train.precision=float32")


@pytest.mark.parametrize(
    ("entries", "counts"),
    [
        ("dense: 4, relu", []),
        ("{layer_norm: {}, frozen: true}, relu", []),
        ("{dense: 4, frozen: true}, relu, dense: 4", [2, 1]),
        ("{dense: 4, frozen: true}, dropout: 0.1, {dense: 4, frozen: true}", [1]),
        ("{dense: 4, frozen: true}, batch_norm", [1]),
        ("{dense: 4, frozen: true, name: a}, relu, dense: 4, expr: x + a", [1]),
        ("{dense: 4, frozen: true, name: a}, concat: [a, input]", [2]),
        ("{dense: 4, frozen: true}, {dense: 4, name: a}, concat: [a, input]", []),
    ],
)
def test_where_a_frozen_start_can_end(entries, counts):
    assert frozen_starts(Case(f"{entries}, softmax").network()) == counts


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
    monkeypatch.setattr(frozen_start, "memory_for_rows", lambda: 0)
    assert "computed once" not in nettrain("train", "net.yaml", *keys, "--out", "plain").stderr
    for name, values in tensors("plain").items():
        np.testing.assert_allclose(tensors()[name], values, atol=1e-4)
    assert metrics()[-1]["valid"]["nll"] == pytest.approx(metrics("plain")[-1]["valid"]["nll"], rel=1e-4)
