"""`init`'s recipe for classes of small colour images, from scratch. It is that of configs/cifar10.yaml."""

import math
from dataclasses import replace

from nettrain.data import Dataset
from nettrain.data.settings import DataSettings
from nettrain.layers.augment import Augment
from nettrain.recipes.survey.invariance import allowed_changes
from nettrain.spec import INPUT

LEAST_PIXELS, MOST_PIXELS = 24, 48  # a side
LEAST_ROWS = 500
NORM = "- batch_norm: {momentum: 0.4, learn_scale: false}"
HEAD = "softmax: {label_smoothing: 0.2}"


def suits(dataset: Dataset, head: str) -> bool:
    shape = dataset.encoding.signature.inputs[INPUT].shape
    is_small = shape[2:] == (3,) and all(LEAST_PIXELS <= side <= MOST_PIXELS for side in shape[:2])
    return is_small and head == "softmax" and dataset.train.rows >= LEAST_ROWS


def recipe_for(
    settings: DataSettings, dataset: Dataset, epoch_factor: float, has_gpu: bool
) -> tuple[DataSettings, list[str], list[str]]:
    """The data's settings, and the lines of the layers and of `train`."""
    rows, augment = dataset.encoding.signature.target.rows, settings.augment or _augment(dataset)
    first = [*_conv(64, pooled=True), *_conv(64)] if has_gpu else _conv(32, pooled=True)
    filters = 256 if has_gpu else 64
    layers = [
        "# Fixed filters that whiten the images' patches.",
        *("- whiten", "- gelu", *first, "- repeat:", "    times: 2", "    layers:"),
        *(f"      {line}" for line in (*_conv(filters, pooled=True), *_conv(filters))),
        "- global_pool: max",
        "# Lets the head bear the high rate that the norms' shifts want.",
        f"- expr: x / {math.isqrt(filters)}",
    ]
    epochs = 20 if rows < 10_000 else 12 if has_gpu else 8
    training = [
        f"epochs: {math.ceil(epochs * epoch_factor)}",
        f"batch_size: {min(10 * round(rows / 100), 500)}",
        "# Muon for the filters and AdamW for the rest, with a learning rate that falls along a line.",
        "optimizer: {muon: {momentum: 0.6, steps: 3, normalize: true, rate_factor: 6, betas: [0.85, 0.99]}}",
        "learning_rate: 0.03",
        "schedule: linear",
        *["views: {flip: true}"] * bool(augment and augment.flip),
    ]
    return replace(settings, scale=settings.scale or "standard", augment=augment), layers, training


def _augment(dataset: Dataset) -> Augment | None:
    mirrors, moves = allowed_changes(dataset)
    return Augment(shift=2 * moves, flip="alternate" if mirrors else False) if mirrors or moves else None


def _conv(filters: int, pooled: bool = False) -> list[str]:
    conv = f"- conv: {{filters: {filters}, bias: false, start: identity}}"
    return [conv, *["- max_pool: 2"] * pooled, NORM, "- gelu"]
