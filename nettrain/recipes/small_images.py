"""The recipe for classes of small colour images, from scratch. It is that of configs/cifar10.yaml."""

import math
from typing import Any

from nettrain.data import Dataset
from nettrain.layers.augment import Augment
from nettrain.recipes.recipe import (
    EPOCH_FACTORS,
    Explained,
    Problem,
    Recipe,
)
from nettrain.recipes.survey.invariance import allowed_changes

LEAST_PIXELS, MOST_PIXELS = 24, 48  # a side
LEAST_ROWS = 500


def suits(problem: Problem) -> bool:
    *sides, channels = problem.input.shape
    is_small = channels == 3 and all(LEAST_PIXELS <= side <= MOST_PIXELS for side in sides)
    return (
        is_small and problem.head == "softmax" and problem.rows >= LEAST_ROWS and not problem.settings.inputs
    )


def recipe(problem: Problem) -> Recipe:
    settings, rows, has_gpu = problem.settings, problem.rows, problem.has_gpu
    augment, filters = settings.augment or _augment(problem.dataset), 256 if has_gpu else 64
    layers = [
        Explained("Fixed filters that whiten the images' patches.", "whiten"),
        "gelu",
        *([*_conv(64, pooled=True), *_conv(64)] if has_gpu else _conv(32, pooled=True)),
        {"repeat": {"times": 2, "layers": [*_conv(filters, pooled=True), *_conv(filters)]}},
        {"global_pool": "max"},
        Explained(
            "Lets the head bear the high rate that the norms' shifts want.",
            {"expr": f"x / {math.isqrt(filters)}"},
        ),
    ]
    epochs = 20 if rows < 10_000 else 12 if has_gpu else 8
    muon = {"momentum": 0.6, "steps": 3, "normalize": True, "rate_factor": 6, "betas": [0.85, 0.99]}
    reason = "Muon for the filters and AdamW for the rest, with a learning rate that falls along a line."
    train = {
        "epochs": math.ceil(epochs * EPOCH_FACTORS[problem.effort]),
        "batch_size": min(10 * round(rows / 100), 500),
        "optimizer": Explained(reason, {"muon": muon}),
        "learning_rate": 0.03,
        "schedule": "linear",
    }
    if augment and augment.flip:
        train["views"] = {"flip": True}
    data = {"scale": settings.scale or "standard", "augment": augment}
    return Recipe(layers, train, data, head={"label_smoothing": 0.2})


def _augment(dataset: Dataset) -> Augment | None:
    mirrors, moves = allowed_changes(dataset)
    return Augment(shift=2 * moves, flip="alternate" if mirrors else False) if mirrors or moves else None


def _conv(filters: int, pooled: bool = False) -> list[Any]:
    conv = {"conv": {"filters": filters, "bias": False, "start": "identity"}}
    return [
        conv,
        *([{"max_pool": 2}] if pooled else []),
        {"batch_norm": {"momentum": 0.4, "learn_scale": False}},
        "gelu",
    ]
