"""The recipe for one column of text that is cut into tokens: convolutions over their embeddings."""

import math

import numpy as np

from nettrain.recipes.recipe import Explained, Problem, Recipe, adamw
from nettrain.recipes.series import EFFORT


def recipe(problem: Problem) -> Recipe:
    rounds = 1 if problem.settings.tokens == "words" else 3
    phrases = {"repeat": {"times": rounds, "layers": [{"conv": {"filters": 128, "kernel": 5}}, "relu"]}}
    layers = [
        {"embedding": 64},
        {"dropout": 0.2},
        Explained("Each filter looks for a short phrase, anywhere in the text.", phrases),
        {"global_pool": "max"},
        {"dropout": 0.5},
    ]
    epochs = min(max(2000 * 32 / problem.rows, 5), 50) * min(EFFORT[problem.effort], 2)
    # Every row is padded to the longest, so a few long texts would slow all the others.
    usual = int(np.quantile(problem.lengths, 0.95))
    window = usual if problem.input.shape[0] > max(1.5 * usual, 100) else None
    return Recipe(layers, adamw(math.ceil(epochs), 32), {"window": problem.settings.window or window})
