"""The recipe for time series: convolutions along the steps, for a label of each sequence or of each step."""

import math
from typing import Any

import numpy as np

from nettrain.data import Dataset
from nettrain.recipes.recipe import (
    Effort,
    Explained,
    Problem,
    Recipe,
    adamw,
    convolution,
    explained,
    power_of_two,
)
from nettrain.spec import INPUT

FEW = 1000  # Of fewer sequences, none are held out: training has more use for them.
EFFORT: dict[Effort, float] = {"quick": 0.25, "normal": 1, "best": 4}
# Multiplications in all the forward passes of a training, without and with a GPU
WORK = {False: 1e12, True: 2e14}
NARROW_SPEED = 0.6  # of the layers for series, beside those of a language model
MOST_MEMBERS = 5
FAINT = 0.1  # a sequence's deviation beside that of all steps, under which its shape hardly shows


def too_few_to_hold_out(count: int, stepwise: bool) -> bool:
    """A sequence with a label at each step gives many scores, so fewer will do."""
    return count < (3 if stepwise else FEW)


def recipe(problem: Problem) -> Recipe:
    rows, effort, usual = problem.rows, EFFORT[problem.effort], int(np.median(problem.lengths))
    steps, channels = math.ceil(problem.lengths.mean()), problem.input.shape[1]
    if problem.target.stepwise:
        layers, cost = _dilated(usual, steps, channels)
    else:
        layers, cost = _pooled(usual, 32 if rows < FEW else 64, steps, channels)
    batch_size = power_of_two(math.sqrt(rows), 16, 128)
    wanted = max(1000 * min(effort, 2) * batch_size / rows, 30 * effort)
    affordable = NARROW_SPEED * WORK[problem.has_gpu] * effort / (cost * rows)
    epochs = math.ceil(max(min(wanted, affordable), 5))
    train, members = adamw(epochs, batch_size), min(int(affordable / epochs), MOST_MEMBERS)
    if members > 1 and problem.goal != "optional" and problem.effort != "quick" and rows < FEW:
        reason = "With so few sequences, the average of several networks does better."
        train["ensemble"] = Explained(reason, members)
    # A z-score depends on later steps, which would give a forecast away.
    is_faint = problem.name == INPUT and not problem.target.stepwise and _has_faint_shapes(problem.dataset)
    return Recipe(layers, train, {"z_normalize": True} if is_faint else {})


def _has_faint_shapes(dataset: Dataset) -> bool:
    """Whether in some channel most sequences vary little beside the differences between them."""
    features, examples = dataset.encoding.features, dataset.train.examples
    sample = examples.take(np.arange(0, len(examples), math.ceil(len(examples) / FEW)))
    steps = sample["numbers"].values.astype(np.float64)
    rows = np.split(steps, np.cumsum(sample["numbers"].lengths)[:-1])
    deviations = np.array([np.where(np.ptp(row, axis=0) > 0, row.std(axis=0), 0) for row in rows])
    for name, own, overall in zip(features.number_columns, deviations.T, steps.std(axis=0), strict=False):
        varying = own[own > 0]
        is_signal = name not in features.dates and 2 * len(varying) > len(sample)
        if is_signal and np.median(varying) < FAINT * overall:
            return True
    return False


def _pooled(usual: int, width: int, steps: int, channels: int) -> tuple[list[Any], int]:
    """Returns the layers, and the multiplications for one row."""
    layers, cost = [], 0
    rounds = [(width, 9), (width, 7), (2 * width, 5), (2 * width, 3)]
    for place, (filters, kernel) in enumerate(rounds):
        layers += convolution(filters, kernel=kernel)
        cost, channels, later = cost + steps * kernel * channels * filters, filters, len(rounds) - 1 - place
        if later and usual >= 32:
            size = max(round((usual / 32) ** (1 / later)), 2)
            layers.append({"max_pool": size})
            usual, steps = usual // size, steps // size
    layers.append(Explained("One row from all the steps, however many.", {"global_pool": "mean"}))
    return explained("Convolutions along the steps. Each pool lets those after it see further.", layers), cost


def _dilated(usual: int, steps: int, channels: int) -> tuple[list[Any], int]:
    """Returns the layers, and the multiplications for one row."""
    reason = (
        "Each step is answered from itself and earlier ones, since a later input may be its label. If whole "
        "sequences will be known when you predict, take out padding: causal to look both ways."
    )
    layers: list[Any] = [Explained(reason, {"dense": 64, "name": "h0"})]
    depth = min(max(math.ceil(math.log2(usual / 4)), 2), 7)
    for n in range(depth):
        layers.append({"conv": {"filters": 64, "kernel": 5, "dilation": 2**n, "padding": "causal"}})
        layers.append({"expr": f"h{n} + gelu(x)", "name": f"h{n + 1}"})
    return [*layers, "layer_norm"], (channels + 5 * 64 * depth) * 64 * steps
