"""Each architecture's features, against the same files run by PyTorch's functions."""

import numpy as np
import pytest

from nettrain.config import load_config
from nettrain.engine import Engine, Predictor
from nettrain.tasks.training.job import new_job
from tests.cases import backend_for
from tests.cuda.emulation import emulated_backend
from tests.pretrained import published

pytest.importorskip("torch")

NETWORKS = {
    "basic blocks": (published.resnet, (37, 20)),
    "bottlenecks": (
        lambda folder: published.resnet(folder, "resnet50", (1, 2, 1, 1), (2, 3, 4, 5)),
        (18, 35),
    ),
}


@pytest.mark.parametrize(
    "where", ["cpu", "compiled", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_features_match_torch(name, where, tmp_path, request):
    make, size = NETWORKS[name]
    folder, images = make(tmp_path / "model"), np.random.default_rng(1).integers(0, 256, (2, *size, 3), "u1")
    np.save(tmp_path / "images.npy", images)
    np.save(tmp_path / "labels.npy", [0, 1])
    files = {"inputs": str(tmp_path / "images.npy"), "labels": str(tmp_path / "labels.npy")}
    job = new_job(
        load_config({"data": {"train": files}, "network": [{"pretrained": str(folder)}, "softmax"]})
    )
    if where == "compiled":
        request.getfixturevalue("compiling")
    backend = emulated_backend() if where == "emulated" else backend_for("cuda" if where == "cuda" else "cpu")
    engine = Engine(job.blueprint.network, backend)
    engine.load(engine.network.initial_weights(0) | job.given_weights)
    ours = Predictor(engine, Predictor.HEAD_INPUT).outputs(job.dataset.train.examples)
    theirs = published.features_by_torch(folder, images)
    assert abs(theirs[0] - theirs[1]).max() > 0.01 * abs(theirs).max()  # The images still show in them.
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * abs(theirs).max())
