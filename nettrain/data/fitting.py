"""Fits the record to a training file's rows."""

import math
from dataclasses import replace
from typing import Any

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles
from nettrain.data.columns.schema import Schema
from nettrain.data.encoding import Encoding
from nettrain.data.inputs.kinds import named_kind
from nettrain.data.inputs.named import NamedInput
from nettrain.data.readers.rows import Reader, Rules, fold
from nettrain.data.settings import DataSettings
from nettrain.data.source import Reading
from nettrain.data.summary import summarise
from nettrain.data.targets.base import LabelColumns, Target
from nettrain.data.training_file import TrainingFile
from nettrain.errors import DataError
from nettrain.notes import note


def fit_encoding(
    file: TrainingFile, settings: DataSettings, stepwise: bool, earlier: Encoding | None, new_labels: bool
) -> Encoding:
    """Fits the inputs and the target to the training rows.

    An `earlier` encoding's inputs are kept and, unless `new_labels`, its classes or target scales.
    """
    reader, content, rows, own = file.reader, file.content, file.rows["train"], settings.main_input(stepwise)
    if earlier:
        input = earlier.input.kept(content.cells, rows, own)
        named = {
            name: each.kept(content.named[name], rows, settings.inputs[name])
            for name, each in earlier.named.items()
        }
        _note_unused(file, earlier.schema)
    else:
        input = file.kind.fit(content.cells, counted := file.counted_rows, own)
        if len(counted) < len(rows):  # A row of weight 0 may be the longest.
            input = input.kept(content.cells, rows, own)
        named = {
            name: NamedInput.fit(
                named_kind(name, each), content.named[name], file.counted_rows, each, reader.name
            )
            for name, each in settings.inputs.items()
        }
    if not (named or math.prod(input.spec.shape) or input.spec.embeddings):
        raise _nothing_to_learn_from(reader, file.roles)
    filled = {each.column: content.named[name].filled for name, each in named.items()}
    time = None if file.roles.time is None else reader.title(file.roles.time)
    format: Any = settings.format or reader.model_format
    return Encoding(
        input,
        _fit_target(
            file, settings, input.answers_each_step, None if new_labels or not earlier else earlier.target
        ),
        len(rows),
        Schema.of(reader, file.roles, content.cells.picks.columns),
        replace(
            Reading(**settings.overrides()), dates=None, format=format
        ),  # The input has the dates' formats.
        dict(settings.label_map or {}),
        (reader.separator, reader.decimal) if reader.separator and reader.decimal else None,
        earlier.rules if earlier else Rules(),
        named,
        file.record,
        summarise(input, content.cells, filled, file.counted_rows, time),
    )


def _fit_target(file: TrainingFile, settings: DataSettings, stepwise: bool, earlier: Target | None) -> Target:
    target, labels, layout = file.target, file.content.labels, file.content.layout
    if labels is None:
        return replace(target, classes=())
    columns, own = LabelColumns(file.reader, file.roles.labels, layout), settings.target_for(target.goal)
    if earlier and target.is_learnt and earlier.goal == target.goal:
        target = earlier.kept(columns, own)
    else:
        rows, counted = map(
            layout.rows_of if stepwise else layout.firsts, (file.rows["train"], file.counted_rows)
        )
        target = target.fitted(labels, rows, counted, columns, own)
    target.check_training_labels(labels, layout.rows_of(file.rows["train"]), layout)
    target.warn_of_pitfalls(labels, columns)
    return target


def _note_unused(file: TrainingFile, old: Schema) -> None:
    known, used = set(map(fold, old.columns)), file.content.cells.picks.columns
    if new := [name for name, at in file.roles.inputs if at not in used and fold(name) not in known]:
        note(f"{file.reader.name}: the model has no inputs for {some_of(new)}, which are left out.")


def _nothing_to_learn_from(reader: Reader, roles: Roles) -> DataError:
    fault = f"{reader.name} has no column to learn from"
    if unused := [
        reader.title(at) for at in range(len(reader.names) - reader.padding) if at not in roles.labels
    ]:
        return DataError(
            f"{fault}: besides the label there is only {some_of(unused)}, left out as empty, as an id or "
            "as mostly unique text. List free text under `data.text`. For images, "
            "name their column under `data.inputs`, or give a folder with a subfolder for each class."
        )
    if len(roles.labels) > 1:
        return DataError(f"{fault}: every column is a label. Take those to learn from out of `data.label`.")
    hint = f" It was split at {reader.separator!r}; if that is wrong, set `data.separator`."
    return DataError(f"{fault}, besides its label.{hint if reader.separator else ''}")
