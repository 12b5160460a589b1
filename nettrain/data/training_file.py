"""The training file, opened: its columns' roles, its labels and weights, and which rows are held out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from nettrain.data.applying import labelled_rows
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.dataset import Split
from nettrain.data.disk.residency import Holder
from nettrain.data.encoding.features import Features, Values
from nettrain.data.encoding.gathering import Picks, pick
from nettrain.data.encoding.labels import Labels, class_codes, labelled, read_labels
from nettrain.data.encoding.record import Encoding
from nettrain.data.encoding.sightings import Sightings
from nettrain.data.encoding.target import fixed_classes
from nettrain.data.encoding.weights import read_weights, relative
from nettrain.data.readers import open_reader
from nettrain.data.readers.files.listed import refuse_files_as_labels
from nettrain.data.readers.rows import Array, Indices, Reader, Request, Words
from nettrain.data.sequences.opening import check_kind, for_training
from nettrain.data.sequences.packing import first_steps, pack, transcript_places
from nettrain.data.sequences.settings import StepColumns
from nettrain.data.sequences.steps import StepReader
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.sounds.mel import Audio
from nettrain.data.source import Reading
from nettrain.data.splits.reading import read_splitter
from nettrain.data.splits.record import SplitRecord
from nettrain.data.splits.splitter import Splitter
from nettrain.errors import DataError, suggestion
from nettrain.spec import INPUT, Goal


def _audio_of(settings: DataSettings, encoding: Encoding | None) -> Audio | None:
    """A model keeps its own, which the settings may not contradict."""
    ours, theirs = settings.audio, encoding.audio if encoding else None
    if ours and theirs and replace(ours, rate=ours.rate or theirs.rate) != theirs:
        raise DataError(
            f"`data.audio` differs from that of the model that this run starts from, {theirs}. Remove it."
        )
    return theirs or ours


@dataclass(frozen=True)
class TrainingFile:
    holder: Holder
    sheet: Sheet
    roles: Roles
    picks: Picks | None  # where features were given
    labels: Labels | None
    rows: dict[SplitName, Indices]
    weights: Array | None
    splitters: dict[SplitName, Splitter]  # of each split's examples
    record: SplitRecord

    @classmethod
    def open(
        cls,
        settings: DataSettings,
        goal: Goal,
        encoding: Encoding | None,
        stepwise: bool,
        refit: bool = False,
    ) -> "TrainingFile":
        """With `refit`, the validation rows are training rows too."""
        features = encoding.features if encoding else None
        request = replace(training_request(settings, features), audio=_audio_of(settings, encoding))
        reader = open_reader(settings.train, request)
        if reader.splits and goal != "optional":
            raise _holds_splits(reader)
        reader, roles = for_training(reader, settings, stepwise, encoding)
        if encoding:
            check_kind(reader, encoding.sequences)
        if not roles.labels and goal != "optional":
            raise no_label(reader)
        picks = pick(reader, roles, features) if features else None
        text = {*roles.categorical, *roles.dates, *roles.texts, *(picks.text if picks else ())}
        text |= set(roles.labels if goal != "numbers" or settings.label_map else ())
        inputs = picks.columns if picks else {*roles.texts, *(at for _, at in roles.inputs)}
        group = {at for at in (roles.group, roles.time) if at is not None}
        weight = set() if roles.weight is None else {roles.weight}
        holder = Holder(settings.train, reader, settings.residency)
        sheet = Sheet(reader, holder.rows({*inputs, *roles.labels, *group, *weight}, text | group))
        labels = training_labels(sheet, roles, goal, settings)
        if goal == "optional" and labels is not None and not labelled(labels).any():
            labels = None
        classes = class_codes(labels) if isinstance(labels, Words) and goal != "transcripts" else None
        scored, trained = _labelled_rows(sheet, labels, goal)
        named = {at: name for name, at in (*roles.ids.items(), *roles.inputs) if at in inputs}
        splitter, record = read_splitter(
            sheet,
            roles,
            [(name, at) for at, name in named.items()],
            settings,
            classes,
            first_steps(reader, scored) if isinstance(reader, StepReader) else scored,
            encoding.split if encoding else SplitRecord.new(),
        )
        held = {name: part for name, part in splitter.hold_out().items() if not (refit and name == "valid")}
        splitters = {name: splitter.take(part) for name, part in held.items()}
        rows = {name: _rows_of(reader, each.places) for name, each in splitters.items()}
        rows = {"train": _without(trained, rows.values()), **rows}
        splitters["train"] = splitter.take(_without(np.arange(len(splitter.places)), held.values()))
        weights = read_weights(sheet, roles.weight, settings.train.weights, list(rows.values()))
        return cls(holder, sheet, roles, picks, labels, rows, weights, splitters, record)

    @property
    def counted_rows(self) -> Indices:
        """The training rows that statistics are taken from. One of weight 0 must change nothing."""
        rows = self.rows["train"]
        return rows if self.weights is None or not self.weights[rows].any() else rows[self.weights[rows] > 0]

    def split(self, name: SplitName, encoding: Encoding, values: Values) -> Split:
        place = self.sheet.reader.name + (f" ({name} rows)" if name != "train" else "")
        rows, sightings = self.rows[name], Sightings()
        examples = self.holder.encode(encoding, values, rows, sightings)
        sightings.blank_columns.clear()  # In a part of the training file, that is mere chance.
        sightings.report(place)
        if self.labels is not None:
            examples = encoding.target.attach(examples, self.labels, rows, place)
        if name != "test" and self.weights is not None:
            examples = examples.with_fields(weights=relative(self.weights[rows], place))
        if encoding.sequences and isinstance(reader := self.sheet.reader, StepReader):
            examples = pack(
                encoding.sequences, reader, examples, rows, place, name == "train" and not self.picks
            )
        examples = encoding.target.spell(examples, self.labels, place)
        locate = transcript_places(self.sheet.reader, rows, examples)
        return Split(
            examples,
            encoding,
            sightings.missing_cells,
            origins=self.splitters[name],
            locate=locate,
            is_held_out=name != "train",
        )

    def in_own_units(self, train: Split, values: Values) -> Split:
        """Augmentation needs images in which 0 is black, so they are scaled after it, batch by batch."""
        features = train.encoding.features
        if train.examples.scalings or features.scaler.is_identity:
            return train
        encoding = replace(train.encoding, features=features.unscaled())
        unscaled = self.holder.encode(encoding, values, self.rows["train"], Sightings())
        examples = replace(train.examples.with_fields(**unscaled.fields), scalings={INPUT: features.scaling})
        return replace(train, examples=examples, known_fingerprint=train.fingerprint)


def training_request(settings: DataSettings, features: Features | None = None) -> Request:
    others = (
        *settings.id,
        *settings.ignore,
        *settings.categorical,
        *settings.text,
        *(settings.sequence.columns if isinstance(settings.sequence, StepColumns) else ()),
        *filter(None, [settings.group, settings.time, settings.weight]),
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
    refuse_files_as_labels(sheet, roles.labels)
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


def _labelled_rows(sheet: Sheet, labels: Labels | None, goal: Goal) -> tuple[Indices, Indices]:
    """The rows that may be held out, and those that may be trained on: all, where labels are optional."""
    everything = np.arange(sheet.rows.count)
    if labels is None:
        return everything, everything
    if goal == "optional":
        return np.flatnonzero(labelled(labels)), everything
    return (rows := labelled_rows(sheet.reader, labels)), rows


def _rows_of(reader: Reader, firsts: Indices) -> Indices:
    """All the rows of the examples that start at these."""
    if not isinstance(reader, StepReader):
        return firsts
    return np.flatnonzero(np.isin(reader.owners(), reader.owners()[firsts]))


def _without(rows: Indices, parts: Iterable[Indices]) -> Indices:
    return np.setdiff1d(rows, np.concatenate([rows[:0], *parts]), assume_unique=True)
