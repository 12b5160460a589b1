"""The recipe for images that suit no other: a small convolutional network, from scratch."""

import math
from typing import Any

from nettrain.data.readers.arrays import open_array
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.settings import DataSettings
from nettrain.notes import note
from nettrain.recipes.recipe import (
    EPOCH_FACTORS,
    Problem,
    Recipe,
    adamw,
    convolution,
    explained,
    power_of_two,
)


def recipe(problem: Problem) -> Recipe:
    height, width, channels = problem.input.shape
    if channels == 1 and not problem.keys.shape and _has_three_axes(problem.settings):
        note(
            f"Each row of {problem.settings.train.path} is read as a grey image of {height} × {width} "
            f"pixels. If it is a sequence of {height} steps with {width} channels, add data.sequence=true "
            "to this command."
        )
    side, filters = min(height, width), 32
    layers: list[Any] = []
    while not layers or side > 4:
        layers += convolution(filters) + ([{"max_pool": 2}] if side > 1 else [])
        side, filters = side // 2, min(2 * filters, 256)
    layers += [{"dense": 128}, "relu", {"dropout": 0.2}]
    batch_size = power_of_two(math.sqrt(problem.rows), 16, 1024)
    epochs = min(max(2500 // math.ceil(problem.rows / batch_size), 10), 200)
    return Recipe(
        explained("Each round halves the height and width, and doubles the filters.", layers),
        adamw(math.ceil(epochs * EPOCH_FACTORS[problem.effort]), batch_size),
    )


def _has_three_axes(settings: DataSettings) -> bool:
    path = settings.train.path
    return path.is_file() and format_of(path, settings) in ("npy", "idx") and len(open_array(path).shape) == 3
