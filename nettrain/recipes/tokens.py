"""The recipe for one column of text that is cut into tokens: convolutions over their embeddings."""

import math

from nettrain.recipes.recipe import Explained, Problem, Recipe, adamw
from nettrain.recipes.series import EFFORT


def recipe(problem: Problem) -> Recipe:
    rounds = 1 if problem.keys.tokens != "characters" else 3
    phrases = {"repeat": {"times": rounds, "layers": [{"conv": {"filters": 128, "kernel": 5}}, "relu"]}}
    layers = [
        {"embedding": 64},
        {"dropout": 0.2},
        Explained("Each filter looks for a short phrase, anywhere in the text.", phrases),
        {"global_pool": "max"},
        {"dropout": 0.5},
    ]
    epochs = min(max(2000 * 32 / problem.rows, 5), 50) * min(EFFORT[problem.effort], 2)
    return Recipe(layers, adamw(math.ceil(epochs), 32))
