"""`nettrain init`: a first config for a data file."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from nettrain.backends import why_no_gpu
from nettrain.config import load_config
from nettrain.config.blend import AnyValue
from nettrain.config.yaml_text import Parser
from nettrain.data import load
from nettrain.data.keys import ColumnKey
from nettrain.data.settings import DataSettings
from nettrain.errors import InputError, RunError, suggestion
from nettrain.layers import LAYERS, Head
from nettrain.notes import each_note_once
from nettrain.recipes import photos, sequences, sounds
from nettrain.recipes.choosing import choose
from nettrain.recipes.decisions import completed, explain
from nettrain.recipes.survey import media
from nettrain.recipes.survey.sequence_layout import with_layout
from nettrain.recipes.survey.steps import is_running_text
from nettrain.recipes.survey.surveying import survey
from nettrain.recipes.tables import Effort
from nettrain.recipes.writing import config_text
from nettrain.spec import Goal
from nettrain.storage.atomic import write_text
from nettrain.tasks.in_memory import with_data_saved

USUAL_HEADS: dict[Goal, str] = {
    "classes": "softmax",
    "numbers": "mse",
    "tags": "multilabel",
    "transcripts": "ctc",
    "optional": "index_learner",
}


def init(
    data: Path,
    label: Sequence[ColumnKey] = (),
    overrides: Sequence[str] = (),
    *,
    output: Path | None = None,
    head: str | None = None,
    labels: Path | None = None,
    effort: Effort = "normal",
) -> Path:
    """Writes the config only once its data has loaded, and returns its path."""
    output = output or Path(
        f"{Path(os.path.abspath(data)).name.lstrip('.').partition('.')[0] or 'config'}.yaml"
    )
    _refuse_existing(output)
    files = {"inputs": str(data), "labels": str(labels)} if labels else {"file": str(data)}
    text = text_for({"train": files}, label, overrides, head, effort, output.parent)
    _refuse_existing(output)
    write_text(output, text)
    return output


def config_for(
    data: Mapping[str, Any],
    head: str | None,
    effort: Effort,
    label: Sequence[ColumnKey] = (),
    overrides: Sequence[str] = (),
    keep: Collection[str] = (),
) -> dict[str, Any]:
    """Rows in memory are looked at as the file that `train` will make of them, and stay in the config."""
    if effort not in get_args(Effort):
        raise InputError(f"effort must be one of {', '.join(get_args(Effort))}, but found {effort!r}.")
    with TemporaryDirectory(prefix="nettrain-") as folder:
        saved = with_data_saved({"data": data}, Path(folder))["data"]
        text = text_for(saved, label, overrides, head, effort, Path(), keep)
        in_memory = {
            name: data[name] for name in ("train", "valid", "test") if folder in repr(saved.get(name))
        }
    config: dict[str, Any] = AnyValue().read(Parser("init", Path()).parse(text), "")
    return config | {"data": config["data"] | in_memory}


def text_for(
    data: Mapping[str, Any],
    label: Sequence[ColumnKey],
    overrides: Sequence[str],
    head: str | None,
    effort: Effort,
    folder: Path,
    keep: Collection[str] = (),
) -> str:
    """The config for these `data` keys, with paths from `folder`. The columns in `keep` stay inputs."""
    goal = _goal_of(head) if head else None
    settings = media.with_split_folders(_settings(data, label, overrides, head))
    with each_note_once():  # The file is read twice: to choose the settings, and to try them.
        settings = media.with_files(settings, goal)
        if goal in (None, "classes") and is_running_text(settings):
            settings = sequences.for_running_text(settings, _has_gpu())
        settings = with_layout(settings)
        settings = photos.with_shape(settings, goal)
        settings = sounds.with_features(settings)
        found = survey(settings, goal, keep)
        settings = completed(settings, found)
        dataset = load(settings, found.goal, stepwise=found.stepwise)
    head = head or USUAL_HEADS[found.goal]
    explain(head, found)
    sequences.explain(settings, dataset)
    return config_text(choose(settings, dataset, head, _has_gpu(), effort), found, folder)


def _goal_of(head: str) -> Goal:
    goals = {kind: layer.goal for kind, layer in LAYERS.items() if issubclass(layer, Head)}
    if head not in goals:
        raise InputError(f"--head: there is no head {head!r}. {suggestion(head, goals)}")
    return goals[head]


def _has_gpu() -> bool:
    try:
        return why_no_gpu() is None
    except RunError:
        return False  # A driver that fails is for `train` to report.


def _refuse_existing(output: Path) -> None:
    if os.path.lexists(output):
        raise InputError(f"{output} exists, and init never replaces a file. Give another name with -o.")


def _settings(
    data: Mapping[str, Any], label: Sequence[ColumnKey], overrides: Sequence[str], head: str | None
) -> DataSettings:
    if others := [override for override in overrides if not override.startswith("data.")]:
        raise InputError(
            f"init takes only `data` keys, not {others[0]!r}. Edit the rest in the config that it writes."
        )
    # With no head in the network, the `data` keys of every head pass.
    settings = load_config({"data": data, "network": [head or "relu"]}, overrides).data
    return replace(settings, label=label[0] if len(label) == 1 else tuple(label)) if label else settings
