"""The recipe for running text: a published model where that suits, or else gated convolutions."""

import math
from dataclasses import replace

from nettrain.data.settings import DataSettings
from nettrain.notes import note
from nettrain.recipes import fine_tuning
from nettrain.recipes.recipe import Explained, Problem, Recipe, adamw, power_of_two
from nettrain.recipes.series import EFFORT, WORK

SIZES = [(384, 8), (256, 6), (128, 4), (96, 4), (64, 3)]  # width and depth


def with_tokens(settings: DataSettings, has_gpu: bool) -> DataSettings:
    """The recipe chooses the tokens and the window, unless the user has. Until then they are characters."""
    return replace(settings, format="text", valid=settings.valid or 0.1)


def recipe(problem: Problem) -> Recipe:
    path = problem.settings.train.path
    note(f"{path} is read as running text. If it is a table, name its label with --label.")
    return fine_tuning.recipe(problem) or _from_scratch(problem)


def _from_scratch(problem: Problem) -> Recipe:
    """The largest network that the work can take through the text a few times, and that the text can fill."""
    unit = problem.settings.tokens or "characters"
    window = problem.settings.window or (256 if problem.has_gpu and unit == "characters" else 64)
    tokens, work = int(problem.lengths.sum()), WORK[problem.has_gpu] * EFFORT[problem.effort]

    def cost(width: int, depth: int) -> int:
        return tokens * width * (8 * width * depth + problem.input.tokens)

    fitting = (
        size for size in SIZES if 3 * cost(*size) <= work and 8 * size[0] ** 2 * size[1] <= 10 * tokens
    )
    width, depth = next(fitting, SIZES[-1])
    batch_size = power_of_two(math.sqrt(tokens * width / 4e5), 4, 64)
    epochs = int(
        min(max(work / cost(width, depth), 1), max(20, 500 * batch_size / math.ceil(tokens / window)))
    )
    block = [
        {"expr": "x", "name": "skip"},
        "layer_norm",
        {"conv": {"filters": 2 * width, "kernel": 4, "padding": "causal"}},
        "glu",
        *([{"dropout": 0.3 if epochs >= 15 else 0.1}] if epochs > 4 else []),
        {"expr": "x + skip"},
    ]
    reason = "Gated convolutions, in which a step sees only itself and earlier ones."
    return Recipe(
        [
            {"embedding": width},
            Explained(reason, {"repeat": {"times": depth, "layers": block}}),
            "layer_norm",
        ],
        adamw(epochs, batch_size, decay=0.1) | {"warmup": epochs / 50},
        {"tokens": unit, "window": window},
    )
