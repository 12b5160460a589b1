"""`frozen: N` on a pretrained network."""

from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import nettrain, outcome, refusal, tensors, train
from tests.pretrained import published

pytestmark = pytest.mark.usefixtures("photos")


# The ResNet's stem ends at entry 4, and its blocks have 6 entries. DINOv2's ends at 1, and its blocks have 8.
@pytest.mark.parametrize(("model", "frozen", "last"), [("tiny", 2, 16), ("transformer", 1, 9)])
def test_the_first_blocks_stay_and_are_computed_once(model, frozen, last, monkeypatch, device):
    published.dinov2(Path("transformer"))
    keys = (f"network.0.pretrained={model}", "data.shape=[21, 21, 3]", "train.optimizer=sgd")
    keys += ("train.epochs=1", "train.batch_size=6", "train.precision=float32", "--device", device)
    train(*keys, "train.learning_rate=0", out="start")
    keys += (f"network.0.frozen={frozen}",)
    assert f"frozen up to entry 0.{last}," in nettrain("train", "net.yaml", *keys, "--out", "run").stderr
    monkeypatch.setattr("nettrain.tasks.training.cached_features.memory_for_rows", lambda: 0)
    train(*keys, out="every step")
    start, found, right = map(tensors, ("start", "run", "every step"))
    for name in (name for name in start if name.startswith("0.")):
        assert np.array_equal(found[name], start[name]) == (int(name.split(".")[1]) <= last), name
        np.testing.assert_allclose(found[name], right[name], atol=1e-4, err_msg=name)


def test_it_resumes_exactly():
    train("network.0.frozen=4", out="whole")
    train("network.0.frozen=4", "train.epochs=1")
    train("network.0.frozen=4", "--resume")
    assert outcome() == outcome("whole")


def test_more_blocks_than_it_has_are_refused():
    assert "this pretrained has 5 blocks" in refusal("describe", "net.yaml", "network.0.frozen=6")
