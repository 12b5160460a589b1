"""The recipe for a table with free text: folds of a blend over how fast its n-grams are learnt."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nettrain.config.yaml_text import one_line
from nettrain.data import Dataset
from nettrain.recipes.folds import fold_lines, folds_for
from nettrain.recipes.tables import USUAL_ROWS, Effort

# Looking up and moving n-grams' vectors is nearly all the work. A CPU core does about 6 million a second.
LOOKUPS: dict[Effort, float] = {"quick": 3e7, "normal": 1.5e8, "best": 1e9}
GPU_FACTOR = 4
FOLDS: dict[Effort, int] = {"quick": 3, "normal": 5, "best": 8}


@dataclass(frozen=True)
class Design:
    layers: list[str]
    settings: list[str]
    key: str  # that the blend varies
    values: list[float]  # the most useful first. Two are always tried.
    epochs: tuple[int, int]  # the fewest before a further value is tried, and the most
    least_steps: int
    budget: float = 1  # times `LOOKUPS`


ALONE = Design(
    ["# The text's n-grams give a vector, which the head reads. Hidden layers would learn rows by heart."],
    [
        "# With so large an epsilon, a rare n-gram takes small steps, and cannot stand for its few rows.",
        "optimizer: {adamw: {epsilon: 0.01}}",
        "learning_rate: 0.1",
        "weight_decay: 0.02",
    ],
    "train.learning_rate",
    [0.1, 0.05, 0.2],
    epochs=(6, 10),
    least_steps=500,
)
BESIDE_OTHERS = Design(
    [
        "# Gives each number a small vector, made from ramps over its range, and each input a gate.",
        "- {columns: {}, name: inputs}",
        "- {repeat: {times: 2, layers: [dense: 128, silu, dropout: 0.15]}, name: hidden}",
        "# The head also reads the inputs themselves, which suits text best.",
        "- concat: [inputs, hidden]",
    ],
    [
        "learning_rate: 0.006",
        "weight_decay: 0.1",
        "# Text is soon learnt by heart. Slowing it lets the other columns go first, and 0 ignores it.",
        "text_rate_factor: 0.3",
    ],
    "train.text_rate_factor",
    [0.3, 3e-5, 0, 3e-3],
    epochs=(12, 25),
    least_steps=1000,
    budget=2,
)


def recipe_for(dataset: Dataset, effort: Effort, has_gpu: bool) -> tuple[list[str], list[str]]:
    """The lines of the layers, and those of `train`."""
    features, rows = dataset.encoding.features, dataset.train.rows
    design = BESIDE_OTHERS if features.number_count or features.categories else ALONE
    folds = folds_for(dataset, FOLDS[effort])
    trained = rows * (1 - 1 / folds)
    batch_size = 32 if rows < 1000 else 64 if rows < 20_000 else 256
    budget = LOOKUPS[effort] * design.budget * GPU_FACTOR**has_gpu * max(math.sqrt(rows / USUAL_ROWS), 1)
    affordable = budget / (folds * trained * sum(text.slots for text in features.texts))  # epochs in all
    enough, most = design.epochs
    values = design.values[: max(int(affordable / enough), 2)]
    most = max(most, min(math.ceil(design.least_steps * batch_size / trained), 100))
    epochs = int(np.clip(affordable / len(values), 3, most))
    blend: dict[str, Any] = {design.key: values}
    return design.layers, [
        "# AdamW, with a learning rate that falls along a cosine.",
        f"epochs: {epochs}",
        f"batch_size: {batch_size}",
        *design.settings,
        *["metric: nll"] * (dataset.encoding.goal == "classes"),
        "precision: tf32",
        "# A step moves only the vectors of the n-grams in its batch.",
        "embedding_updates: sparse",
        *fold_lines(dataset, folds),
        "# Every value is trained, and the mix that validates best is kept.",
        f"blend: {one_line(blend)}",
    ]
