"""A first look at a file, for `nettrain init`: what the label is, and what the other columns are for."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from nettrain.data.applying import blaming_the_data
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.disk.residency import Holder
from nettrain.data.inputs.kinds import recognise
from nettrain.data.inputs.steps import Steps
from nettrain.data.inputs.table import Table
from nettrain.data.keys import ColumnKey
from nettrain.data.readers import open_reader
from nettrain.data.readers.libsvm import LibsvmReader
from nettrain.data.readers.rows import Array, Reader, Words
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.data.settings import DataSettings
from nettrain.data.targets.labels import labelled
from nettrain.data.targets.settings import TokenUnit
from nettrain.data.training_file import no_label, training_labels, training_request
from nettrain.recipes import sounds
from nettrain.recipes.survey.columns import Columns, key_of, look_at_columns
from nettrain.recipes.survey.goal import choose_goals
from nettrain.recipes.survey.steps import by_sequence, may_label_steps
from nettrain.recipes.survey.structure.measuring import Structure, measure, measure_beside_media
from nettrain.spec import Goal

_SKEWED = 1  # the skewness above which a tail counts as long
_ENOUGH_ROWS = 10  # In fewer, any column may be unique by chance.


@dataclass(frozen=True)
class Target:
    """What one head is to predict."""

    goal: Goal
    reason: str  # why the label suggests this goal
    skewed: bool = False  # Its numbers have a long tail, which a log would shorten.
    column: ColumnKey | None = None  # if there are several heads


@dataclass(frozen=True)
class Survey:
    targets: list[Target]
    labelled_rows: int
    is_table: bool  # Its rows are flat, and have labels to predict.
    columns: Columns = field(default_factory=Columns)
    structure: Structure = field(default_factory=Structure)
    is_sequence: bool = False
    stepwise: bool = False  # Each step has a label of its own.
    label_tokens: TokenUnit | None = None  # that suit transcripts

    @property
    def goal(self) -> Goal:
        return "several" if self.targets[1:] else self.targets[0].goal


@blaming_the_data()
def survey(
    settings: DataSettings, goal: Goal | None, keep: Collection[str] = (), table: Reader | None = None
) -> Survey:
    """Chooses the goal from the labels, unless it is given. The columns in `keep` stay inputs.

    `table` is the training file, if it is open already.
    """
    reader = table or open_reader(settings.train, training_request(settings))
    kind, reader, roles = recognise(reader, settings, may_label_steps(reader, settings))
    if not roles.labels and goal != "optional":
        raise no_label(reader)
    inputs = [at for _, at in roles.inputs if at not in roles.texts]
    steps = reader if isinstance(reader, StepReader) else None  # It has a row for each step.
    spare = _spare_columns(reader, roles) if reader.lists_files or not steps else []
    queries = [1] if reader.names == LibsvmReader.names and not reader.is_table else []
    as_text = {*roles.labels, *spare, *queries}
    holder = Holder(settings.train, reader, settings.residency)
    sheet = Sheet(reader, holder.rows({*inputs, *as_text}, {*as_text, *roles.categorical, *roles.dates}))
    stepwise = False
    if steps:
        sequences = by_sequence(sheet, steps)
        stepwise = not set(roles.labels) <= set(sequences.rows.columns)
        sheet, inputs = (
            (sheet, []) if stepwise else (sequences, [at for at in inputs if at in sequences.rows.columns])
        )
    targets, all_labels = [], []
    goals = choose_goals(sheet, roles.labels, settings, goal)
    for positions, (goal, reason) in goals.items():
        labels = training_labels(sheet, replace(roles, labels=positions), goal, settings)
        skewed = (
            isinstance(labels, np.ndarray) and not settings.target and all(map(_log_would_help, labels.T))
        )
        targets.append(Target(goal, reason, skewed, key_of(reader, positions[0]) if len(goals) > 1 else None))
        all_labels.append(labels)
    rows = max(0 if labels is None else int(labelled(labels).sum()) for labels in all_labels)
    found = Survey(
        targets,
        len(steps.lengths) if steps else rows,
        is_table=kind is Table and goal != "optional",
        is_sequence=issubclass(kind, Steps),
        stepwise=stepwise,
    )
    for target, labels in zip(targets, all_labels, strict=True):
        if target.goal == "transcripts" and isinstance(labels, Words):
            found = replace(found, label_tokens=sounds.unit_of(labels))
    if sheet.rows.count < _ENOUGH_ROWS:
        return replace(found, columns=Columns(inputs=[key_of(reader, at) for at in inputs]))
    looks = [
        look_at_columns(sheet, roles, inputs, spare, each, keep, not found.is_sequence) for each in all_labels
    ]
    giveaways = list(dict.fromkeys(key for columns in looks for key in columns.giveaways))
    # Beside files, a table often has the label twice: as a name and as a number.
    recodings = [key for columns in looks for key in columns.recodings if settings.inputs and key not in keep]
    found = replace(found, columns=replace(looks[0], giveaways=giveaways, recodings=recodings))
    if settings.group is None and any(len(set(sheet.words(at).values) - {""}) > 1 for at in queries):
        # The format says so, and nothing need be measured.
        return replace(found, structure=Structure("qid", "answer one query"))
    samples = [columns.sample for columns in looks if columns.sample and goal != "optional" and not stepwise]
    structures = [
        measure(each, looks[0].texts, settings, keep)
        if found.is_table
        else measure_beside_media(each, settings)
        for each in samples
    ]
    return replace(found, structure=reduce(Structure.joined, structures) if structures else Structure())


def _spare_columns(reader: Reader, roles: Roles) -> list[int]:
    """They are not learnt from, but one of them may name each row's subject."""
    if reader.lists_files:
        taken = {*roles.labels, *reader.ids, *reader.lists, roles.weight}
        return [at for at, name in enumerate(reader.names) if name and at not in taken]
    return list(roles.ids.values()) if reader.is_table else []


def _log_would_help(target: Array) -> bool:
    """Whether it has a long tail above, and ln(1 + y) has under half its skewness."""
    values = target[~np.isnan(target)]
    if len(values) < 2 * _ENOUGH_ROWS or values.min() < 0:
        return False
    return _skewness(values) > max(_SKEWED, 2 * abs(_skewness(np.log1p(values))))


def _skewness(values: Array) -> float:
    deviation = values.std()
    return float(np.mean(((values - values.mean()) / deviation) ** 3)) if deviation else 0.0
