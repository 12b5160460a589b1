"""The .ts format of the UCR and UEA archives: a line for each sequence, with `:` between its channels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.rows import Array, Column, Request, Words
from nettrain.data.sequences.steps import MatrixSteps, real_length, taken
from nettrain.errors import DataError

Lines = Iterator[tuple[str, str]]  # each with its place


class TsReader(MatrixSteps):
    def __init__(self, path: Path, request: Request) -> None:
        numbered = enumerate(map(str.strip, read_lines(path, request.reading.encoding)), 1)
        lines = ((f"{path}:{number}", line) for number, line in numbered if line and line[0] not in "#%")
        header = _header(path, lines)
        labelled = "true" in (header.get("@classlabel"), header.get("@targetlabel"))
        self._places, rows, labels = list[str](), list[Array](), list[str]()
        for place, line in lines:
            channels = line.split(":")
            labels += [channels.pop()] if labelled else []
            values = _values(place, channels, rows[0].shape[1] if rows else None)
            blank = np.asarray(np.isnan(values).all(axis=1))
            rows.append(values[: real_length(blank, place.__str__, gaps=header.get("@missing") == "true")])
            self._places.append(place)
        if not rows:
            raise DataError(f"{path} has no rows after @data. Give at least one.")
        lengths = np.array(list(map(len, rows)))
        _check_lengths(header, lengths, self._places)
        owners = np.repeat(np.arange(len(rows)), lengths)
        columns: list[Column] = [taken(Words.of(labels), owners)] if labelled else []
        super().__init__(path, request, np.concatenate(rows), lengths, columns)
        self.nominal = self.labels if header.get("@classlabel") == "true" else ()

    def locate_sequence(self, sequence: int) -> str:
        return self._places[sequence]


def _header(path: Path, lines: Lines) -> dict[str, str]:
    """The first word of each setting, in lower case."""
    header: dict[str, str] = {}
    for place, line in lines:
        key, value, *_ = *line.lower().split(), ""
        if key == "@data":
            return header
        if not key.startswith("@"):
            raise DataError(f"{place}: this line comes before @data, but is no setting. Put @data above it.")
        if (key, value) == ("@timestamps", "true"):
            raise DataError(
                f"{place}: .ts files with time stamps are not read. Save it as a table with a line for each "
                "step, and set `data.sequence: {by: COLUMN, order: COLUMN}`."
            )
        header[key] = value
    raise DataError(f"{path} has no @data line. It is cut off, or not a .ts file.")


def _values(place: str, channels: list[str], count: int | None) -> Array:
    """Steps × channels."""
    if not channels or len(channels) != (count or len(channels)):
        raise DataError(
            f"{place} has {len(channels)} channel(s) besides any label, and needs {count or 'at least 1'}. "
            "Check that the line is whole, with `:` between its channels and before its label."
        )
    cells = [each.replace("?", "nan").split(",") if each.strip() else [] for each in channels]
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
