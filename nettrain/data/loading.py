"""Loads the splits that a config names, fitting the record on the training rows."""

from dataclasses import asdict, astuple, dataclass, replace

import numpy as np

from nettrain.data.applying import LabelUse, blaming_the_data, labelled_rows, read_split
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles, Schema
from nettrain.data.dataset import Dataset, Split
from nettrain.data.disk.residency import Holder
from nettrain.data.encoding.features import Features, Sightings, Values
from nettrain.data.encoding.fitting import fit_features
from nettrain.data.encoding.gathering import Picks, gather_for, pick
from nettrain.data.encoding.labels import Labels, class_codes, labelled, read_labels
from nettrain.data.encoding.record import Encoding
from nettrain.data.encoding.target import fit_target, fixed_classes, kept_target
from nettrain.data.encoding.weights import read_weights, relative
from nettrain.data.pitfalls import warn_of_copies, warn_of_dwarfing_targets
from nettrain.data.readers import open_reader
from nettrain.data.readers.rows import Array, Indices, Reader, Request, Words, fold
from nettrain.data.sequences.cropping import loudest_stretches
from nettrain.data.sequences.opening import check_kind, for_training
from nettrain.data.sequences.packing import first_steps, fit_sequences, pack, transcript_places
from nettrain.data.sequences.running import load_part, load_text
from nettrain.data.sequences.steps import StepReader
from nettrain.data.settings import DataSettings, Reading, Source, SplitName, StepColumns
from nettrain.data.sounds.mel import Audio
from nettrain.data.splits import Origins, hold_out
from nettrain.errors import DataError, suggestion
from nettrain.examples import Goal
from nettrain.notes import note


@blaming_the_data()
def load(
    settings: DataSettings,
    goal: Goal,
    encoding: Encoding | None = None,
    *,
    new_labels: bool = False,
    stepwise: bool = False,
) -> Dataset:
    """With an `encoding`, its inputs are kept and, unless `new_labels`, its classes or target scales.

    `stepwise` says that, if the rows are sequences, the head answers for each step.
    """
    if settings.is_running_text:
        return load_text(settings, goal, encoding)
    if encoding and settings.resize is None:
        settings = replace(settings, resize=encoding.reading.resize)
    file = TrainingFile.open(settings, goal, encoding, stepwise)
    reader, rows, sightings = file.sheet.reader, file.rows["train"], Sightings()
    if encoding and (picks := file.picks):
        features, values = encoding.features, gather_for(file.sheet, picks, encoding.features, sightings)
        _note_unused(file, encoding.schema)
    else:
        features, picks, values = fit_features(file.sheet, file.roles, settings, rows)
    _check_augment(reader, settings, features)
    schema, sequences, examples = Schema.of(reader, file.roles, picks.columns), None, rows
    if isinstance(reader, StepReader):
        examples = first_steps(reader, rows)
        sequences = fit_sequences(reader, rows, settings, stepwise, encoding.sequences if encoding else None)
    if encoding and not new_labels and encoding.goal == goal != "optional":
        target = kept_target(encoding.target, schema.labels, settings)
    else:
        verbatim = any(at in reader.textual for at in file.roles.labels)
        target = fit_target(
            file.sheet, file.labels, schema.labels, goal, settings, rows if stepwise else examples, verbatim
        )
    target.check_training_labels(file.sheet, file.labels, rows)
    if isinstance(file.labels, np.ndarray) and not target.log:
        warn_of_dwarfing_targets(file.sheet, file.roles.labels, file.labels)
    encoding = Encoding(
        features,
        target,
        len(examples),
        schema,
        replace(Reading(**settings.overrides()), dates=None),  # Date formats are stored with the features.
        dict(settings.label_map or {}),
        (reader.separator, reader.decimal) if reader.separator and reader.decimal else None,
        sequences,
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
    for name in ("valid", "test"):
        if isinstance(source := getattr(settings, name), Source):
            splits[name] = _held_out_file(source, encoding, settings)
    warn_of_copies(Dataset(encoding, **splits | {"train": scaled_train}))
    return Dataset(encoding, **splits)


@blaming_the_data()
def load_split(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    """One split, read from the one file that it needs."""
    source = getattr(settings, name)
    if source is None:
        raise DataError(f"There is no {name} data. Set `data.{name}`, or give a file.")
    if name != "train" and isinstance(source, Source):
        return _held_out_file(source, encoding, settings)
    if settings.is_running_text:
        return load_part(settings, encoding, name)
    file = TrainingFile.open(settings, encoding.goal, encoding, encoding.signature.stepwise)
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


def _audio_of(settings: DataSettings, encoding: Encoding | None) -> Audio | None:
    """A model keeps its own, which the settings may not contradict."""
    ours, theirs = settings.audio, encoding.audio if encoding else None
    if ours and theirs and replace(ours, rate=ours.rate or theirs.rate) != theirs:
        raise DataError(
            f"`data.audio` differs from that of the model that this run starts from, {asdict(theirs)}. "
            "Remove it."
        )
    return theirs or ours


def _held_out_file(source: Source, encoding: Encoding, settings: DataSettings) -> Split:
    if source.weights:
        note(f"{source.weights} is not used: weights change what is trained on, and never a score.")
    use: LabelUse = "where given" if encoding.goal == "optional" else "required"
    return read_split(source, encoding, use, settings.residency)


def _note_unused(file: "TrainingFile", old: Schema) -> None:
    assert file.picks
    known = set(map(fold, old.columns))
    if new := [
        name for name, at in file.roles.inputs if at not in file.picks.columns and fold(name) not in known
    ]:
        note(f"{file.sheet.reader.name}: the model has no inputs for {some_of(new)}, which are left out.")


@dataclass(frozen=True)
class TrainingFile:
    holder: Holder
    sheet: Sheet
    roles: Roles
    picks: Picks | None  # where features were given
    labels: Labels | None
    rows: dict[SplitName, Indices]
    weights: Array | None
    origins: Origins

    @classmethod
    def open(
        cls, settings: DataSettings, goal: Goal, encoding: Encoding | None, stepwise: bool
    ) -> "TrainingFile":
        features = encoding.features if encoding else None
        request = replace(training_request(settings, features), audio=_audio_of(settings, encoding))
        reader = open_reader(settings.train, request)
        if reader.splits and goal != "optional":
            raise _holds_splits(reader)
        reader, roles = for_training(reader, settings, stepwise)
        if encoding:
            check_kind(reader, encoding.sequences)
        if not roles.labels and goal != "optional":
            raise no_label(reader)
        picks = pick(reader, roles, features) if features else None
        text = {*roles.categorical, *roles.dates, *roles.texts, *(picks.text if picks else ())}
        text |= set(roles.labels if goal != "numbers" or settings.label_map else ())
        inputs = picks.columns if picks else {*roles.texts, *(at for _, at in roles.inputs)}
        group = set() if roles.group is None else {roles.group}
        weight = set() if roles.weight is None else {roles.weight}
        holder = Holder(settings.train, reader, settings.residency)
        sheet = Sheet(reader, holder.rows({*inputs, *roles.labels, *group, *weight}, text | group))
        labels = training_labels(sheet, roles, goal, settings)
        if goal == "optional" and labels is not None and not labelled(labels).any():
            labels = None
        classes = class_codes(labels) if isinstance(labels, Words) and goal != "transcripts" else None
        groups = None if roles.group is None else _groups(sheet.categories(roles.group))
        rows = _split_rows(sheet, labels, goal, settings, classes, groups)
        origins = Origins(settings, rows["train"], *_taken(rows["train"], classes, groups))
        weights = read_weights(sheet, roles.weight, settings.train.weights, list(rows.values()))
        return cls(holder, sheet, roles, picks, labels, rows, weights, origins)

    def split(self, name: SplitName, encoding: Encoding, values: Values) -> Split:
        place = self.sheet.reader.name + (f" ({name} rows)" if name != "train" else "")
        rows, sightings = self.rows[name], Sightings()
        examples = self.holder.encode(encoding, values, rows, sightings)
        sightings.blank_columns.clear()  # In a part of the training file, that is mere chance.
        sightings.report(place)
        if self.labels is not None:
            examples = encoding.target.attach(examples, self.labels, rows, place)
        if name == "train" and self.weights is not None:
            examples = examples.with_fields(weights=relative(self.weights[rows], place))
        if encoding.sequences and isinstance(reader := self.sheet.reader, StepReader):
            examples = pack(
                encoding.sequences, reader, examples, rows, place, name == "train" and not self.picks
            )
        examples = encoding.target.spell(examples, self.labels, place)
        origins = self.origins if name == "train" else None
        locate = transcript_places(self.sheet.reader, rows, examples)
        return Split(examples, encoding, sightings.missing_cells, origins=origins, locate=locate)

    def in_own_units(self, train: Split, values: Values) -> Split:
        """Augmentation needs images in which 0 is black, so they are scaled after it, batch by batch."""
        features = train.encoding.features
        if train.examples.scaling or features.scaler.is_identity:
            return train
        encoding = replace(train.encoding, features=features.unscaled())
        unscaled = self.holder.encode(encoding, values, self.rows["train"], Sightings())
        examples = replace(train.examples.with_fields(**unscaled.fields), scaling=features.scaling)
        return replace(train, examples=examples, known_fingerprint=train.fingerprint)


def training_request(settings: DataSettings, features: Features | None = None) -> Request:
    others = (
        *settings.id,
        *settings.ignore,
        *settings.categorical,
        *settings.text,
        *filter(None, astuple(settings.sequence) if isinstance(settings.sequence, StepColumns) else ()),
        *filter(None, [settings.group, settings.weight]),
    )
    names = [key for key in settings.label_keys if isinstance(key, str)]
    return Request(
        Reading(**settings.overrides() | settings.train.overrides()),
        names=tuple(names or (key for key in others if isinstance(key, str))),
        shape=features.image if features else settings.shape,
        audio=settings.audio,
        as_table=bool(others or (settings.label_keys and not settings.train.labels)),
        **(features.conventions if features else {}),
    )


def training_labels(sheet: Sheet, roles: Roles, goal: Goal, settings: DataSettings) -> Labels | None:
    if not roles.labels:
        return None
    label_map, known = settings.label_map or {}, fixed_classes(settings) or ()
    return read_labels(sheet, roles.labels, goal, label_map, known, settings.tags, settings.target == "log")


def _holds_splits(reader: Reader) -> DataError:
    keys = ", ".join(f"`data.{name}: {path}`" for name, path in reader.splits.items())
    return DataError(f"{reader.name}: its subfolders are splits of the data, not classes. Set {keys}.")


def no_label(reader: Reader) -> DataError:
    if not reader.is_table:
        return DataError(
            f"{reader.name} has no labels. Give them as `train: {{inputs: FILE, labels: FILE}}`, "
            "or the position of their column as `data.label`."
        )
    columns = (
        suggestion("label", reader.names)
        if reader.named
        else f"Give a position from 1 to {len(reader.names)}."
    )
    return DataError(f"{reader.name}: `data.label` must say which column to predict. {columns}")


def _split_rows(
    sheet: Sheet,
    labels: Labels | None,
    goal: Goal,
    settings: DataSettings,
    classes: Array | None,
    groups: Array | None,
) -> dict[SplitName, Indices]:
    """Only labelled rows are held out. The others are trained on where labels are optional."""
    everything = np.arange(sheet.rows.count)
    if labels is None:
        scored = everything
    else:
        scored = (
            np.flatnonzero(labelled(labels)) if goal == "optional" else labelled_rows(sheet.reader, labels)
        )
    trained = everything if goal == "optional" else scored
    if not settings.fractions:
        return {"train": trained}
    reader = sheet.reader
    examples = first_steps(reader, scored) if isinstance(reader, StepReader) else scored
    parts = hold_out(settings, len(examples), *_taken(examples, classes, groups))
    held = {name: examples[rows] for name, rows in parts.items()}
    if isinstance(reader, StepReader):
        held = {
            name: np.flatnonzero(np.isin(reader.owners(), reader.owners()[rows]))
            for name, rows in held.items()
        }
    return {"train": np.setdiff1d(trained, np.concatenate(list(held.values())), assume_unique=True), **held}


def _taken(rows: Indices, *columns: Array | None) -> list[Array | None]:
    return [None if column is None else column[rows] for column in columns]


def _groups(column: Words) -> Array:
    """A row whose group is missing is a group of its own."""
    return np.where(labelled(column), class_codes(column), -1 - np.arange(len(column.codes)))
