"""The recipe for photos: a head on a pretrained network."""

import importlib.util
import math
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data import Dataset
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers import holds_image_files
from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.settings import DataSettings
from nettrain.data.source import Resize
from nettrain.extras import install_command
from nettrain.layers.augment import Augment
from nettrain.notes import note
from nettrain.recipes.folds import fold_keys
from nettrain.recipes.recipe import (
    Explained,
    Keys,
    Problem,
    Recipe,
    adamw,
    explained,
    one_digit,
)
from nettrain.recipes.survey.invariance import allowed_changes, are_numbers
from nettrain.spec import INPUT, Goal

FROZEN, QUICK, TUNED = "timm/resnet50.a1_in1k", "timm/resnet18.a1_in1k", "facebook/dinov2-small"
RESNET_RESIZE, DINOV2_RESIZE = (
    Resize("crop", "bicubic", 0.95),
    Resize("crop", "bicubic", 0.875),
)  # as published
LICENCE = "Apache 2.0"  # of all three, and of Whisper
STAYS_FROZEN = "It stays frozen, and only what follows it learns."
KEEP_LAST = Explained("A few validation rows would favour an early epoch by chance.", "last")
LEAST_TUNED_ROWS = 800
FOLDS = 5
PIXELS, ENLARGED_PIXELS, SCRATCH_PIXELS = 224, 112, 64  # a side
LEAST_PIXELS = 96  # a side. Smaller files are not photos, and a smaller `data.shape` trains from scratch.
LEAST_ENLARGED, MOST_ENLARGED_ROWS = 32, 5000  # Small colour images gain too, while they are few.


def decoding(reader: ImageReader, keys: DataSettings | InputSettings, goal: Goal | None) -> Keys:
    """Chooses the shape that image files are brought to, by their headers."""
    if keys.shape:
        return {}
    sizes, coloured = reader.files.headers.sizes, bool(reader.files.headers.coloured.any())
    side = np.median(sizes.min(axis=1))
    is_enlarged = coloured and side >= LEAST_ENLARGED and len(sizes) <= MOST_ENLARGED_ROWS
    if (side >= LEAST_PIXELS or is_enlarged) and _may_be_pretrained(keys, goal, reader.deep):
        if _has_hub():
            pixels = PIXELS if side > ENLARGED_PIXELS / 2 else ENLARGED_PIXELS
            return {"shape": (pixels, pixels, 3), "resize": keys.resize or RESNET_RESIZE}
        note(
            "This network learns from these images alone. A pretrained one would probably do far better. "
            f"For that, run this and then init again:\n    {install_command('huggingface_hub')}"
        )
    if (sizes == sizes[0]).all() and side <= 2 * PIXELS:
        return {}
    pixels = min(int(side), SCRATCH_PIXELS)
    note(f"The images are brought to {pixels} × {pixels} pixels. `data.shape` sets another size.")
    return {"shape": (pixels, pixels, 3 if coloured else 1)}


def suits(problem: Problem) -> bool:
    *sides, channels = problem.input.shape
    return (
        channels == 3
        and min(sides) >= LEAST_PIXELS
        and (problem.name != INPUT or holds_image_files(problem.settings))
        and can_be_pretrained(problem.keys, problem.goal, problem.features.deep)
    )


def can_be_pretrained(keys: DataSettings | InputSettings, goal: Goal | None, deep: bool) -> bool:
    return _may_be_pretrained(keys, goal, deep) and _has_hub()


def _may_be_pretrained(keys: DataSettings | InputSettings, goal: Goal | None, deep: bool) -> bool:
    """Pixels of 16 bits are more likely measurements, which may fill little of their range."""
    return goal != "optional" and not deep and keys.scale in (None, "unit")


def _has_hub() -> bool:
    return importlib.util.find_spec("huggingface_hub") is not None


def recipe(problem: Problem) -> Recipe:
    keys, rows, data = problem.keys, problem.rows, Keys()
    # Other inputs need more epochs than fine-tuning can afford.
    is_tuned = (
        problem.has_gpu
        and problem.effort != "quick"
        and rows >= LEAST_TUNED_ROWS
        and not problem.settings.inputs
    )
    if keys.resize is None or keys.resize is RESNET_RESIZE:
        resize = DINOV2_RESIZE if is_tuned else RESNET_RESIZE
        # A crop may cut off the very thing whose place or size is asked for.
        data["resize"] = Resize("stretch", "bicubic") if are_numbers(problem.dataset) else resize
    if is_tuned:
        model, how = TUNED, "It is fine-tuned, far more slowly than the head learns."
        layers = [{"pretrained": model, "rate_factor": 0.002}, "batch_norm", {"dropout": 0.5}]
        epochs = 4 if problem.effort == "normal" else 12
        train = adamw(epochs, 32, 0.01, one_digit(min(1000 / rows, 1))) | {"warmup": 1, "keep": KEEP_LAST}
        data["augment"] = keys.augment or _augment(problem.dataset)
        return Recipe(announced(model, how, layers), train, data)
    model, features = (QUICK, 512) if problem.effort == "quick" else (FROZEN, 2048)
    frozen = frozen_recipe(
        problem, announced(model, STAYS_FROZEN, [{"pretrained": model, "frozen": True}]), features
    )
    return replace(frozen, data=data | frozen.data)


def announced(model: str, how: str, layers: list[Any]) -> list[Any]:
    """Says which published network the layers start with, in a note and in a comment."""
    note(f"The network starts from {model}, which is under the {LICENCE} licence. {how}")
    reason = f"A published network, under the {LICENCE} licence, which the first run downloads. {how}"
    return explained(reason, layers)


def frozen_recipe(problem: Problem, layers: list[Any], features: int) -> Recipe:
    """A head on so many features of a frozen network."""
    keys, rows, data = problem.keys, problem.rows, Keys()
    batch_size = 32 if rows < 5000 else 128
    epochs = min(max(1000 // math.ceil(rows / batch_size), 20), 50)
    train = adamw(epochs, batch_size, 0.01, one_digit(min(200 / rows, 1)))
    if problem.may_fold and not keys.augment and not problem.settings.inputs and problem.goal != "optional":
        # The features are computed once, so folds cost little, and every row gets a fair score.
        data["valid"], train = None, train | fold_keys(problem.dataset, FOLDS)
    fixed = 0 if keys.augment else features
    return Recipe([*layers, {"dropout": 0.5}], train | {"keep": KEEP_LAST}, data, fixed_features=fixed)


def _augment(dataset: Dataset) -> Augment | None:
    mirrors, moves = allowed_changes(dataset)
    return Augment(crop=0.6, flip=mirrors) if moves else Augment(flip=True) if mirrors else None
