"""The recipe for a table with labels: folds of a blend, as many as the effort and the device can afford.

It goes by the table's sizes alone, never by a clock, so the same file gives the same config.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nettrain.config.yaml_text import one_line
from nettrain.data import Dataset
from nettrain.recipes.folds import fold_lines, folds_for
from nettrain.spec import INPUT, Signature

Effort = Literal["quick", "normal", "best"]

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
    ("normal", False): Means(2.6e12, 40, 96, 4, 66, (600, 2500)),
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

    def weights(self, signature: Signature) -> int:
        """Of one member, roughly. Embeddings of categories are looked up, and not counted."""
        inputs = signature.inputs[INPUT].shape[0] + sum(
            each.width for each in signature.inputs[INPUT].embeddings
        )
        outputs = len(signature.target.classes) or len(signature.target.numbers.names)
        return (
            inputs + signature.inputs[INPUT].continuous * self.width + 2 * self.hidden + outputs
        ) * self.hidden

    def multiplications(self, signature: Signature) -> float:
        """All the work, as the products that would take as long. The update is like 15 more rows."""
        elementwise = 250 * signature.inputs[INPUT].continuous * bool(self.width) + 40 * self.hidden
        each_row = 3.0 * (self.weights(signature) + elementwise)
        return each_row * (self.batch_size + 15) * self.steps * self.grid.members


def sizes_for(dataset: Dataset, effort: Effort, has_gpu: bool) -> Sizes:
    signature, means = dataset.encoding.signature, MEANS[effort, has_gpu]
    rows, growth = signature.target.rows, max(math.sqrt(signature.target.rows / USUAL_ROWS), 1)
    batch_size = _batch_size(dataset)
    steps = int(np.clip(means.passes * rows // batch_size, means.steps[0], means.steps[1] * growth))
    steps = min(steps, 200 * math.ceil(rows / batch_size))
    # Pixels and sparse rows have too many columns, each of which says too little, to give each a vector.
    named = dataset.encoding.features.names is not None or signature.inputs[INPUT].continuous <= 256
    width = (
        min(means.width, 1 << (1024 // max(signature.inputs[INPUT].continuous, 1)).bit_length() >> 1) * named
    )
    hidden = means.hidden * (2 if rows >= LARGE_ROWS or len(signature.target.classes) > 10 else 1)
    units = dataset.train.origins.units if dataset.train.origins else rows
    for grid in (grid for grid in GRIDS if grid.members <= means.members):
        grid = replace(grid, folds=min(grid.folds, units))
        if not width or not signature.inputs[INPUT].continuous:
            grid = replace(grid, encodings=[PLAIN])
        sizes = Sizes(grid, hidden, width, batch_size, steps)
        excess = sizes.multiplications(signature) / (means.multiplications * growth)
        if excess <= 1 and grid.members * sizes.weights(signature) <= MOST_WEIGHTS:
            return sizes
    return replace(sizes, steps=max(int(steps / max(excess, 1)), 3 * rows // batch_size, 200))


def _batch_size(dataset: Dataset) -> int:
    """Larger for longer tables, and where a batch would otherwise often lack a rare label altogether."""
    rows, examples = dataset.train.rows, dataset.train.examples
    size = 32 if rows < 250 else 128 if rows < 5000 else 256 if rows < LARGE_ROWS else 1024
    if dataset.encoding.goal == "classes":
        others = rows - np.bincount(examples["labels"][examples["labels"] >= 0]).max()
        size = max(size, min(1 << int(2 * rows // max(others, 1)).bit_length(), 1024, rows // 4))
    return size


def layers_of(sizes: Sizes, signature: Signature) -> list[str]:
    grid = sizes.grid
    options = {"encoding": grid.encodings[0], **({"width": sizes.width} if grid.encodings[0] else {})}
    screen = {"screen": True} if signature.inputs[INPUT].continuous >= MANY_COLUMNS else {}
    return [
        "# Gives each number a small vector, made from ramps or waves over its range, and each input a gate.",
        "# The l1 penalty closes the gates of inputs that do not help.",
        *["# Under a high l1, `screen` also damps those in which a forest finds only noise."] * bool(screen),
        f"- columns: {one_line(options | {'l1': grid.l1[0]} | screen)}",
        "# Wider or more rounds fit more; dropout guards against learning rows by heart.",
        "- repeat:",
        "    times: 3",
        "    layers:",
        f"      - dense: {sizes.hidden}",
        f"      - {grid.activations[0]}",
        "      - dropout: 0.05",
    ]


def training_of(sizes: Sizes, dataset: Dataset) -> list[str]:
    signature, grid = dataset.encoding.signature, sizes.grid
    per_epoch = math.ceil(signature.target.rows * (1 - 1 / folds_for(dataset, grid.folds)) / sizes.batch_size)
    epochs = max(round(sizes.steps / per_epoch), 1)
    # Decay acts at every step, so in a long epoch it would forget rows before they come again.
    decays = [float(f"{decay * min(100 / per_epoch, 1):.1g}") for decay in grid.decays]
    lines = [
        "# AdamW, with a learning rate that rises and then falls along a cosine.",
        f"epochs: {epochs}",
        f"batch_size: {sizes.batch_size}",
        "optimizer: {adamw: {betas: [0.9, 0.95]}}",
        f"learning_rate: {0.015 if sizes.hidden <= 128 else 0.008}",
        f"warmup: {min(epochs / 20, 2):.2g}",
        f"weight_decay: {decays[0]}",
        "# What is scored and kept is a moving average of the weights.",
        f"average: {1 - float(f'{min(25 / sizes.steps, 0.1):.1g}'):g}",
        "# Stop after so many epochs without a better score.",
        f"patience: {max(epochs // 3, 2)}",
        *["metric: nll"] * (dataset.encoding.goal == "classes"),
        "# On a GPU, bf16 would round away the small differences between a column's values.",
        "precision: tf32",
    ]
    if sum(each.count * each.width for each in signature.inputs[INPUT].embeddings) > LARGE_EMBEDDINGS:
        lines += [
            "# A step moves only the vectors of the categories in its batch.",
            "embedding_updates: sparse",
        ]
    lines += fold_lines(dataset, grid.folds)
    axes: dict[str, list[Any]] = {
        "network.0.columns.encoding": grid.encodings,
        "network.0.columns.l1": grid.l1,
        "network.1.repeat.layers.1": grid.activations,
        "train.weight_decay": decays,
    }
    blend = [f"  {key}: {one_line(values)}" for key, values in axes.items() if len(values) > 1]
    if blend:
        lines += [
            "# Every combination is trained, and the mix that validates best is kept.",
            "blend:",
            *blend,
        ]
    return lines
