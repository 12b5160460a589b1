"""Looks at a table's columns one by one: which are ids or free text, and which give the label away."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from unicodedata import category

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.features.fitting import ONE_HOT_LIMIT
from nettrain.data.keys import ColumnKey
from nettrain.data.readers.rows import Array, Reader, SparseColumn, Words, row_blocks
from nettrain.data.targets.labels import Labels, labelled
from nettrain.recipes.survey.giveaways import Giveaways
from nettrain.recipes.survey.structure.sample import Column, Sample
from nettrain.recipes.survey.structure.time import looks_like_time

MOST_NUMBERS = 128  # columns that get a close look
_SCREENED_ROWS = 2000
_WORDS_IN_TEXT = 2.5  # on average. A first and a last name are not free text.
_ID_NAME = re.compile(r"(?i:(^|[\W_])id$)|[a-z](Id|ID)$")


@dataclass
class Columns:
    ids: list[ColumnKey] = field(default_factory=list)  # unique to each row
    rare: list[ColumnKey] = field(default_factory=list)  # text whose values mostly occur once
    giveaways: list[ColumnKey] = field(default_factory=list)  # each alone tells the label
    recodings: list[ColumnKey] = field(default_factory=list)  # giveaways with one value for each class
    inputs: list[ColumnKey] = field(
        default_factory=list
    )  # all that vary and may be learnt from, but for free text
    texts: dict[ColumnKey, Words] = field(default_factory=dict)  # free text
    sample: Sample | None = None  # for what only several columns together can show


def look_at_columns(
    sheet: Sheet,
    roles: Roles,
    inputs: list[int],
    spare: list[int],
    labels: Labels | None,
    keep: Collection[str],
    ngrams: bool,
) -> Columns:
    """`spare` columns are only sampled, and those in `keep` stay inputs. Free text needs `ngrams`."""
    reader = sheet.reader
    sample = Sample.of(labels) if labels is not None and labelled(labels).any() else None
    found, giveaways = Columns(sample=sample), None if labels is None else Giveaways(labels)

    def column_of(at: int, values: Array, kind: str) -> Column:
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        sampled = np.asarray(values[sample.rows if sample else slice(0)], float)
        return Column(key_of(reader, at), kind, sampled, counts)

    sampled = []
    for at in _worth_a_look(sheet, inputs, sample):
        kind, values = _values_of(sheet, roles, at)
        if values is None:
            continue
        column = column_of(at, values, kind)
        key, counts, is_category = column.key, column.counts, kind == "category"
        unique, mostly_once = len(counts) == len(values), 2 * (counts == 1).sum() > counts.sum()
        varied = mostly_once or len(counts) > max(ONE_HOT_LIMIT, counts.sum() / 5)
        is_input = False
        if is_category and varied and ngrams and at not in roles.categorical and _is_wordy(sheet.words(at)):
            found.texts[key] = sheet.words(at)
            if unique:
                found.ids.append(key)
        elif is_category and mostly_once and key not in keep:
            (found.ids if unique else found.rare).append(key)
        elif kind == "number" and unique and key not in keep and _is_counting(reader.title(at), values):
            found.ids.append(key)
        else:
            is_input = True
            if len(counts) > 1 or len(values) > counts.sum() > 0:
                found.inputs.append(key)
            if (
                kind != "date"
                and giveaways
                and len(counts) > 1
                and giveaways.include(values, not is_category)
            ):
                found.giveaways.append(key)
                if sample and len(counts) == sample.classes:
                    found.recodings.append(key)
        if len(counts) > 1 and (is_input or key in found.texts or not unique or looks_like_time(column)):
            sampled.append(replace(column, is_input=is_input))
    for at in (at for at in spare if at in sheet.rows.columns):
        column = column_of(at, _category_codes(sheet, at), "category")
        if (column.counts > 1).any():
            sampled.append(replace(column, is_input=False))
    found.sample = sample and replace(sample, columns=sampled)
    return found


def key_of(reader: Reader, at: int) -> ColumnKey:
    """The column's name or, if that is not its own, its position."""
    return reader.names[at] if reader.names[at] and reader.names.count(reader.names[at]) == 1 else at + 1


def _worth_a_look(sheet: Sheet, inputs: list[int], sample: Sample | None) -> list[int]:
    """Keeps, of very many number columns, possible ids and those along which the label changes least."""
    cells = sheet.rows.columns
    numbers = {at: column for at in inputs if isinstance(column := cells[at], np.ndarray)}
    if len(numbers) <= MOST_NUMBERS or sample is None:
        return inputs
    rows, targets = sample.rows[:_SCREENED_ROWS], sample.targets[:_SCREENED_ROWS].astype(np.float32)
    columns, scores = list(numbers.values()), []
    for block in row_blocks(len(columns), targets.size):
        values = np.array([column[rows] for column in columns[block]], float)
        in_order = targets[values.argsort(axis=1)]
        could_be_id = (values == values.round()).all(axis=1) & np.diff(np.sort(values)).all(axis=1)
        scores.append(np.where(could_be_id, np.inf, (in_order[:, 1:] * in_order[:, :-1]).sum(axis=(1, 2))))
    dull = np.array(list(numbers))[np.argsort(-np.concatenate(scores), kind="stable")[MOST_NUMBERS:]]
    return sorted(set(inputs) - set(dull.tolist()))


def _values_of(sheet: Sheet, roles: Roles, at: int) -> tuple[str, Array | None]:
    """Gives no values for an empty or a sparse column."""
    kind = column_kind(sheet, roles, at)
    if isinstance(kind, DateStyle):
        return "date", sheet.days(at, kind)
    if kind == "category":
        return kind, _category_codes(sheet, at)
    if kind == "empty":
        return kind, None
    if kind == "amount":
        values = sheet.amounts(at, sheet.unit(at))
    else:
        values = sheet.seconds(at) if kind == "duration" else sheet.numbers(at)
    return kind, None if isinstance(values, SparseColumn) else values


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
