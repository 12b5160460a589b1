"""`nettrain init`: a first config for a data file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nettrain.backends import why_no_gpu
from nettrain.config import load_config
from nettrain.data import load
from nettrain.data.keys import ColumnKey
from nettrain.data.readers.images.listing import split_folders, subfolders
from nettrain.data.settings import DataSettings
from nettrain.data.source import Source
from nettrain.errors import InputError, RunError, suggestion
from nettrain.examples import Goal
from nettrain.layers import LAYERS, Head
from nettrain.notes import each_note_once, note, warn
from nettrain.storage.atomic import write_text
from nettrain.tasks.init import photos, sequences, sounds
from nettrain.tasks.init.recipe import choose
from nettrain.tasks.init.sequence_survey import is_running_text
from nettrain.tasks.init.survey import Survey, survey
from nettrain.tasks.init.tables import Effort, ordering_date
from nettrain.tasks.init.text import config_text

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


def text_for(
    data: Mapping[str, Any],
    label: Sequence[ColumnKey],
    overrides: Sequence[str],
    head: str | None,
    effort: Effort,
    folder: Path,
) -> str:
    """The config for these `data` keys, with paths that start from `folder`."""
    goal = _goal_of(head) if head else None
    settings = _with_split_folders(_settings(data, label, overrides, head))
    with each_note_once():  # The file is read twice: to choose the settings, and to try them.
        if goal in (None, "classes") and is_running_text(settings):
            settings = sequences.for_running_text(settings, _has_gpu())
        settings = photos.with_shape(settings, goal)
        settings = sounds.with_features(settings)
        found = survey(settings, goal)
        settings = _completed(settings, found)
        dataset = load(settings, found.goal, stepwise=found.stepwise)
    head = head or USUAL_HEADS[found.goal]
    _explain(head, found)
    sequences.explain(settings, dataset)
    if settings.split != "last" and not found.is_sequence and (column := ordering_date(dataset)):
        note(
            f"The rows are in the order of the dates in column {column!r}. If the model is for later dates, "
            "validate it on the last rows: add `valid: 0.2` and `split: last` under `data`."
        )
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


def _with_split_folders(settings: DataSettings) -> DataSettings:
    """Held-out images that are in no class's folder, as in a competition, cannot be scored."""
    splits = split_folders(settings.train.path)
    usable: dict[str, Any] = {
        name: Source(path)
        for name, path in splits.items()
        if name == "train" or (getattr(settings, name) is None and subfolders(path))
    }
    if splits:
        uses = ", ".join(f"{splits[name].name} is `data.{name}`" for name in splits if name in usable)
        unused = [
            path.name for path in subfolders(settings.train.path) if Source(path) not in usable.values()
        ]
        rest = f" Left out: {', '.join(unused)}." * bool(unused)
        note(f"The subfolders of {settings.train.path} are splits, not classes: {uses}.{rest}")
    return replace(settings, **usable)


def _completed(settings: DataSettings, found: Survey) -> DataSettings:
    """A table is validated by folds, so none of its rows are held out."""
    fraction = 0.2 if found.labelled_rows < 500 else 0.1
    few_sequences = found.is_sequence and found.labelled_rows < sequences.FEW and not found.stepwise
    holds_out = found.labelled_rows and not found.is_table and not few_sequences
    return replace(
        settings,
        valid=settings.valid or (fraction if holds_out else None),
        label_tokens=settings.label_tokens or found.label_tokens,
        id=(*settings.id, *found.ids),
        ignore=(*settings.ignore, *found.rare),
        text=(*settings.text, *found.texts),
    )


def _explain(head: str, found: Survey) -> None:
    note(f"The head is {head}, because {found.reason}. --head chooses another.")
    if found.skewed:
        note(
            "The target has a long tail of large values. If errors matter in proportion to it, "
            "set `data.target: log`; the config has that line as a comment."
        )
    for key in found.texts:
        also = " It differs on every row, so it is under `id` too, and copied to predictions." * (
            key in found.ids
        )
        note(f"Column {key!r} holds free text, so it is under `text`: learnt from by its words.{also}")
    for key in (key for key in found.ids if key not in found.texts):
        note(
            f"Column {key!r} differs on every row, so it is under `id`: copied to predictions, "
            "not learnt from."
        )
    for key in found.rare:
        note(f"Most values of column {key!r} occur only once, so it is under `ignore`.")
    for key in found.giveaways:
        warn(
            f"Column {key!r} alone gives the label away. If it will not be known when you predict, "
            "put it under `data.ignore`."
        )
