"""The recipe for a table that needs no labels: one network, since there is nothing to choose a blend by."""

import math

from nettrain.recipes.recipe import EPOCH_FACTORS, Explained, Problem, Recipe, adamw, power_of_two


def recipe(problem: Problem) -> Recipe:
    batch_size = power_of_two(2 * math.sqrt(problem.rows), 16, 1024)
    epochs = min(max(2000 // math.ceil(problem.rows / batch_size), 5), 150)
    layers = [
        Explained("Softly clips outliers, and learns a scale for each input.", {"columns": []}),
        {"repeat": {"times": 3, "layers": [{"dense": 256}, "silu", {"dropout": 0.15}]}},
    ]
    return Recipe(layers, adamw(math.ceil(epochs * EPOCH_FACTORS[problem.effort]), batch_size))
