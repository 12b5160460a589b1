"""Which recipe suits the data. The recipes themselves never ask what kind their input is."""

from collections.abc import Callable

from nettrain.errors import InputError
from nettrain.recipes import (
    free_text,
    images,
    language_model,
    photos,
    series,
    small_images,
    sounds,
    tables,
    tokens,
    unlabelled,
)
from nettrain.recipes.recipe import Problem, Recipe


def choose(problem: Problem) -> Callable[[Problem], Recipe]:
    spec = problem.input
    if problem.goal == "transcripts":
        if not spec.is_sequence or spec.tokens:
            raise InputError("--head: init writes ctc only for sounds and other sequences of numbers.")
        return sounds.recipe if problem.dataset.encoding.input.kind == "sound" else sounds.for_any_steps
    if spec.is_image:
        return next((each.recipe for each in (photos, small_images) if each.suits(problem)), images.recipe)
    if spec.tokens:
        return language_model.recipe if problem.target.next_token else tokens.recipe
    if spec.is_sequence:
        return sounds.recipe if problem.dataset.encoding.input.kind == "sound" else series.recipe
    if problem.goal == "optional":
        return unlabelled.recipe
    return free_text.recipe if problem.dataset.encoding.features.texts else tables.recipe
