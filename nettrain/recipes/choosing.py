"""Which recipe suits an input, by its kind. The recipes themselves never ask."""

from collections.abc import Callable

from nettrain.data.inputs.settings import InputSettings
from nettrain.data.readers.images.reader import ImageReader
from nettrain.data.readers.rows import Reader
from nettrain.data.readers.sequences.steps import SoundSteps
from nettrain.data.settings import DataSettings
from nettrain.errors import InputError
from nettrain.recipes import (
    encoders,
    images,
    language_model,
    mixed,
    photos,
    segmentation,
    series,
    small_images,
    sounds,
    tables,
    tagging,
    tokens,
    unlabelled,
    vectors,
)
from nettrain.recipes.recipe import Keys, Problem, Recipe
from nettrain.spec import Goal


def _table(problem: Problem) -> Recipe:
    if problem.goal == "optional":
        return unlabelled.recipe(problem)
    return encoders.recipe(problem) if problem.features.texts else tables.recipe(problem)


def _image(problem: Problem) -> Recipe:
    return next(
        (each.recipe for each in (segmentation, photos, small_images) if each.suits(problem)), images.recipe
    )(problem)


def _of_a_plugin(problem: Problem) -> Recipe:
    by_axes = {
        1: vectors.recipe,
        2: tokens.recipe if problem.input.tokens else series.recipe,
        3: images.recipe,
    }
    return by_axes[len(problem.input.shape)](problem)


RECIPES: dict[str, Callable[[Problem], Recipe]] = {
    "table": _table,
    "image": _image,
    "sound": sounds.recipe,
    "series": series.recipe,
    "text": encoders.named_recipe,
    "words": tagging.recipe,
    "running text": language_model.recipe,
    "vector": vectors.recipe,
}
TRANSCRIBERS: dict[str, Callable[[Problem], Recipe]] = {
    "sound": sounds.recipe,
    "series": sounds.for_any_steps,
}


def recipe_for(problem: Problem) -> Recipe:
    inputs = problem.dataset.encoding.inputs

    def own(branch: Problem) -> Recipe:
        return RECIPES.get(inputs[branch.name].kind, _of_a_plugin)(branch)

    if "transcripts" not in problem.goals:
        return mixed.recipe(problem, own) if problem.settings.inputs else own(problem)
    if problem.settings.inputs or problem.settings.targets:
        raise InputError(
            "init writes ctc only for one column of sounds and one of transcripts. Name the first as "
            "`data.files`, and give one --label."
        )
    if (transcriber := TRANSCRIBERS.get(inputs[problem.name].kind)) is None:
        raise InputError("--head: init writes ctc only for sounds and other sequences of numbers.")
    return transcriber(problem)


def decoding_for(
    reader: Reader | None, keys: DataSettings | InputSettings, settings: DataSettings, goal: Goal | None
) -> Keys:
    """What the recipe must settle before files are decoded, so that `train` finds them in the cache."""
    if isinstance(reader, ImageReader):
        return photos.decoding(reader, keys, goal)
    return sounds.decoding(reader, keys, settings) if isinstance(reader, SoundSteps) else {}
