"""A first look at a file, for `nettrain init`: what the label is, and which columns not to learn from."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from unicodedata import category

import numpy as np

from nettrain.data.applying import blaming_the_data
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.disk.residency import Holder
from nettrain.data.encoding.fitting import ONE_HOT_LIMIT
from nettrain.data.encoding.labels import labelled
from nettrain.data.keys import ColumnKey
from nettrain.data.readers import open_reader
from nettrain.data.readers.rows import Array, SparseColumn, Words
from nettrain.data.sequences.opening import for_training
from nettrain.data.sequences.steps import StepReader
from nettrain.data.settings import DataSettings, TokenUnit
from nettrain.data.training_file import no_label, training_labels, training_request
from nettrain.examples import Goal
from nettrain.tasks.init import sounds
from nettrain.tasks.init.giveaways import Giveaways
from nettrain.tasks.init.goal import choose_goal
from nettrain.tasks.init.sequence_survey import by_sequence, may_label_steps

_WORDS_IN_TEXT = 2.5  # on average. A first and a last name are not free text.
_SKEWED = 1  # the skewness above which a tail counts as long
_ENOUGH_ROWS = 10  # In fewer, any column may be unique by chance.
_ID_NAME = re.compile(r"(?i:(^|[\W_])id$)|[a-z](Id|ID)$")


@dataclass(frozen=True)
class Survey:
    goal: Goal
    reason: str  # why the label suggests this goal
    labelled_rows: int
    is_table: bool  # Its rows are flat, and have labels to predict.
    skewed: bool  # The targets have a long tail, which a log would shorten.
    ids: list[ColumnKey]  # unique to each row
    rare: list[ColumnKey]  # text whose values mostly occur once
    giveaways: list[ColumnKey]  # each alone tells the label
    texts: list[ColumnKey]  # free text
    is_sequence: bool = False
    stepwise: bool = False  # Each step has a label of its own.
    label_tokens: TokenUnit | None = None  # that suit transcripts


@blaming_the_data()
def survey(settings: DataSettings, goal: Goal | None) -> Survey:
    """Chooses the goal from the labels, unless it is given."""
    if settings.is_running_text:
        reason = "each token of running text is a class to predict"
        return Survey(goal or "classes", reason, 0, False, False, [], [], [], [], True, True)
    reader = open_reader(settings.train, training_request(settings))
    reader, roles = for_training(reader, settings, may_label_steps(reader))
    if not roles.labels and goal != "optional":
        raise no_label(reader)
    inputs = [at for _, at in roles.inputs if at not in roles.texts]
    sheet = Sheet(
        reader,
        Holder(settings.train, reader, settings.residency).rows(
            {*inputs, *roles.labels}, {*roles.labels, *roles.categorical, *roles.dates}
        ),
    )
    stepwise = False
    if isinstance(reader, StepReader):
        sequences = by_sequence(sheet, reader)
        stepwise = not set(roles.labels) <= set(sequences.rows.columns)
        sheet, inputs = (
            (sheet, []) if stepwise else (sequences, [at for at in inputs if at in sequences.rows.columns])
        )
    goal, reason = (goal, "you asked for it") if goal else choose_goal(sheet, roles.labels, settings)
    labels = training_labels(sheet, roles, goal, settings)
    rows = 0 if labels is None else int(labelled(labels).sum())
    skewed = isinstance(labels, np.ndarray) and not settings.target and all(map(_log_would_help, labels.T))
    is_table = goal != "optional" and not settings.shape and len(reader.shape or ()) != 3
    found = Survey(goal, reason, rows, is_table, skewed, [], [], [], [])
    if isinstance(reader, StepReader):
        found = replace(
            found, labelled_rows=len(reader.lengths), is_table=False, is_sequence=True, stepwise=stepwise
        )
    if goal == "transcripts" and isinstance(labels, Words):
        found = replace(found, label_tokens=sounds.unit_of(labels))
    titles, giveaways = Counter(reader.names), None if labels is None else Giveaways(labels)
    for at in inputs if sheet.rows.count >= _ENOUGH_ROWS else ():
        kind = column_kind(sheet, roles, at)
        key = reader.names[at] if reader.names[at] and titles[reader.names[at]] == 1 else at + 1
        if kind not in ("number", "category"):
            continue
        values = _category_codes(sheet, at) if kind == "category" else sheet.numbers(at)
        if isinstance(values, SparseColumn):
            continue
        present = values[~np.isnan(values)]
        counts = np.unique(present, return_counts=True)[1]
        varied = 2 * (counts == 1).sum() > len(present) or len(counts) > max(ONE_HOT_LIMIT, len(present) / 5)
        varied &= not found.is_sequence  # N-grams are for tables.
        if kind == "category" and varied and at not in roles.categorical and _is_wordy(sheet.words(at)):
            found.texts.append(key)
            found.ids.extend([key] * (len(counts) == len(values)))
        elif len(counts) == len(values) and (kind == "category" or _is_counting(reader.title(at), values)):
            found.ids.append(key)
        elif kind == "category" and 2 * (counts == 1).sum() > len(present) > 0:
            found.rare.append(key)
        elif giveaways and len(counts) > 1 and giveaways.include(values, kind == "number"):
            found.giveaways.append(key)
    return found


def _log_would_help(target: Array) -> bool:
    """Whether it has a long tail above, and ln(1 + y) has under half its skewness."""
    values = target[~np.isnan(target)]
    if len(values) < 2 * _ENOUGH_ROWS or values.min() < 0:
        return False
    return _skewness(values) > max(_SKEWED, 2 * abs(_skewness(np.log1p(values))))


def _skewness(values: Array) -> float:
    deviation = values.std()
    return float(np.mean(((values - values.mean()) / deviation) ** 3)) if deviation else 0.0


def _category_codes(sheet: Sheet, at: int) -> Array:
    words = sheet.categories(at)
    return np.where(labelled(words), words.codes, np.nan)


def _is_wordy(column: Words) -> bool:
    """Scripts without letter case include those without spaces, so two of their letters count as a word."""
    sample = [value[:200] for value in column.values[:: 1 + len(column.values) // 500] if value]
    spaced = sum(any(map(str.isalpha, word)) for value in sample for word in value.split())
    caseless = sum(category(char) == "Lo" for value in sample for char in value)
    return max(spaced, caseless / 2) >= _WORDS_IN_TEXT * len(sample) > 0


def _is_counting(name: str, values: Array) -> bool:
    """Prices may differ on every row too, but they neither fill their range nor are called an id."""
    dense = float(values.max()) - float(values.min()) < 1.5 * len(values)
    return not (values % 1).any() and (dense or bool(_ID_NAME.search(name)))
