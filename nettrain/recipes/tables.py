"""The recipe for a table with labels: folds of a blend, as many as the effort and the device can afford."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nettrain.recipes.distilling import distill_keys, voting_multiplications
from nettrain.recipes.folds import blend_keys, fold_keys, folds_for, refit_keys
from nettrain.recipes.recipe import (
    Effort,
    Explained,
    Keys,
    Problem,
    Recipe,
    one_digit,
)

USUAL_ROWS = 16_000  # A longer table gets more time, by the square root of its rows.
LARGE_ROWS = 100_000
MANY_COLUMNS = 32  # With so many, a network finds chance patterns sooner than real interactions.
LARGE_EMBEDDINGS = 1 << 20  # numbers
MOST_WEIGHTS = 1 << 26  # of all members together, which bounds the memory and the checkpoint

RAMPS, WAVES, BOTH = ["bins", "steps", "splits"], ["waves"], ["steps", "splits", "waves"]
PLAIN: list[str] = []
L1 = [1e-4, 2e-3, 1.2e-2]  # from a table whose columns all matter to one that is mostly noise


@dataclass(frozen=True)
class Grid:
    """Each list's first value is the one that the network is written with."""

    folds: int
    encodings: list[list[str]]
    activations: list[str]
    l1: list[float]
    decays: list[float]

    @property
    def members(self) -> int:
        return self.folds * len(self.encodings) * len(self.activations) * len(self.l1) * len(self.decays)


# From the largest down. A table gets the first that its means cover.
GRIDS = [
    Grid(12, [RAMPS, WAVES], ["silu", "relu"], L1, [0.03, 0.4]),
    Grid(8, [RAMPS, WAVES], ["silu", "relu"], L1, [0.1]),
    Grid(5, [RAMPS, WAVES], ["silu", "relu"], L1[::2], [0.1]),
    Grid(5, [RAMPS, WAVES], ["silu"], L1[::2], [0.1]),
    Grid(5, [BOTH], ["silu"], L1[::2], [0.1]),
    Grid(5, [BOTH], ["silu"], [5e-4], [0.1]),
    Grid(3, [BOTH], ["silu"], [5e-4], [0.1]),
]
ONE_NETWORK = Grid(1, [BOTH], ["silu"], [5e-4], [0.1])  # where a time limit is too short for any folds
MOST_VALID_ROWS = 20_000  # that it is validated on
# By whether there is a GPU: the seconds before the first step, and the multiplications in each later one
# that the first pass can count on. A CPU is taken to have two cores.
STARTING_SECONDS, SPEEDS = {False: 2, True: 5}, {False: 4e10, True: 2e12}


@dataclass(frozen=True)
class Means:
    """What an effort may spend on a device."""

    multiplications: float
    members: int
    hidden: int  # the width of the dense layers
    width: int  # of each column's vector
    passes: int  # over the rows, within these limits on steps:
    steps: tuple[int, int]


MEANS: dict[tuple[Effort, bool], Means] = {  # by effort and whether there is a GPU
    ("quick", False): Means(4e11, 10, 64, 4, 30, (400, 1200)),
    ("normal", False): Means(3.2e12, 40, 96, 4, 66, (600, 2500)),
    ("best", False): Means(2e13, 96, 128, 8, 80, (700, 3500)),
    ("quick", True): Means(1e13, 20, 128, 8, 50, (500, 2000)),
    ("normal", True): Means(6e13, 96, 128, 8, 80, (700, 3500)),
    ("best", True): Means(4e14, 288, 128, 8, 100, (800, 4500)),
}


@dataclass(frozen=True)
class Sizes:
    grid: Grid
    hidden: int
    width: int  # of each column's vector
    batch_size: int
    steps: int

    def weights(self, problem: Problem) -> int:
        """Estimates the weights of one member. Embeddings of categories are looked up, and not counted."""
        spec = problem.input
        inputs = spec.shape[0] + sum(each.width for each in spec.embeddings) + spec.continuous * self.width
        return (inputs + 2 * self.hidden + problem.outputs) * self.hidden + problem.other_weights

    def multiplications(self, problem: Problem) -> float:
        """All the work, as the products that would take as long. The update is like 15 more rows."""
        elementwise = 250 * problem.input.continuous * bool(self.width) + 40 * self.hidden
        each_row = 3.0 * (self.weights(problem) + elementwise)
        return each_row * (self.batch_size + 15) * self.steps * self.grid.members


def recipe(problem: Problem) -> Recipe:
    sizes, data = _sizes(problem), scaling(problem)
    if sizes.grid.folds == 1 and problem.time_limit:
        data["valid"] = problem.settings.valid or one_digit(min(0.1, MOST_VALID_ROWS / problem.rows))
    return Recipe(_layers(sizes, problem), _train(sizes, problem), data)


def scaling(problem: Problem) -> Keys:
    """Columns without names may be bytes or sparse rows, which keep their format's scaling."""
    return {"scale": problem.settings.scale or "robust"} if problem.features.names else {}


def table_keys(problem: Problem, sparse: bool) -> Keys:
    """The keys of `train` that every table with labels gets."""
    keys: Keys = {"metric": "nll"} if problem.goal == "classes" else {}
    reason = "On a GPU, bf16 would round away the small differences between a column's values."
    keys["precision"] = Explained(reason, "tf32")
    if sparse:
        keys["embedding_updates"] = Explained("A step moves only the vectors that its batch uses.", "sparse")
    return keys


def _sizes(problem: Problem) -> Sizes:
    dataset, rows, numbers = problem.dataset, problem.rows, problem.input.continuous
    means, growth = MEANS[problem.effort, problem.has_gpu], max(math.sqrt(rows / USUAL_ROWS), 1)
    batch_size = _batch_size(problem)
    steps = int(np.clip(means.passes * rows // batch_size, means.steps[0], means.steps[1] * growth))
    steps = min(steps, 200 * math.ceil(rows / batch_size))
    # Pixels and sparse rows have too many columns, each of which says too little, to give each a vector.
    named = problem.features.names is not None or numbers <= 256
    width = min(means.width, 1 << (1024 // max(numbers, 1)).bit_length() >> 1) * named
    hidden = means.hidden * (
        2 if rows >= LARGE_ROWS or (problem.outputs > 10 and problem.goal != "numbers") else 1
    )
    units = dataset.train.splitter.units if dataset.train.splitter else rows
    budget, in_time = means.multiplications * growth, _affordable(problem)
    for grid in (grid for grid in GRIDS if grid.members <= means.members):
        grid = replace(grid, folds=min(grid.folds, units))
        if numbers >= MANY_COLUMNS and not grid.l1[1:]:  # Only a high l1 finds the few that are not noise.
            grid = replace(grid, folds=min(grid.folds, 3), l1=L1[::2])
        if not width or not numbers:
            grid = replace(grid, encodings=[PLAIN])
        sizes = Sizes(grid, hidden, width, batch_size, steps)
        voting = voting_multiplications(
            problem, grid.folds, steps * batch_size / rows / (1 - 1 / max(grid.folds, 2))
        )
        excess = (sizes.multiplications(problem) + voting) / min(budget, in_time)
        if excess <= 1 and grid.members * sizes.weights(problem) <= MOST_WEIGHTS:
            return sizes
    if in_time < budget and excess > 2 and rows >= USUAL_ROWS and not problem.settings.inputs:
        return replace(sizes, grid=replace(ONE_NETWORK, encodings=grid.encodings))
    return replace(sizes, steps=max(int(steps / max(excess, 1)), 3 * rows // batch_size, 200))


def _affordable(problem: Problem) -> float:
    """The multiplications that fit in the time limit. If it is wrong, `train` shortens the schedule."""
    if problem.time_limit is None:
        return math.inf
    seconds = max(problem.time_limit - STARTING_SECONDS[problem.has_gpu], problem.time_limit / 10)
    return seconds * SPEEDS[problem.has_gpu]


def _batch_size(problem: Problem) -> int:
    """Larger for longer tables, and where a batch would otherwise often lack a rare label altogether."""
    rows, examples = problem.rows, problem.dataset.train.examples
    size = 32 if rows < 250 else 128 if rows < 5000 else 256 if rows < LARGE_ROWS else 1024
    if problem.goal == "classes":
        others = rows - int(np.bincount(examples["labels"][examples["labels"] >= 0]).max())
        size = max(size, min(1 << (2 * rows // max(others, 1)).bit_length(), 1024, rows // 4))
    return size


def _layers(sizes: Sizes, problem: Problem) -> list[Any]:
    grid = sizes.grid
    width = {"width": sizes.width} if grid.encodings[0] else {}
    columns = {"encoding": grid.encodings[0], **width, "l1": grid.l1[0]}
    reason = (
        "Gives each number a small vector, made from ramps or waves over its range, and each input a gate. "
        "The l1 penalty closes the gates of inputs that do not help."
    )
    if problem.input.continuous >= MANY_COLUMNS:
        columns["screen"] = True
        reason += " Under a high l1, `screen` also damps those in which a forest finds only noise."
    rounds = {"times": 3, "layers": [{"dense": sizes.hidden}, grid.activations[0], {"dropout": 0.05}]}
    return [
        Explained(reason, {"columns": columns}),
        Explained(
            "Wider or more rounds fit more; dropout guards against learning rows by heart.",
            {"repeat": rounds},
        ),
    ]


def _train(sizes: Sizes, problem: Problem) -> Keys:
    dataset, grid = problem.dataset, sizes.grid
    is_folded = grid.folds > 1 or not problem.time_limit
    trained = problem.rows * (1 - is_folded / folds_for(dataset, grid.folds))
    per_epoch = math.ceil(trained / sizes.batch_size)
    epochs = max(round(sizes.steps / per_epoch), 1)
    # Decay acts at every step, so in a long epoch it would forget rows before they come again.
    decays = [one_digit(decay * min(100 / per_epoch, 1)) for decay in grid.decays]
    average = round(1 - one_digit(min(25 / sizes.steps, 0.1)), 6)
    train = {
        "epochs": Explained("AdamW, with a learning rate that rises and then falls along a cosine.", epochs),
        "batch_size": sizes.batch_size,
        "optimizer": {"adamw": {"betas": [0.9, 0.95]}},
        "learning_rate": 0.015 if sizes.hidden <= 128 else 0.008,
        "warmup": float(f"{min(epochs / 20, 2):.2g}"),
        "weight_decay": decays[0],
        "average": Explained("What is scored and kept is a moving average of the weights.", average),
        "patience": Explained("Stop after so many epochs without a better score.", max(epochs // 3, 2)),
    }
    is_large = sum(each.count * each.width for each in problem.input.embeddings) > LARGE_EMBEDDINGS
    blend: dict[str, list[Any]] = {
        "network.0.columns.encoding": grid.encodings,
        "network.0.columns.l1": grid.l1,
        "network.1.repeat.layers.1": grid.activations,
        "train.weight_decay": decays,
    }
    train |= table_keys(problem, is_large)
    if not is_folded:
        return train | refit_keys(problem.settings)
    return train | fold_keys(dataset, grid.folds) | blend_keys(blend) | distill_keys(problem)
