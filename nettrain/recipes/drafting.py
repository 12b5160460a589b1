"""From a file to a whole config: surveys the data, loads it, and adds `data` and the head to its recipe."""

import os
from collections.abc import Collection
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from nettrain.data import load
from nettrain.data.settings import DataSettings
from nettrain.data.source import Files
from nettrain.data.targets.settings import TargetSettings
from nettrain.errors import InputError
from nettrain.notes import each_note_once, note
from nettrain.recipes import forecasting, language_model
from nettrain.recipes.choosing import recipe_for
from nettrain.recipes.heads import USUAL_HEADS, goal_of, with_heads
from nettrain.recipes.recipe import Effort, Explained, Keys, Problem, Recipe
from nettrain.recipes.survey import masks, media
from nettrain.recipes.survey.decisions import completed, explain, has_columns
from nettrain.recipes.survey.file_columns import file_columns, plain_table, with_inputs, with_named_decoding
from nettrain.recipes.survey.sequence_layout import with_layout
from nettrain.recipes.survey.steps import seems_running_text
from nettrain.recipes.survey.surveying import Survey, Target, survey
from nettrain.spec import Goal

_COMMENTS = {
    "train": "Paths are relative to this file.",
    "valid": "Rows held out to judge the training by. Add `test` for a score that chooses nothing.",
    "label": "What to predict.",
    "masks": "Each pixel's class.",
    "forecast": "How many steps ahead. Each series' last `backtests` horizons judge the training.",
    "tags": "What separates the tags of a row.",
    "target": "Trains on ln(1 + y), and predicts y.",
    "time": "Each network is validated on later rows than it learnt from.",
    "group": "Rows that share this column stay in one fold.",
    "categorical": "Codes, not quantities.",
    "files": "The column that gives each row's image or sound.",
    "inputs": "Each is made from one column, and has its own branch of the network.",
    "weight": "How much each training row counts.",
    "id": "Copied to predictions, and not learnt from.",
    "augment": "Random changes to the training rows.",
    "ignore": "Left out.",
    "text": "Free text, learnt from by its words.",
    "sequence": "Whether, and how, the rows are sequences of steps.",
    "tokens": "What the text is cut into.",
    "window": "The most tokens, or steps of a training sound, that the network sees at once.",
    "audio": "How sounds become log-mel steps.",
    "label_tokens": "What a transcript is cut into.",
    "z_normalize": "Each number also gets an input scaled within its own sequence, to show its shape.",
    "bins": "Each number also gets an input for each of so many ranges, to learn sharp steps from.",
}
_LOG_ADVICE = (
    "The target has a long tail. If errors matter in proportion to it, remove the next line's # mark."
)


def draft(
    settings: DataSettings,
    head: str | None,
    effort: Effort,
    has_gpu: bool,
    folder: Path,
    keep: Collection[str] = (),
    time_limit: float | None = None,
) -> Keys:
    """The config with its comments, and with paths from `folder`. The columns in `keep` stay inputs."""
    if settings.forecast:
        return _forecaster(settings, head, effort, has_gpu, folder, time_limit)
    with each_note_once():  # The file is read twice: to choose the settings, and to try them.
        settings, found = _surveyed(media.with_split_folders(settings), goal_of(head), has_gpu, keep)
        may_fold, settings = settings.valid is None, completed(settings, found)
        if found.goal == "several":
            targets = tuple(
                TargetSettings(each.goal, (each.column,)) for each in found.targets if each.column
            )
            settings = replace(settings, label=None, targets=targets)
        dataset = load(settings, found.goal, stepwise=found.stepwise)
        explain(found)
        problem = Problem(settings, dataset, head or USUAL_HEADS.get(found.goal), effort, has_gpu, may_fold)
        recipe = recipe_for(replace(problem, time_limit=time_limit))
    if not (dataset.valid or "valid" in recipe.data or "folds" in recipe.train or found.goal == "optional"):
        note(
            f"With only {problem.rows:,} sequence(s), all are trained on. For a score, set "
            "`data.test`, or give `nettrain eval` a file."
        )
    data = _data(replace(settings, **recipe.data), folder)
    if found.targets[0].skewed and found.goal != "several":
        data["target"] = Explained(_LOG_ADVICE, "log", commented_out=True)
    return {
        "data": data,
        "network": with_heads(recipe, found.targets, head),
        "train": _train(recipe, time_limit),
    }


def _forecaster(
    settings: DataSettings,
    head: str | None,
    effort: Effort,
    has_gpu: bool,
    folder: Path,
    time_limit: float | None,
) -> Keys:
    if head not in (None, "forecast"):
        raise InputError(f"--horizon goes with the head forecast, and not with {head}. Leave --head out.")
    with each_note_once():
        recipe = forecasting.recipe(settings, effort, has_gpu, time_limit)
    data = _data(replace(settings, **recipe.data), folder)
    data["time"] = Explained("Each forecast is made from earlier rows alone.", data["time"].value)
    return {"data": data, "network": recipe.layers, "train": _train(recipe, time_limit)}


def _train(recipe: Recipe, time_limit: float | None) -> Keys:
    reason = "Seconds for the whole `train` command. The schedule is shortened if it would take longer."
    return recipe.train | ({"time_limit": Explained(reason, time_limit)} if time_limit else {})


def _surveyed(
    settings: DataSettings, goal: Goal | None, has_gpu: bool, keep: Collection[str]
) -> tuple[DataSettings, Survey]:
    """The keys by which the file is read, and what it then holds."""
    if settings.is_running_text or (goal in (None, "classes") and seems_running_text(settings)):
        target = Target(goal or "classes", "each token of running text is a class to predict")
        found = Survey([target], 0, is_table=False, is_sequence=True, stepwise=True)
        return language_model.with_tokens(settings, has_gpu), found
    given, table = settings, plain_table(settings)
    if of_masks := masks.surveyed(settings, goal, has_gpu, table):
        return of_masks
    columns = file_columns(settings, table) if table else {}
    if table and (columns or settings.inputs):
        mixed = with_inputs(settings, table, columns)
        found = survey(mixed, goal, keep, table)
        is_alone = len(mixed.inputs) == len(columns) == 1
        # A transcript follows its sound alone, and a head without labels would tell rows by their columns.
        if not is_alone or (found.goal not in ("transcripts", "optional") and has_columns(mixed, found)):
            for column in columns:
                note(
                    f"Column {column!r} gives each row's image or sound, so it is under `data.inputs`. To "
                    "leave it out, put it under `data.ignore`."
                )
            return with_named_decoding(mixed, table, goal), found
        (column,) = columns
        note(f"Column {column!r} gives each row's image or sound, so it is `data.files`.")
        settings = replace(settings, files=Files(column))
    settings = media.with_decoding(with_layout(media.with_files(settings, goal)), goal)
    return settings, survey(settings, goal, keep, table if settings is given else None)


def _data(settings: DataSettings, folder: Path) -> Keys:
    keys = _plain(settings, folder)
    return {key: Explained(_COMMENTS[key], keys[key]) for key in keys if key in _COMMENTS} | {
        key: keys[key] for key in keys if key not in _COMMENTS
    }


def _plain(value: Any, folder: Path) -> Any:
    """Converts a value to what a config would say.

    Of a dataclass, only the keys that differ from their defaults.
    """
    if is_dataclass(value):
        given = ((key, getattr(value, key.name)) for key in fields(value))
        keys = {
            key.name: _plain(each, folder)
            for key, each in given
            if each not in (key.default, {}) and key.metadata.get("key", True)
        }
        return keys[main] if list(keys) == [main := getattr(value, "main", "")] else keys
    if isinstance(value, dict):
        return {key: _plain(each, folder) for key, each in value.items()}
    if isinstance(value, Path):
        relative = os.path.relpath(value.parent.resolve() / value.name, folder.resolve())
        return relative if not relative.startswith("~") else f"./{relative}"
    return list(value) if isinstance(value, tuple) else value
