"""Each architecture's features, against the same files run by PyTorch's functions."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nettrain.config import load_config
from nettrain.engine import Engine, Predictor
from nettrain.tasks.training.job import new_job
from tests.pretrained import published

pytest.importorskip("torch")

TINY = {
    "basic blocks": (published.resnet, (37, 20)),
    "bottlenecks": (
        partial(published.resnet, name="resnet50", layers=(1, 2, 1, 1), channels=(2, 3, 4, 5)),
        (18, 35),
    ),
    "dinov2": (published.dinov2, (21, 45)),  # Positions shrink one way and grow the other.
}
PUBLISHED = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"]


def our_features(model, images, backend, folder):
    files = {"inputs": str(folder / "images.npy"), "labels": str(folder / "labels.npy")}
    np.save(files["inputs"], images)
    np.save(files["labels"], np.arange(len(images)))
    job = new_job(load_config({"data": {"train": files}, "network": [{"pretrained": str(model)}, "softmax"]}))
    engine = Engine(job.blueprint.network, backend)
    engine.load(engine.network.initial_weights(0) | job.given_weights)
    return Predictor(engine, Predictor.HEAD_INPUT).outputs(job.dataset.train.examples)


@pytest.mark.parametrize("name", TINY)
def test_tiny_networks_match_torch(name, backend, tmp_path):
    make, size = TINY[name]
    folder, images = make(tmp_path / "model"), np.random.default_rng(1).integers(0, 256, (2, *size, 3), "u1")
    theirs = published.features_by_torch(folder, images)
    assert abs(theirs[0] - theirs[1]).max() > 0.01 * abs(theirs).max()  # The images still show in them.
    ours = our_features(folder, images, backend, tmp_path)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * abs(theirs).max())


@pytest.mark.skipif("NETTRAIN_TEST_HUB" not in os.environ, reason="downloads 230 MB: set NETTRAIN_TEST_HUB=1")
@pytest.mark.parametrize(
    "backend", ["numpy", "compiled", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_networks_match_torch(name, backend, tmp_path):
    with Image.open(Path(__file__).parents[2] / "docs" / "report.png") as page:
        picture = np.asarray(page.convert("RGB").resize((224, 224)))
    blotches = Image.fromarray(np.random.default_rng(1).integers(0, 256, (20, 20, 3), "u1"))
    images = np.stack([picture, blotches.resize((224, 224))])
    ours = our_features(name, images, backend, tmp_path)
    folder = Path(pytest.importorskip("huggingface_hub").hf_hub_download(name, "model.safetensors")).parent
    error = abs(ours - published.features_by_torch(folder, images)).max()
    print(f"{name}: the largest difference is {error:.1e}, in features of up to {abs(ours).max():.1f}")
    assert error < 1e-4
