"""Reads from the training file what its split goes by: classes, groups, times and copies."""

from dataclasses import replace

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.content import Content
from nettrain.data.inputs.cells import Cells
from nettrain.data.readers.rows import Array, Indices, SparseColumn, Words
from nettrain.data.settings import DataSettings
from nettrain.data.splits import copies
from nettrain.data.splits.hashing import factor_of, hash_columns, hash_matrix, hash_sequences, mix
from nettrain.data.splits.record import UNSEEN, SplitRecord
from nettrain.data.splits.splitter import Splitter
from nettrain.data.targets.labels import class_codes, labelled
from nettrain.errors import DataError
from nettrain.notes import note


def read_splitter(
    content: Content,
    roles: Roles,
    settings: DataSettings,
    strata: Array | None,
    places: Indices,
    record: SplitRecord,
) -> tuple[Splitter, SplitRecord]:
    """Returns the splitter of the examples `places`. Also returns the record that repeats their split."""
    sheet, (hashes, chance) = content.cells.sheet, hash_examples(content)
    groups = None if roles.group is None else group_numbers(sheet.categories(roles.group))
    times = None if roles.time is None else _times(sheet, roles, roles.time)
    firsts, by_chance = content.layout.firsts(places), copies.share_by_chance(len(places), chance)
    strata, groups, times = (None if each is None else each[firsts] for each in (strata, groups, times))
    splitter = Splitter(settings, places, hashes[places], strata, groups, times, None, by_chance)
    own_groups = places if splitter.groups is None else splitter.groups
    if record.copies is None:
        is_random = settings.split == "random" and times is None
        record = replace(record, copies=is_random and copies.are_many(splitter.hashes, own_groups, by_chance))
    if record.copies:
        splitter = replace(splitter, groups=copies.joined_groups(splitter.hashes, own_groups))

    if record.earlier_digest and not record.earlier:
        raise DataError(
            f"Which rows of {sheet.reader.name} were held out depends on the model that this one started "
            "from, and only the run folder records that."
        )
    earlier = record.earlier.parts_of(splitter.hashes) if record.earlier else None
    if earlier is None or by_chance > 0.5 or (earlier == UNSEEN).all():  # By chance, a new row looks seen.
        return splitter, SplitRecord(record.copies, padded=record.padded)
    return replace(splitter, earlier=earlier), record


def hash_examples(content: Content) -> tuple[Array, float]:
    """The hash of each one's inputs, and the chance that two are the same."""
    hashes, chance = _hashes(content.cells)
    for name, column in content.named.items():
        if column.cells:
            own, own_chance = _hashes(column.cells)
            hashes[column.filled] += mix(own) * factor_of(name)
            chance *= own_chance * column.filled.mean() ** 2 + (1 - column.filled.mean()) ** 2
    return hashes, chance


def _hashes(cells: Cells) -> tuple[Array, float]:
    sheet, lengths = cells.sheet, cells.layout.lengths
    matrix, count = sheet.rows.matrix, sheet.rows.count
    inputs = [(sheet.reader.title(at), at) for at in sorted(cells.picks.columns)]
    hashes = hash_columns(sheet, inputs)
    sampled = np.unique(np.arange(copies.SAMPLED_ROWS) * count // copies.SAMPLED_ROWS)
    samples = [_sample(sheet, at, sampled) for _, at in inputs[: copies.SAMPLED_COLUMNS]]
    if matrix is not None:
        hashes += hash_matrix(matrix)
        sample = matrix[sampled[:: 1 + len(sampled) * matrix.shape[1] // (1 << 24)]]
        varied = sample[:, (sample != sample[0]).any(axis=0)]
        samples += list(varied.T[:: 1 + varied.shape[1] // copies.SAMPLED_COLUMNS])
    has_prose = any(_is_prose(sheet.rows.columns[at]) for _, at in inputs)
    chance = 0 if has_prose else copies.chance_of_agreeing(samples)
    if lengths is None:
        return hashes, chance
    return hash_sequences(hashes, lengths), chance ** np.median(lengths)


def _sample(sheet: Sheet, at: int, rows: Indices) -> Array:
    column = sheet.rows.columns[at]
    if isinstance(column, Words):
        return np.asarray(column.codes[rows])
    return np.asarray((column.dense() if isinstance(column, SparseColumn) else column)[rows])


def _is_prose(column: object) -> bool:
    """Two people do not write the same sentence by chance, however few sentences a file has."""
    if not isinstance(column, Words) or len(column.values) < 20:
        return False
    return bool(np.median([value.count(" ") for value in column.values[:100]]) >= 3)


def group_numbers(column: Words) -> Array:
    """A row whose group is missing is a group of its own."""
    return np.where(labelled(column), class_codes(column), -1 - np.arange(len(column.codes)))


def _times(sheet: Sheet, roles: Roles, at: int) -> Array:
    kind = column_kind(sheet, replace(roles, categorical=frozenset()), at)
    if isinstance(kind, DateStyle):
        times = sheet.days(at, kind)
    elif kind == "duration":
        times = np.asarray(sheet.seconds(at))
    else:
        times = sheet.parse_numbers(at, sheet.words(at), "a column of dates, times or numbers as `data.time`")
    if (missing := np.isnan(times)).any():
        note(
            f"{sheet.reader.name}: {missing.sum():,} row(s) have no {sheet.reader.title(at)!r}, and count as "
            "the earliest."
        )
    return times
