"""The .tsf format of Monash's forecasting archive, as a table with a line for each step."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nettrain.data.readers.arrow import TableReader
from nettrain.data.readers.files.opening import ENCODING_ADVICE, open_bytes
from nettrain.data.readers.rows import Array, Reader, Request
from nettrain.errors import DataError

VALUE, TIME = "series_value", "time"

_MONTHS = {"yearly": 12, "quarterly": 3, "monthly": 1}
_SECONDS = {"weekly": 604_800, "daily": 86_400, "hourly": 3600, "half_hourly": 1800}
_SECONDS |= {"10_minutes": 600, "minutely": 60, "4_seconds": 4}
_PARSERS: dict[str, Any] = {
    "string": str.strip,
    "numeric": float,
    "date": lambda cell: datetime.strptime(cell.strip(), "%Y-%m-%d %H-%M-%S"),
}


def tsf_table(path: Path, request: Request) -> Reader:
    """Reads a `.tsf` file as a table of its attributes, `time` and `series_value`.

    `time` takes the place of the series' first date. Without one, or a known frequency, it counts from 1.
    """
    lines = _lines(path, request.reading.encoding)
    kinds, frequency = _header(path, lines)
    rows = [_row(place, line, list(kinds.values())) for place, line in lines]
    if not rows:
        raise DataError(f"{path} has no rows after @data. Give at least one.")
    *cells, series = zip(*rows, strict=True)
    attributes, lengths = dict(zip(kinds, cells, strict=True)), np.array(list(map(len, series)))
    owners = np.repeat(np.arange(len(rows)), lengths)
    times = np.arange(1, len(owners) + 1) - (np.cumsum(lengths) - lengths)[owners]
    if (
        start := next((name for name in kinds if kinds[name] == "date"), None)
    ) and frequency in _MONTHS | _SECONDS:
        times = _dates(np.array(attributes.pop(start), "datetime64[s]")[owners], times - 1, frequency)
    columns = [
        (pa.array(column).dictionary_encode() if kinds[name] == "string" else pa.array(column)).take(owners)
        for name, column in attributes.items()
    ]
    reader = TableReader(
        pa.table([*columns, times, np.concatenate(series)], [*attributes, TIME, VALUE]), request
    )
    reader.name = str(path)
    return reader


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Each with its place. Comments are never decoded, since the archive's are in Windows-1252."""
    with open_bytes(path) as file:
        lines = file.read().removeprefix(b"\xef\xbb\xbf").splitlines()
    for number, line in enumerate(map(bytes.strip, lines), 1):
        if line and not line.startswith(b"#"):
            try:
                yield f"{path}:{number}", line.decode(encoding or "utf-8")
            except UnicodeError:
                raise DataError(
                    f"{path}:{number} is not {encoding or 'UTF-8'} text: {ENCODING_ADVICE}."
                ) from None


def _header(path: Path, lines: Iterator[tuple[str, str]]) -> tuple[dict[str, str], str]:
    """The kind of each attribute, and the frequency."""
    kinds, frequency = dict[str, str](), ""
    for place, line in lines:
        match line.split()[0].lower(), *line.split()[1:]:
            case ("@data",):
                return kinds, frequency
            case "@attribute", name, kind if kind.lower() in _PARSERS:
                kinds[name] = kind.lower()
            case "@frequency", value:
                frequency = value.lower()
            case key, *_ if key == "@attribute" or not key.startswith("@"):
                raise DataError(
                    f"{place}: found {line[:60]!r} where .tsf has @data, a setting, or @attribute with a "
                    "name and one of string, numeric or date. Mend the line."
                )
    raise DataError(f"{path} has no @data line. It is cut off, or not a .tsf file.")


def _row(place: str, line: str, kinds: list[str]) -> list[Any]:
    """The attributes, and then the series."""
    *cells, values = line.split(":")
    if len(cells) != len(kinds):
        raise DataError(
            f"{place} has {len(cells)} attribute(s) before its values, but {len(kinds)} are declared. "
            "Check that the line is whole, with `:` after each attribute."
        )
    try:
        series = np.array(values.replace("?", "nan").split(","), np.float64)
        return [*(_PARSERS[kind](cell) for kind, cell in zip(kinds, cells, strict=True)), series]
    except ValueError as error:
        raise DataError(f"{place}: {error}. Mend the line. A missing value is written as ?.") from None


def _dates(starts: Array, steps: Array, frequency: str) -> Array:
    if frequency in _SECONDS:
        return np.asarray(starts + steps * _SECONDS[frequency])
    days, first_months = starts.astype("datetime64[D]"), starts.astype("datetime64[M]")
    months = first_months + steps * _MONTHS[frequency]
    last_days = (months + 1).astype("datetime64[D]") - 1  # The 31st becomes the 28th in February.
    return np.asarray(np.minimum(months + (days - first_months), last_days) + (starts - days))
