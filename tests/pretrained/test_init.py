"""What `init` writes for photos and for small colour images."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nettrain.config import load_config
from nettrain.layers.augment import Augment
from nettrain.recipes import photos as photo_recipe
from nettrain.recipes import small_images
from nettrain.tasks import init as command
from tests.commands.running import nettrain, refusal


@pytest.fixture(autouse=True)
def without_a_gpu(monkeypatch):
    monkeypatch.setattr(command, "_has_gpu", lambda: False)


def init(*arguments):
    Path("new.yaml").unlink(missing_ok=True)
    said = nettrain("init", *arguments, "-o", "new.yaml").stderr
    return load_config("new.yaml"), said


def train(*overrides):
    nettrain("train", "new.yaml", "train.epochs=1", *overrides)


@pytest.mark.parametrize(("has_gpu", "least_rows"), [(False, 1), (True, 1), (True, 100)])
def test_a_gpu_fine_tunes_a_pretrained_network_on_enough_photos(hub, monkeypatch, has_gpu, least_rows):
    monkeypatch.setattr(photo_recipe, "LEAST_TUNED_ROWS", least_rows)
    monkeypatch.setattr(command, "_has_gpu", lambda: has_gpu)
    config, said = init("photos")
    first, is_tuned = config.network[0], has_gpu and least_rows == 1
    assert f"{first.layer.model}, which is under the Apache 2.0 licence" in said
    assert (config.data.shape, config.data.resize.fit) == ((224, 224, 3), "crop")
    assert (first.frozen, first.rate_factor) == ((False, 0.002) if is_tuned else (True, None))
    assert (config.data.valid, config.train.folds) == ((0.2, None) if is_tuned else (None, 5))
    assert config.data.augment == (Augment(crop=0.6, flip=True) if is_tuned else None)
    train("network.0.pretrained=tiny", "data.shape=[9, 9, 3]")


def test_validation_rows_that_the_user_asks_for_stay(hub):
    config, _ = init("photos", "data.valid=0.25")
    assert (config.data.valid, config.train.folds) == (0.25, None)


def test_without_the_extra_photos_are_learnt_from_scratch(photos, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    config, said = init("photos")
    assert (config.network[0].layer.kind, config.data.shape) == ("conv", (64, 64, 3))
    assert "pip install huggingface_hub" in said and "brought to 64 × 64" in said


@pytest.mark.parametrize("arguments", [["data.shape=[32, 32, 3]"], ["--head", "index_learner"]])
def test_a_small_shape_or_no_labels_mean_from_scratch(hub, arguments):
    assert init("photos", *arguments)[0].network[0].layer.kind == "conv"


def test_a_table_of_photos_with_numbers_to_predict(hub):
    lines = (f"{path},{at / 7:.2f}" for at, path in enumerate(Path("photos").rglob("*.png")))
    Path("sizes.csv").write_text("\n".join(["image,size", *lines]))
    config, _ = init("sizes.csv", "--label", "size", "data.files=image", "--effort", "quick")
    assert (config.network[0].layer.model, config.head.kind) == ("timm/resnet18.a1_in1k", "mse")
    train("network.0.pretrained=tiny", "data.shape=[9, 9, 3]")


def test_a_few_small_colour_files_are_enlarged_for_a_pretrained_network(hub):
    shutil.copytree("photos", "small")
    for path in Path("small").rglob("*.png"):
        Image.open(path).resize((32, 32)).save(path)
    config, _ = init("small")
    assert (config.network[0].layer.kind, config.data.shape[0]) == ("pretrained", 112)


@pytest.mark.parametrize("has_gpu", [False, True])
def test_small_colour_arrays_get_the_recipe_of_cifar_10(photos, monkeypatch, has_gpu):
    monkeypatch.setattr(command, "_has_gpu", lambda: has_gpu)
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (600, 24, 24, 3), np.uint8))
    np.save("y.npy", np.arange(600) % 2)
    config, _ = init("x.npy", "--labels", "y.npy")
    assert config.data.augment == Augment(shift=2, flip="alternate")
    shipped = load_config(Path(__file__).parents[2] / "configs" / "cifar10.yaml")
    assert (config.network == shipped.network) == has_gpu
    nettrain("describe", "new.yaml")
    assert init("x.npy", "--labels", "y.npy", "data.augment.shift=1")[0].train.views is None


def dots(**labels):
    """Small images with a dot each, and a table that labels them by the dot's column and row."""
    places, lines = np.random.default_rng(0).integers(2, 30, (200, 2)), [",".join(["image", *labels])]
    Path("dots").mkdir()
    for row, (x, y) in enumerate(places):
        pixels = np.zeros((32, 32, 3), np.uint8)
        pixels[y - 2 : y + 3, x - 2 : x + 3] = (250, 90, 60)
        Image.fromarray(pixels).save(f"dots/{row}.png")
        lines.append(",".join([f"{row}.png", *(str(label(x, y)) for label in labels.values())]))
    Path("t.csv").write_text("\n".join(lines))


@pytest.mark.parametrize("shape", [[], ["data.shape=[32, 32, 3]"]], ids=["pretrained", "from scratch"])
@pytest.mark.parametrize(
    ("label", "mirrors", "moves"),
    [
        (lambda x, y: x + 0.5, False, False),
        (lambda x, y: x // 2, False, False),
        (lambda x, y: "ab"[int(x < 16)], False, True),
        (lambda x, y: "abcd"[y // 2 % 4], True, False),
        (lambda x, y: "ab"[int(y < 16)], True, True),
    ],
)
def test_pictures_are_changed_only_in_ways_that_keep_their_labels(
    hub, monkeypatch, shape, label, mirrors, moves
):
    monkeypatch.setattr(photo_recipe, "LEAST_TUNED_ROWS", 1)
    monkeypatch.setattr(small_images, "LEAST_ROWS", 1)
    monkeypatch.setattr(command, "_has_gpu", lambda: True)
    dots(y=label)
    config, _ = init("t.csv", "--label", "y", *shape)
    augment = config.data.augment or Augment()
    assert (config.data.files.column, config.data.files.folder) == ("image", "dots")
    assert (bool(augment.flip), replace(augment, flip=False) != Augment()) == (mirrors, moves)
    assert mirrors or config.train.views is None
    assert shape or (config.data.resize.fit == "crop") == (mirrors or moves)


def test_masks_that_are_not_there_are_refused_by_name(photos):
    dots(mask=lambda x, y: f"masks/{x}-{y}.png")
    assert re.search(
        r"t\.csv:2: there is no file .*masks/\d+-\d+\.png", refusal("init", "t.csv", "--label", "mask")
    )
