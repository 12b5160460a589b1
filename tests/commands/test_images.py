"""Convolutions and augmentation through the command line."""

from pathlib import Path

import numpy as np
import pytest

from tests.commands.running import nettrain, outcome, refusal, score, train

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
