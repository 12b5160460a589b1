"""The recipe for a named vector, such as another model's embedding: its numbers are features already."""

from nettrain.recipes import unlabelled
from nettrain.recipes.recipe import Problem, Recipe


def recipe(problem: Problem) -> Recipe:
    return Recipe([{"dropout": 0.2}], unlabelled.recipe(problem).train, fixed_features=problem.input.shape[0])
