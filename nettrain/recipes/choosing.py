"""The network and the settings that `nettrain init` chooses, by the kind of data."""

import math
from dataclasses import dataclass, replace

from nettrain.data import Dataset
from nettrain.data.settings import DataSettings
from nettrain.recipes import free_text, photos, sequences, small_images, sounds, tables
from nettrain.recipes.adamw import adamw_lines
from nettrain.recipes.tables import Effort
from nettrain.spec import INPUT

EPOCH_FACTORS: dict[Effort, float] = {"quick": 0.25, "normal": 1, "best": 3}


@dataclass(frozen=True)
class Choice:
    data: DataSettings
    layers: list[str]  # lines of YAML, up to the head
    head: str
    training: list[str]


def choose(settings: DataSettings, dataset: Dataset, head: str, has_gpu: bool, effort: Effort) -> Choice:
    signature = dataset.encoding.signature
    is_table = len(signature.inputs[INPUT].shape) == 1 and not sounds.suits(dataset)
    if is_table and dataset.encoding.goal != "optional":
        if dataset.encoding.features.names:  # Without them, it may be bytes or sparse rows.
            settings = replace(settings, scale=settings.scale or "robust")
        if dataset.encoding.features.texts:
            layers, training = free_text.recipe_for(dataset, effort, has_gpu)
            return Choice(settings, layers, head, training)
        sizes = tables.sizes_for(dataset, effort, has_gpu)
        return Choice(
            settings,
            tables.layers_of(sizes, dataset.encoding.signature),
            head,
            tables.training_of(sizes, dataset),
        )
    if sounds.suits(dataset):
        settings, (layers, training) = sounds.recipe_for(settings, dataset, effort, has_gpu)
        head = sounds.SOFTMAX if head == "softmax" else head
    elif signature.inputs[INPUT].is_sequence:
        settings, (layers, training) = sequences.recipe_for(settings, dataset, effort, has_gpu)
    elif photos.suits(settings, dataset):
        settings, layers, training = photos.recipe_for(settings, dataset, effort, has_gpu)
    elif small_images.suits(dataset, head):
        factor, head = EPOCH_FACTORS[effort], small_images.HEAD
        settings, layers, training = small_images.recipe_for(settings, dataset, factor, has_gpu)
    elif len(signature.inputs[INPUT].shape) == 3:
        layers, training = (
            _convolutions(signature.inputs[INPUT].shape),
            _image_training(signature.target.rows, effort),
        )
    else:
        layers, training = _unlabelled_layers(), _unlabelled_training(signature.target.rows, effort)
    if dataset.encoding.goal == "optional":
        layers += ["# The features that `nettrain embed` gives.", "- dense: 128"]
    return Choice(settings, layers, head, training)


def _unlabelled_layers() -> list[str]:
    return [
        "# Softly clips outliers, and learns a scale for each input.",
        "- columns: []",
        "- repeat: {times: 3, layers: [dense: 256, silu, dropout: 0.15]}",
    ]


def _unlabelled_training(rows: int, effort: Effort) -> list[str]:
    batch_size = min(max(2 ** round(math.log2(rows) / 2 + 1), 16), 1024)
    epochs = min(max(2000 // math.ceil(rows / batch_size), 5), 150)
    return adamw_lines(math.ceil(epochs * EPOCH_FACTORS[effort]), batch_size, 0.003, 0.05)


def _convolutions(shape: tuple[int, ...]) -> list[str]:
    lines = ["# Each round halves the height and width, and doubles the filters."]
    side, filters = min(shape[:2]), 32
    while True:
        lines += [f"- conv: {{filters: {filters}, bias: false}}", "- batch_norm", "- relu"]
        lines += ["- max_pool: 2"] * (side > 1)
        side, filters = side // 2, min(2 * filters, 256)
        if side <= 4:
            return [*lines, "- dense: 128", "- relu", "- dropout: 0.2"]


def _image_training(rows: int, effort: Effort) -> list[str]:
    batch_size = min(max(2 ** round(math.log2(rows) / 2), 16), 1024)
    epochs = min(max(2500 // math.ceil(rows / batch_size), 10), 200)
    return adamw_lines(math.ceil(epochs * EPOCH_FACTORS[effort]), batch_size, 0.003, 0.05)
