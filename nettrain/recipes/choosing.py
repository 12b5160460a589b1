"""Which recipe suits the data. The recipes themselves never ask what kind their input is."""

from collections.abc import Callable

from nettrain.errors import InputError
from nettrain.recipes import (
    free_text,
    images,
    language_model,
    mixed,
    photos,
    series,
    small_images,
    sounds,
    tables,
    tokens,
    unlabelled,
    vectors,
)
from nettrain.recipes.recipe import Problem, Recipe
from nettrain.spec import INPUT


def recipe_for(problem: Problem) -> Recipe:
    spec, is_mixed = problem.input, bool(problem.settings.inputs)
    if "transcripts" in problem.goals and (is_mixed or problem.goal == "several"):
        raise InputError(
            "init writes ctc only for one column of sounds and one of transcripts. Name the first as "
            "`data.files`, and give one --label."
        )
    if problem.goal == "transcripts" and (not spec.is_sequence or spec.tokens):
        raise InputError("--head: init writes ctc only for sounds and other sequences of numbers.")
    if is_mixed:
        return mixed.recipe(problem, lambda branch: _choose(branch)(branch))
    return _choose(problem)(problem)


def _choose(problem: Problem) -> Callable[[Problem], Recipe]:
    spec = problem.input
    if spec.is_image:
        return next((each.recipe for each in (photos, small_images) if each.suits(problem)), images.recipe)
    if spec.tokens:
        return language_model.recipe if problem.target.next_token else tokens.recipe
    if problem.dataset.encoding.inputs[problem.name].kind == "sound":
        return sounds.recipe
    if spec.is_sequence:
        return sounds.for_any_steps if problem.goal == "transcripts" else series.recipe
    if problem.name != INPUT:
        return vectors.recipe
    if problem.goal == "optional":
        return unlabelled.recipe
    return free_text.recipe if problem.features.texts else tables.recipe
