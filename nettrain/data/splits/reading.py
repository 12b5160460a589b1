"""Reads from the training file what its split goes by: classes, groups, times and copies."""

from dataclasses import replace

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.inference import column_kind
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.roles import Roles
from nettrain.data.encoding.labels import class_codes, labelled
from nettrain.data.readers.rows import Array, Indices, SparseColumn, Words
from nettrain.data.sequences.lines import TextRows
from nettrain.data.sequences.steps import StepReader
from nettrain.data.settings import DataSettings
from nettrain.data.splits import copies
from nettrain.data.splits.hashing import hash_cells, hash_columns, hash_matrix, hash_sequences
from nettrain.data.splits.record import UNSEEN, SplitRecord
from nettrain.data.splits.splitter import Splitter
from nettrain.errors import DataError
from nettrain.notes import note


def read_splitter(
    sheet: Sheet,
    roles: Roles,
    inputs: list[tuple[str, int]],
    settings: DataSettings,
    classes: Array | None,
    places: Indices,
    record: SplitRecord,
) -> tuple[Splitter, SplitRecord]:
    """For the examples that start at the rows `places`. Also returns the record that repeats their split."""
    hashes, chance = _hashes(sheet, inputs)
    groups = None if roles.group is None else _groups(sheet.categories(roles.group))
    times = None if roles.time is None else _times(sheet, roles, roles.time)
    by_chance = copies.share_by_chance(len(places), chance)
    splitter = Splitter(settings, np.arange(len(hashes)), hashes, classes, groups, times, None, by_chance)
    splitter = splitter.take(places)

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
        return splitter, SplitRecord(record.copies)
    return replace(splitter, earlier=earlier), record


def _hashes(sheet: Sheet, inputs: list[tuple[str, int]]) -> tuple[Array, float]:
    """For each row, the hash of its example. Also returns the chance that two examples are the same."""
    reader, matrix, count = sheet.reader, sheet.rows.matrix, sheet.rows.count
    hashes = hash_columns(sheet, inputs)
    sampled = np.unique(np.arange(copies.SAMPLED_ROWS) * count // copies.SAMPLED_ROWS)
    samples = [_sample(sheet, at, sampled) for _, at in inputs[: copies.SAMPLED_COLUMNS]]
    if matrix is not None:
        hashes += hash_matrix(matrix)
        cells = matrix[sampled[:: 1 + len(sampled) * matrix.shape[1] // (1 << 24)]]
        varied = cells[:, (cells != cells[0]).any(axis=0)]
        samples += list(varied.T[:: 1 + varied.shape[1] // copies.SAMPLED_COLUMNS])
    texts = [at for _, at in inputs if _is_prose(sheet.rows.columns[at])]
    chance = 0 if texts or isinstance(reader, TextRows) else copies.chance_of_agreeing(samples)
    if isinstance(reader, TextRows):
        return hashes + hash_cells(sheet, reader.texts), chance
    if isinstance(reader, StepReader):
        return hash_sequences(hashes, reader.lengths)[reader.owners()], chance ** np.median(reader.lengths)
    return hashes, chance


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


def _groups(column: Words) -> Array:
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
