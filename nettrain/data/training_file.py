"""The training file, opened: its columns' roles, its content, and which examples are held out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.roles import Roles
from nettrain.data.content import Content, table_of
from nettrain.data.disk.residency import Holder
from nettrain.data.encoding import Encoding
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.kinds import named_kind, recognise
from nettrain.data.inputs.main import MainInput
from nettrain.data.inputs.named import ColumnCells
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.readers import open_reader
from nettrain.data.readers.files.listed import refuse_files_as_labels
from nettrain.data.readers.rows import Indices, Reader, Request
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.source import Reading
from nettrain.data.splits.reading import hash_examples, read_splitter
from nettrain.data.splits.record import SplitRecord
from nettrain.data.splits.splitter import Splitter
from nettrain.data.targets.kinds import TARGETS, Target
from nettrain.data.targets.weights import read_weights
from nettrain.errors import DataError, suggestion
from nettrain.spec import Goal


@dataclass(frozen=True)
class TrainingFile:
    kind: type[MainInput]
    roles: Roles
    content: Content
    target: Target  # not yet fitted
    rows: dict[SplitName, Indices]  # the examples of each split
    splitters: dict[SplitName, Splitter]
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
        """Reads and splits the training file. With `refit`, the validation rows are training rows too."""
        earlier = encoding.input if encoding else None
        opened = open_reader(settings.train, training_request(settings, encoding))
        is_learnt = TARGETS[goal].is_learnt
        if opened.splits and is_learnt:
            raise _holds_splits(opened)
        kind, reader, roles = recognise(opened, settings, stepwise, earlier)
        if not roles.labels and is_learnt:
            raise no_label(reader)
        target = TARGETS[goal].unfitted(settings.target_for(goal), reader, roles.labels)
        picks = earlier.pick(reader, roles) if earlier else None
        inputs = picks.columns if picks else {*roles.texts, *(at for _, at in roles.inputs)}
        keys = {at for at in (roles.group, roles.time) if at is not None}
        text = {*roles.categorical, *roles.dates, *roles.texts, *(picks.text if picks else ()), *keys}
        text |= set(roles.labels) if settings.label_map else target.text_columns(roles.labels)
        weight = set() if roles.weight is None else {roles.weight}
        holder = Holder(settings.train, reader, settings.residency)
        sheet = Sheet(reader, holder.rows({*inputs, *roles.labels, *keys, *weight}, text))

        labels = training_labels(sheet, roles, goal, settings)
        if not is_learnt and labels is not None and not target.labelled(labels).any():
            labels = None
        if earlier and picks:
            cells = earlier.read(sheet, picks, sightings := Sightings(reader.name))
            sightings.report()
        else:
            cells = kind.survey(sheet, roles, settings.main_input(stepwise))
        named = _named_cells(table_of(opened), roles, settings, encoding)
        content = Content(replace(cells, holder=holder), named, labels)

        used = labelled = np.arange(content.layout.count)
        if labels is not None:
            labelled = content.labelled(target, dropped=target.needs_labels)
            used = labelled if target.needs_labels else used
        strata = None if labels is None else target.strata(labels)
        record = encoding.split if encoding else SplitRecord.new()
        splitter, record = read_splitter(content, roles, settings, strata, used, record)
        # Optional labels are there to score the features, so only rows that have one are held out.
        scored = np.arange(len(used)) if is_learnt else labelled
        held = {name: scored[part] for name, part in splitter.take(scored).hold_out().items()}
        if refit:
            held.pop("valid", None)
        parts: dict[SplitName, Indices] = {"train": _without(np.arange(len(used)), held.values()), **held}
        splitters = {name: splitter.take(part) for name, part in parts.items()}
        rows = {name: each.places for name, each in splitters.items()}
        weights = read_weights(sheet, roles.weight, settings.train.weights, used)
        return cls(kind, roles, replace(content, weights=weights), target, rows, splitters, record)

    @property
    def reader(self) -> Reader:
        return self.content.cells.reader

    @property
    def counted_rows(self) -> Indices:
        """The training examples that statistics are taken from. One of weight 0 must change nothing."""
        rows, weights = self.rows["train"], self.content.weights
        return rows if weights is None or not weights[rows].any() else rows[weights[rows] > 0]

    def also_training_on(self, other: Content, rows: Indices) -> "TrainingFile":
        """Adds these examples of another file as further training rows."""
        own, added = self.splitters["train"], self.content.layout.count + rows
        hashes = np.r_[own.hashes, hash_examples(other)[0][rows]]
        splitter = Splitter(own.settings, np.r_[own.places, added], hashes, by_chance=own.by_chance)
        return replace(
            self,
            content=self.content.followed_by(other),
            rows=self.rows | {"train": np.r_[self.rows["train"], added]},
            splitters=self.splitters | {"train": splitter},
        )


def training_request(settings: DataSettings, earlier: Encoding | None = None) -> Request:
    others = (
        *settings.id,
        *settings.ignore,
        *settings.categorical,
        *settings.text,
        *(key for each in settings.inputs.values() for key in each.columns),
        *(settings.sequence.columns if isinstance(settings.sequence, StepColumns) else ()),
        *filter(None, [settings.group, settings.time, settings.weight]),
    )
    names = [key for key in settings.label_keys if isinstance(key, str)]
    own: dict[str, Any] = {"shape": settings.shape, "audio": settings.audio}
    return Request(
        Reading(**settings.overrides() | settings.train.overrides()),
        names=tuple(names or (key for key in others if isinstance(key, str))),
        as_table=bool(others or (settings.label_keys and not settings.train.labels)),
        **(earlier.request if earlier else own),
    )


def training_labels(sheet: Sheet, roles: Roles, goal: Goal, settings: DataSettings) -> Any:
    if not roles.labels:
        return None
    refuse_files_as_labels(sheet, roles.labels)
    target = TARGETS[goal].unfitted(settings.target_for(goal), sheet.reader, roles.labels)
    return target.read(sheet, roles.labels, settings.label_map or {})


def _named_cells(
    table: Reader, roles: Roles, settings: DataSettings, encoding: Encoding | None
) -> dict[str, ColumnCells]:
    kinds, data = {name: named_kind(name, each) for name, each in settings.inputs.items()}, settings.train
    if encoding is None:
        return {
            name: ColumnCells.survey(kinds[name], each, data, table, roles.named[name], settings.residency)
            for name, each in settings.inputs.items()
        }
    if kinds != (theirs := {name: type(each.input) for name, each in encoding.named.items()}):
        listed = some_of(f"{name} ({kind.kind})" for name, kind in theirs.items()) or "none"
        raise DataError(
            f"`data.inputs` differs from the inputs of the model that this run starts from, which has "
            f"{listed}. Give the same names and kinds, or train a new model."
        )
    return {
        name: each.reading_as(settings.inputs[name]).read(data, table, roles.named[name], settings.residency)
        for name, each in encoding.named.items()
    }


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


def _without(rows: Indices, parts: Iterable[Indices]) -> Indices:
    return np.setdiff1d(rows, np.concatenate([rows[:0], *parts]), assume_unique=True)
