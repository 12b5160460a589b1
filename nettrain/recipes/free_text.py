"""The recipe for a table with free text: folds of a blend over how fast its n-grams are learnt."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nettrain.recipes.folds import blend_keys, fold_keys, folds_for
from nettrain.recipes.recipe import (
    Effort,
    Explained,
    Keys,
    Problem,
    Recipe,
    adamw,
)
from nettrain.recipes.tables import USUAL_ROWS, scaling, table_keys
from nettrain.spec import INPUT

# Looking up and moving n-grams' vectors is nearly all the work. A CPU core does about 6 million a second.
LOOKUPS: dict[Effort, float] = {"quick": 3e7, "normal": 1.5e8, "best": 1e9}
GPU_FACTOR = 4
FOLDS: dict[Effort, int] = {"quick": 3, "normal": 5, "best": 8}


@dataclass(frozen=True)
class Design:
    layers: list[Any]
    settings: Keys
    key: str  # that the blend varies
    values: list[float]  # the most useful first. Two are always tried.
    epochs: tuple[int, int]  # the fewest before a further value is tried, and the most
    least_steps: int
    budget: float = 1  # times `LOOKUPS`


# The head reads the vector of the text's n-grams. Hidden layers would learn rows by heart.
ALONE = Design(
    [],
    {
        "learning_rate": 0.1,
        "weight_decay": 0.02,
        "optimizer": Explained(
            "With so large an epsilon, a rare n-gram takes small steps, and cannot stand for its few rows.",
            {"adamw": {"epsilon": 0.01}},
        ),
    },
    "train.learning_rate",
    [0.1, 0.05, 0.2],
    epochs=(6, 10),
    least_steps=500,
)
BESIDE_OTHERS = Design(
    [
        Explained(
            "Gives each number a small vector, made from ramps over its range, and each input a gate.",
            {"columns": {}, "name": "inputs"},
        ),
        {"repeat": {"times": 2, "layers": [{"dense": 128}, "silu", {"dropout": 0.15}]}, "name": "hidden"},
        Explained(
            "The inputs themselves go on too, which suits text best.", {"concat": ["inputs", "hidden"]}
        ),
    ],
    {
        "learning_rate": 0.006,
        "weight_decay": 0.1,
        "text_rate_factor": Explained(
            "Text is soon learnt by heart. Slowing it lets the other columns go first, and 0 ignores it.", 0.3
        ),
    },
    "train.text_rate_factor",
    [0.3, 3e-5, 0, 3e-3],
    epochs=(12, 25),
    least_steps=1000,
    budget=2,
)


def recipe(problem: Problem) -> Recipe:
    features, rows = problem.features, problem.rows
    design = (
        BESIDE_OTHERS if features.number_count or features.categories or problem.settings.inputs else ALONE
    )
    folds = folds_for(problem.dataset, FOLDS[problem.effort])
    trained = rows * (1 - 1 / folds)
    batch_size = 32 if rows < 1000 else 64 if rows < 20_000 else 256
    budget = LOOKUPS[problem.effort] * design.budget * GPU_FACTOR**problem.has_gpu
    budget *= max(math.sqrt(rows / USUAL_ROWS), 1)
    ngrams = sum(len(each.values) for each in problem.dataset.train.examples.of(INPUT).ragged.values()) / rows
    affordable = budget / (folds * trained * max(ngrams, 1))  # epochs in all
    enough, most = design.epochs
    values = design.values[: max(int(affordable / enough), 2)]
    most = max(most, min(math.ceil(design.least_steps * batch_size / trained), 100))
    train = adamw(int(np.clip(affordable / len(values), 3, most)), batch_size) | design.settings
    train |= table_keys(problem, sparse=True) | fold_keys(problem.dataset, folds)
    return Recipe(design.layers, train | blend_keys({design.key: values}), scaling(problem))
