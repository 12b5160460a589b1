"""Loads the splits that a config names, fitting the record on the training rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data.applying import LabelUse, blaming_the_data, read_split
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.schema import Schema
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding.features import Features
from nettrain.data.encoding.fitting import fit_features
from nettrain.data.encoding.gathering import gather_for
from nettrain.data.encoding.record import Encoding
from nettrain.data.encoding.sightings import Sightings
from nettrain.data.encoding.target import fit_target, kept_target
from nettrain.data.pitfalls import warn_of_copies, warn_of_dwarfing_targets
from nettrain.data.readers.rows import Reader, fold
from nettrain.data.sequences.cropping import loudest_stretches
from nettrain.data.sequences.packing import first_steps, fit_sequences
from nettrain.data.sequences.running import load_part, load_text
from nettrain.data.sequences.steps import StepReader
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.source import Reading, Source
from nettrain.data.training_file import TrainingFile
from nettrain.errors import DataError
from nettrain.notes import note
from nettrain.spec import Goal

HELD_OUT: tuple[SplitName, ...] = ("valid", "test")


@blaming_the_data()
def load(
    settings: DataSettings,
    goal: Goal,
    encoding: Encoding | None = None,
    *,
    new_labels: bool = False,
    stepwise: bool = False,
    refit: bool = False,
) -> Dataset:
    """With an `encoding`, its inputs are kept and, unless `new_labels`, its classes or target scales.

    `stepwise` says that, if the rows are sequences, the head answers for each step. With `refit`, the
    validation rows are training rows too.
    """
    if settings.is_running_text:
        text = load_text(replace(settings, valid=None) if refit else settings, goal, encoding)
        return replace(text, train=replace(text.train, is_refit=refit))
    if encoding and settings.resize is None:
        settings = replace(settings, resize=encoding.reading.resize)
    file = TrainingFile.open(settings, goal, encoding, stepwise, refit)
    reader, rows, sightings = file.sheet.reader, file.rows["train"], Sightings()
    if encoding and (picks := file.picks):
        features, values = encoding.features, gather_for(file.sheet, picks, encoding.features, sightings)
        _note_unused(file, encoding.schema)
    else:
        features, picks, values = fit_features(file.sheet, file.roles, settings, file.counted_rows)
    _check_augment(reader, settings, features)
    schema, sequences, examples = Schema.of(reader, file.roles, picks.columns), None, rows
    if isinstance(reader, StepReader):
        examples = first_steps(reader, rows)
        sequences = fit_sequences(
            reader, rows, settings, stepwise, encoding.sequences if encoding else None, values
        )
    if encoding and not new_labels and encoding.goal == goal != "optional":
        target = kept_target(encoding.target, schema.labels, settings)
    else:
        verbatim = any(at in reader.textual for at in file.roles.labels)
        fitted = rows if stepwise else examples
        if goal == "numbers":
            fitted = np.intersect1d(fitted, file.counted_rows, assume_unique=True)
        target = fit_target(file.sheet, file.labels, schema.labels, goal, settings, fitted, verbatim)
    target.check_training_labels(file.sheet, file.labels, rows)
    if isinstance(file.labels, np.ndarray) and not target.log:
        warn_of_dwarfing_targets(file.sheet, file.roles.labels, file.labels)
    format: Any = settings.format or reader.model_format
    encoding = Encoding(
        features,
        target,
        len(examples),
        schema,
        replace(
            Reading(**settings.overrides()), dates=None, format=format
        ),  # Date formats are stored with the features.
        dict(settings.label_map or {}),
        (reader.separator, reader.decimal) if reader.separator and reader.decimal else None,
        sequences,
        file.record,
    )
    sightings.report(reader.name)
    splits: dict[str, Split] = {name: file.split(name, encoding, values) for name in file.rows}
    scaled_train = splits["train"]
    if sequences and sequences.audio and settings.window:
        cropped = loudest_stretches(scaled_train.examples, settings.window, stepwise, reader.name)
        splits["train"] = replace(scaled_train, examples=cropped)
    if settings.augment and features.image:
        splits["train"] = file.in_own_units(splits["train"], values)
    del file, values
    for name in HELD_OUT:
        if isinstance(source := getattr(settings, name), Source):
            splits[name] = _held_out_file(name, source, encoding, settings)
    warn_of_copies(scaled_train, {name: split for name, split in splits.items() if name != "train"})
    return Dataset(encoding, **splits | {"train": replace(splits["train"], is_refit=refit)})


@blaming_the_data()
def load_split(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    """One split, read from the one file that it needs."""
    source = getattr(settings, name)
    if source is None:
        raise DataError(f"There is no {name} data. Set `data.{name}`, or give a file.")
    if name != "train" and isinstance(source, Source):
        return _held_out_file(name, source, encoding, settings)
    if settings.is_running_text:
        return load_part(settings, encoding, name)
    file = TrainingFile.open(settings, encoding.goal, encoding, encoding.signature.target.stepwise)
    assert file.picks
    return file.split(name, encoding, gather_for(file.sheet, file.picks, encoding.features, Sightings()))


def _check_augment(reader: Reader, settings: DataSettings, features: Features) -> None:
    augment = settings.augment
    if augment and augment.masks and (not isinstance(reader, StepReader) or settings.tokens):
        raise DataError(
            f"{reader.name}: `time_mask` and `channel_mask` are for sequences of numbers, and these rows are "
            "not. Take them out of `data.augment`."
        )
    if augment and not features.image and (augment.changes_images or not augment.masks):
        raise DataError(
            f"{reader.name}: `data.augment` changes images, but these rows are not images. "
            + (
                "Sequences take only `time_mask` and `channel_mask`."
                if isinstance(reader, StepReader)
                else "If each is one, set `data.shape: [height, width, channels]`. Otherwise remove "
                "`data.augment`."
            )
        )


def _held_out_file(name: SplitName, source: Source, encoding: Encoding, settings: DataSettings) -> Split:
    """Validation makes its choices by the rows' weights, where the file has any."""
    if source.weights and name == "test":
        note(f"{source.weights} is not used: test rows choose nothing, and their scores are not weighted.")
    use: LabelUse = "where given" if encoding.goal == "optional" else "required"
    return read_split(source, encoding, use, settings.residency, weighted=name == "valid")


def _note_unused(file: TrainingFile, old: Schema) -> None:
    assert file.picks
    known = set(map(fold, old.columns))
    if new := [
        name for name, at in file.roles.inputs if at not in file.picks.columns and fold(name) not in known
    ]:
        note(f"{file.sheet.reader.name}: the model has no inputs for {some_of(new)}, which are left out.")
