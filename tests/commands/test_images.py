"""Convolutions and augmentation through the command line."""

from pathlib import Path

import numpy as np
import pytest

import nettrain as library
from tests.commands.running import metrics, nettrain, outcome, probabilities, refusal, score, tensors, train

CONFIG = """\
data:
  train: {inputs: images.npy, labels: labels.npy}
  valid: {inputs: images.npy, labels: labels.npy}
  augment: {shift: 1, rotate: 10, zoom: 0.1, brightness: 0.3, flip: true}
network: [conv: 8, relu, max_pool: 2, conv: 9, relu, global_pool, softmax]
train: {epochs: 3, batch_size: 16, schedule: constant, keep: last}
"""


@pytest.fixture
def images(project):
    generator = np.random.default_rng(0)
    np.save("images.npy", generator.normal(100, 20, (37, 7, 6, 3)).astype(np.float32))
    np.save("labels.npy", generator.integers(0, 3, 37))
    Path("net.yaml").write_text(CONFIG)


def test_a_resumed_run_with_augmentation_has_the_same_bits(images, device):
    train("--device", device, out="whole")
    train("--device", device, "train.epochs=1")
    train("--device", device, "--resume")
    assert outcome() == outcome("whole")


def test_augmentation_changes_training_and_never_a_score(images):
    plain = train("train.learning_rate=1e-30", "data.augment=null", out="plain")
    augmented = train("train.learning_rate=1e-30")
    assert augmented["valid"] == plain["valid"] == score("run")
    assert plain["train"]["nll"] == pytest.approx(plain["valid"]["nll"], rel=1e-6)
    assert augmented["train"]["nll"] != pytest.approx(plain["train"]["nll"], rel=1e-3)


@pytest.mark.parametrize("scale", ["standard", "robust", "none"])
def test_fractional_pixels_are_augmented_as_bytes_are(images, scale):
    """Bytes are scaled batch by batch, and other numbers as they are read."""
    pixels = np.load("images.npy").astype(np.uint8)
    np.save("images.npy", pixels)
    as_bytes = train(f"data.scale={scale}", out="bytes")
    np.save("images.npy", pixels + np.float32(1e-5))
    assert train(f"data.scale={scale}")["train"]["nll"] == pytest.approx(as_bytes["train"]["nll"], rel=1e-4)


@pytest.mark.parametrize("residency", ["host", "disk"])
def test_where_the_images_are_held_changes_nothing(images, device, residency):
    train("--device", device, out="usual")
    train("--device", device, f"data.residency={residency}")
    assert outcome() == outcome("usual")


@pytest.mark.parametrize("command", ["train", "describe"])
def test_a_table_cannot_be_augmented(project, command):
    assert "data.shape" in refusal(command, "net.yaml", "data.augment={shift: 1}")


@pytest.mark.parametrize(
    "setting", ["zoom=1", "shift=-1", "rotate=400", "brightness=20", "flip=0.5", "turn=3"]
)
def test_an_amount_that_makes_no_sense_is_refused_by_name(images, setting):
    assert setting.partition("=")[0] in refusal("train", "net.yaml", f"data.augment.{setting}")


@pytest.mark.parametrize(
    ("config", "count"), [("digits-conv", "mistakes"), ("digits-index", "neighbor_mistakes")]
)
def test_the_digits_configs_learn(project, config, count):
    path = Path(__file__).parents[2] / "configs" / f"{config}.yaml"
    nettrain("train", path, "train.epochs=4", "--out", "run")
    mistakes = score("run")[count]
    assert (mistakes["1"] if count == "mistakes" else mistakes) < 54  # of 360


def test_under_augmentation_a_frozen_start_is_computed_for_validation_alone(images):
    keys = ("train", "net.yaml", "network.0.frozen=true", "train.epochs=1")
    assert "computed once, for 37 rows" in nettrain(*keys).stderr
    assert "computed once, for 74 rows" in nettrain(*keys, "data.augment=null").stderr
    assert "computed once" not in nettrain(*keys, "train.views.flip=true").stderr


def test_alternate_flips_show_each_image_both_ways_in_two_epochs(images, device):
    keys = ("train.learning_rate=0", "train.epochs=2", "train.precision=float32", "--device", device)
    train(*keys, "data.augment={flip: alternate}")
    np.save("mirrored.npy", np.load("images.npy")[:, :, ::-1])
    sides = score("run")["nll"], score("run", "mirrored.npy", "--labels", "labels.npy")["nll"]
    epochs = [epoch["train"]["nll"] for epoch in metrics()]
    assert sum(epochs) == pytest.approx(sum(sides), rel=1e-6)
    assert abs(np.subtract.outer(epochs, sides)).min() > 1e-5


def test_views_average_the_predictions_of_mirrored_and_shifted_copies(images, device):
    train("network.5=relu", out="plain")
    logged = train("network.5=relu", "train.views={flip: true, shift: 1}")["valid"]["nll"]
    pixels = np.load("images.npy")
    padded = np.pad(pixels, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    shifted = [(0.5, pixels), (0.25, padded[:, 2:, 2:]), (0.25, padded[:, :-2, :-2])]
    expected = sum(
        share / 2 * probabilities("plain", x[:, :, ::side]) for share, x in shifted for side in (1, -1)
    )
    assert abs(expected - probabilities("plain", pixels)).max() > 0.01
    np.testing.assert_allclose(probabilities("run", pixels, device), expected, atol=1e-5)
    assert logged == pytest.approx(-np.log(expected[range(37), np.load("labels.npy")]).mean(), rel=1e-5)
    nettrain("export", "run", "-o", "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession("model.onnx")
    np.testing.assert_allclose(session.run(None, {"numbers": pixels.reshape(37, -1)})[0], expected, atol=1e-5)


def test_views_are_refused_where_they_mean_nothing(project):
    assert "these rows are not images" in refusal("describe", "net.yaml", "train.views.flip=true")
    assert "adds no copy" in refusal("describe", "net.yaml", "train.views.flip=false")


def test_whiten_starts_with_uncorrelated_outputs_of_unit_variance_and_keeps_its_filters(images):
    np.save("images.npy", np.load("images.npy").cumsum(axis=2).cumsum(axis=3))
    keys = ("network.0={whiten: 2, name: white}", "data.augment=null")
    train(*keys, "train.learning_rate=0", out="start")
    outputs = library.load("start").embed(np.load("images.npy"), layer="white").reshape(-1, 2, 12)
    np.testing.assert_allclose(outputs[:, 0], -outputs[:, 1], atol=1e-4)
    np.testing.assert_allclose(outputs[:, 0].mean(axis=0), 0, atol=1e-4)
    covariance = np.cov(outputs[:, 0].T, bias=True)
    np.testing.assert_allclose(covariance - np.diag(np.diag(covariance)), 0, atol=1e-4)
    assert (
        0.3 < np.diag(covariance).min() < 0.999 < np.diag(covariance).max() < 1.001
    )  # The floor damps some.
    train(*keys)
    assert np.array_equal(tensors()["0.weight"], tensors("start")["0.weight"])
    assert not np.array_equal(tensors()["0.bias"], tensors("start")["0.bias"])


def test_folds_take_views_and_alternate_flips(images, device):
    keys = ("train.folds=2", "data.valid=null", "train.learning_rate=0", "--device", device)
    viewed = train(*keys, "train.views.flip=true", "data.augment={flip: alternate}", "train.batch_size=19")
    assert viewed["valid"]["nll"] == pytest.approx(score("run", "--device", device)["nll"], rel=1e-5)
    assert viewed["valid"]["nll"] != pytest.approx(train(*keys, out="plain")["valid"]["nll"], rel=1e-5)
    first, second, _ = (epoch["train"]["nll"] for epoch in metrics())
    assert first != pytest.approx(second, rel=1e-5)
