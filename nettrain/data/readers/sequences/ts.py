"""The .ts format of the UCR and UEA archives: a line for each sequence, with `:` between its channels."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nettrain.data.columns.dates import DateStyle
from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import Array, Column, Request, Words
from nettrain.data.readers.sequences.steps import MatrixSteps, Times, real_lengths, taken
from nettrain.errors import DataError

Lines = Iterator[tuple[str, str]]  # each with its place

_COLON_OUTSIDE_BRACKETS = re.compile(r":(?![^()]*\))")
_STAMPED_VALUE = re.compile(r"\s*\(([^()]+),([^(),]+)\)\s*(?:,|$)")


class TsReader(MatrixSteps):
    def __init__(self, path: Path, request: Request) -> None:
        numbered = enumerate(map(str.strip, read_lines(path, request.reading.encoding)), 1)
        lines = ((f"{path}:{number}", line) for number, line in numbered if line and line[0] not in "#%")
        header = _header(path, lines)
        labelled = "true" in (header.get("@classlabel"), header.get("@targetlabel"))
        stamps = _Stamps() if header.get("@timestamps") == "true" else None
        self._places, rows, labels = list[str](), list[Array](), list[str]()
        for place, line in lines:
            channels = _COLON_OUTSIDE_BRACKETS.split(line) if stamps else line.split(":")
            if labelled or not channels[-1]:  # aeon ends each channel with a colon, even if no label follows.
                labels.append(channels.pop())
            _check_channels(place, len(channels), rows[0].shape[1] if rows else None)
            cells = stamps.aligned(place, channels) if stamps else list(map(_cells, channels))
            rows.append(_values(place, cells))
            self._places.append(place)
        if not rows:
            raise DataError(f"{path} has no rows after @data. Give at least one.")
        blank = (np.asarray(np.isnan(row).all(axis=1)) for row in rows)
        lengths = real_lengths(blank, self.locate_sequence, gaps=header.get("@missing") == "true")
        _check_lengths(header, lengths, self._places)
        owners = np.repeat(np.arange(len(rows)), lengths)
        columns: list[Column] = [taken(Words.of(labels), owners)] if labelled else []
        super().__init__(path, request, _joined(rows, lengths), lengths, columns)
        self.nominal = self.labels if header.get("@classlabel") == "true" else ()
        self.times = Times("time", _joined(stamps.rows, lengths), bool(stamps.in_days)) if stamps else None

    def locate_sequence(self, sequence: int) -> str:
        return self._places[sequence]


class _Stamps:
    """The times in a file whose values are written as (TIME,VALUE)."""

    def __init__(self) -> None:
        self.rows: list[Array] = []
        self.in_days: bool | None = None  # The first stamp shows whether they are dates or numbers.

    def aligned(self, place: str, channels: list[str]) -> list[list[str]]:
        """Each channel's cells at every time that any of the line's channels has."""
        stamped = [self._by_time(place, channel) for channel in channels]
        times = sorted(set[float]().union(*stamped))
        self.rows.append(np.array(times))
        return [[cells.get(time, "nan") for time in times] for cells in stamped]

    def _by_time(self, place: str, channel: str) -> dict[float, str]:
        if rest := _STAMPED_VALUE.sub("", channel).strip():
            raise DataError(f"{place}: found {rest[:40]!r} where @timeStamps promises (TIME,VALUE). Mend it.")
        cells: dict[float, str] = {}
        for stamp, value in _STAMPED_VALUE.findall(channel):
            if (time := self._time(place, stamp.strip())) in cells:
                raise DataError(f"{place}: the time {stamp} is repeated in a channel. Keep one value for it.")
            cells[time] = value.replace("?", "nan")
        return cells

    def _time(self, place: str, stamp: str) -> float:
        is_number = is_plain_number(stamp)
        self.in_days = not is_number if self.in_days is None else self.in_days
        time = DateStyle().days(stamp) if self.in_days else float(stamp) if is_number else None
        if time is None:
            raise DataError(
                f"{place}: the time {stamp[:40]!r} cannot be read. Give all times as numbers, or all as "
                "dates such as 2024-03-01 12:00:00."
            )
        return time


def _joined(rows: list[Array], lengths: Array) -> Array:
    return np.concatenate([row[:length] for row, length in zip(rows, lengths, strict=True)])


def _header(path: Path, lines: Lines) -> dict[str, str]:
    """The first word of each setting, in lower case."""
    header: dict[str, str] = {}
    for place, line in lines:
        key, value, *_ = *line.lower().split(), ""
        if key == "@data":
            return header
        if not key.startswith("@"):
            raise DataError(f"{place}: this line comes before @data, but is no setting. Put @data above it.")
        header[key] = value
    raise DataError(f"{path} has no @data line. It is cut off, or not a .ts file.")


def _check_channels(place: str, count: int, wanted: int | None) -> None:
    if not count or count != (wanted or count):
        raise DataError(
            f"{place} has {count} channel(s) besides any label, and needs {wanted or 'at least 1'}. "
            "Check that the line is whole, with `:` between its channels and before its label."
        )


def _cells(channel: str) -> list[str]:
    return channel.replace("?", "nan").split(",") if channel.strip() else []


def _values(place: str, cells: list[list[str]]) -> Array:
    """Steps × channels."""
    if len(lengths := sorted(set(map(len, cells)))) > 1:
        raise DataError(
            f"{place}: its channels have from {lengths[0]:,} to {lengths[-1]:,} steps. Give them all the "
            "same number, with ? for a missing value."
        )
    try:
        return np.array(cells, np.float64).T
    except ValueError as error:
        raise DataError(f"{place}: {error}. Each value must be a number, or ? if it is missing.") from None


def _check_lengths(header: dict[str, str], lengths: Array, places: list[str]) -> None:
    """A line that was cut off would otherwise pass for a short sequence."""
    promised = header.get("@serieslength", "")
    declared = header.get("@equallength") == "true" and header.get("@missing") != "true"
    if declared and promised.isdecimal() and (short := lengths < int(promised)).any():
        raise DataError(
            f"{places[short.argmax()]} has {lengths[short.argmax()]:,} steps, but the header says that all "
            f"have {promised}. Mend the line, or the header's @equalLength."
        )
