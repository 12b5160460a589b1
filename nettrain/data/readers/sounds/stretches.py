"""Rows that are stretches of a longer recording, with their times in columns of the table."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np

from nettrain.data.columns.durations import parse_duration
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.names import Names, column_of, titled
from nettrain.data.columns.numbers import parse_number
from nettrain.data.keys import ColumnKey
from nettrain.data.readers import whole_rows
from nettrain.data.readers.files.listed import FileTable
from nettrain.data.readers.rows import Array, Reader
from nettrain.data.readers.sounds.decoding import SLACK_SECONDS, SoundFiles
from nettrain.data.source import Files
from nettrain.errors import DataError
from nettrain.notes import note

# NeMo's `offset` is a start. Beside an `onset`, as in DCASE's tables, it is an end.
_WORDS = {
    "start": {"start", "begin", "onset", "offset", "from"},
    "end": {"end", "stop", "offset", "to"},
    "duration": {"duration", "dur", "length"},
}
_SAMPLE_RECORDINGS = 20


def stretches_of(table: FileTable, sounds: SoundFiles, fitted: bool) -> Array | None:
    """Each row's start and end in seconds, or None if the rows are whole files.

    Rows that name one file and differ in their times can only be its stretches, so they need no keys.
    """
    reader, keys = table.reader, table.keys
    names = Names(titled(reader), reader.name)
    if fitted and isinstance(keys.start, str) and not names.every(keys.start):
        note(f"{reader.name} has no column {keys.start!r}, which gave the training rows' starts.")
        keys = replace(keys, start=None, end=None, duration=None)
    if keys.start is None and _repeats(sounds) and (found := find_stretches(table, sounds)):
        note(f"{reader.name}: each row is the stretch of its recording that begins at its {found.start!r}.")
        keys = found
    if keys.start is None:
        return None
    given = {key: getattr(keys, key) for key in _WORDS if getattr(keys, key) is not None}
    times = _times(**{key: _seconds(reader, key, column) for key, column in given.items()})
    if (wrong := ~_are_ordered(times)).any():
        start, end = times[wrong.argmax()]
        raise DataError(
            f"{table.locate(int(wrong.argmax()))}: this stretch runs from {start:g} s to {end:g} s. "
            "It must start at 0 or later, and end after that."
        )
    return times


def find_stretches(table: FileTable, sounds: SoundFiles) -> Files | None:
    """The table's keys, with two columns whose names suggest times that do lie within the recordings."""
    reader = table.reader
    named = {
        key: [name for name in reader.names if words & _words_of(name) and reader.names.count(name) == 1]
        for key, words in _WORDS.items()
    }
    seconds: dict[str, Array] = {}
    for name in {name for names in named.values() for name in names}:
        with suppress(DataError):
            seconds[name] = _seconds(reader, "start", name)
    candidates = [
        (start, key, other, _times(seconds[start], **{key: seconds[other]}))
        for key in ("end", "duration")
        for start, other in permutations(sorted(seconds), 2)
        if start in named["start"] and other in named[key] and (seconds[start] > 0).any()
    ]
    if _repeats(sounds):  # Copies of a row are no stretches.
        candidates = [
            each
            for each in candidates
            if any(len(np.unique(each[3][rows], axis=0)) > 1 for rows in sounds.recordings)
        ]
    candidates = [each for each in candidates if _are_ordered(each[3]).mean() > 0.9]
    sample = sounds.recordings[:: 1 + len(sounds.recordings) // _SAMPLE_RECORDINGS] if candidates else []
    lengths = [(rows, sounds.seconds(rows[0]) + SLACK_SECONDS) for rows in sample]
    for start, key, other, times in candidates:
        ends = np.where(np.isinf(times[:, 1]), times[:, 0], times[:, 1])
        if np.concatenate([ends[rows] <= length for rows, length in lengths]).mean() > 0.9:
            return replace(table.keys, start=start, **{key: other})
    if candidates and _repeats(sounds):
        start, key, other, _ = candidates[0]
        raise DataError(
            f"{reader.name}: several rows name one file, but their {start!r} and {other!r} are not seconds "
            f"within it. Give them in seconds, as `data.files.start` and `data.files.{key}`, or remove them."
        )
    return None


def _repeats(sounds: SoundFiles) -> bool:
    return len(sounds.recordings) < len(sounds.files)


def _words_of(name: str) -> set[str]:
    return set(re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower()))


def _seconds(reader: Reader, key: str, column: ColumnKey) -> Array:
    """Reads a column as seconds, from numbers or from times such as 0:01:30.5. NaN for an empty cell."""
    at = column_of(reader, f"files.{key}", column)
    cells = Sheet(reader, whole_rows(reader, {at}, {at})).categories(at)
    seconds = []
    for code, cell in enumerate(cells.values):
        number = parse_number(cell, ".") if cell else np.nan
        if (number := parse_duration(cell) if number is None else number) is None:
            raise DataError(
                f"{reader.locate(int((cells.codes == code).argmax()))}: {cell!r} in column "
                f"{reader.title(at)!r} is not a time. Give seconds, or a time such as 1:30.5."
            )
        seconds.append(number)
    return np.array(seconds, float)[cells.codes]


def _times(start: Array, end: Array | None = None, duration: Array | None = None) -> Array:
    """An empty cell means the recording's own start or end."""
    start = np.where(np.isnan(start), 0, start)
    if end is None:
        end = start + (np.inf if duration is None else duration)
    return np.stack([start, np.where(np.isnan(end), np.inf, end)], axis=1)


def _are_ordered(times: Array) -> Array:
    return np.asarray((times[:, 0] >= 0) & (times[:, 0] < times[:, 1]))
