import json

import numpy as np
import pytest

from tests.commands.running import metrics, nettrain, outcome, refusal, tensors, train
from tests.commands.stopping import interrupt
from tests.storage.released_runs import nearly

pytestmark = pytest.mark.usefixtures("project")
PLAIN = ("network=[dense: 6, tanh, softmax: {class_weights: balanced}]", "train.embedding_updates=sparse")
KINDS = {
    "one network": (),
    "rows on disk": ("data.residency=disk",),
    "ensemble": ("train.ensemble=2",),
    # Batches of 17 and of 18 both have parts of 6.
    "blend": ("train.folds=2", "train.blend={train.batch_size: [17, 18], train.weight_decay: [0.1, 0.5]}"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_in_parts_is_the_run_on_whole_batches(kind, device):
    keys = (*PLAIN, *KINDS[kind], "train.epochs=2", "train.precision=float32", "--device", device)
    train(*keys, out="whole")
    train(*keys, "train.accumulate=3")
    assert metrics() == list(map(nearly, metrics("whole")))
    for name, right in tensors("whole").items():
        np.testing.assert_allclose(tensors()[name], right, atol=1e-5, err_msg=name)


def test_resuming_is_exact(device):
    keys = ("network.1=layer_norm", "train.accumulate=3", "--device", device)
    train(*keys, out="unbroken")
    for block in 2, 2, 9:
        interrupt(block, *keys, "--resume")
    train(*keys, "--resume")
    assert outcome() == outcome("unbroken")


def test_describe_counts_the_smaller_memory():
    def needed(parts):
        keys = ("network=[dense: 100, softmax]", "train.batch_size=144", f"train.accumulate={parts}")
        return json.loads(nettrain("describe", "net.yaml", *keys, "--json").stdout)["training_bytes"]

    assert needed(8) < needed(1) / 3


@pytest.mark.parametrize("command", ["train", "describe"])
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ((), "net.yaml:10: train.accumulate works through a batch in parts, but batch_norm"),
        (("network=[dense: 4, index_learner]",), "but index_learner needs all its rows"),
        (("train.batch_size=3",), "train.accumulate is 4, but a batch has only 3 rows"),
    ],
)
def test_it_is_refused_where_parts_cannot_make_up_the_batch(command, keys, cause):
    assert cause in refusal(command, "net.yaml", "train.accumulate=4", *keys)
