"""`frozen: N` on a repeat."""

import numpy as np
import pytest

from tests.commands.running import nettrain, refusal, tensors, train

pytestmark = pytest.mark.usefixtures("project")
REPEAT = "network=[repeat: {times: 3, layers: [dense: 4, batch_norm, tanh]}, softmax]"


@pytest.mark.parametrize(("frozen", "rounds"), [(0, ""), (1, "0"), (2, "01"), (3, "012"), ("true", "012")])
def test_the_first_rounds_stay_as_they_start_and_are_computed_once(frozen, rounds):
    train(REPEAT, "network.0.frozen=true", "train.learning_rate=0", "train.epochs=1", out="start")
    said = nettrain("train", "net.yaml", REPEAT, f"network.0.frozen={frozen}", "--out", "run").stderr
    start = {name: values for name, values in tensors("start").items() if name.startswith("0.")}
    same = {name for name, values in start.items() if np.array_equal(values, tensors()[name])}
    assert {name for name in same if not name.endswith("bias")} == {
        name for name in start if name[2] in rounds and not name.endswith("bias")
    }
    assert (f"frozen up to entry 0.{rounds[-1:]}.2," in said) == bool(rounds)


def test_one_block_is_not_taken_for_true():
    train(REPEAT, "network.0.frozen=1", "train.epochs=1")
    assert train(REPEAT, "network.0.frozen=1", "train.epochs=2", "--resume")["epochs"] == 2
    assert "network" in refusal("train", "net.yaml", REPEAT, "network.0.frozen=true", "--out=run", "--resume")
    train(REPEAT, "train.blend={network.0.frozen: [1, true]}", "train.epochs=1", out="blend")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ((REPEAT, "network.0.frozen=4"), "frozen is 4, but this repeat has 3 blocks"),
        ((REPEAT, "network.0.frozen=-1"), "must be at least 0"),
        ((REPEAT, "network.0.frozen=0.5"), "true or false or a whole number"),
        (("network.0.frozen=1",), "dense has none. Write true or false."),
    ],
)
def test_a_count_that_cannot_be_is_refused(keys, cause):
    assert cause in refusal("describe", "net.yaml", *keys)
