"""A short cut for one row whose cells need no reading. Making a table of it would take most of the time."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from nettrain.data import Encoding
from nettrain.data.features.features import Values
from nettrain.data.features.sightings import Sightings
from nettrain.data.inputs.table import Table
from nettrain.data.readers.rows import Words
from nettrain.examples import Examples

NUMBERS, NAMES = {int, float, np.int64, np.float64, np.float32}, {str, int, np.int64}  # A bool is neither.
LARGEST = float(np.finfo(np.float32).max)
FIRST = np.zeros(1, np.intp)


def plain_row(data: Any, encoding: Encoding) -> Examples | None:
    """Encodes a row of numbers, and of dates and categories as the model spells them. Otherwise None."""
    if not _takes_plain_rows(encoding) or (row := _only_row(data)) is None:
        return None
    features = encoding.features
    cells = dict(row)
    for name, style in features.dates.items():
        text = row.get(name)
        cells[name] = style.days(text, encoding.reading.first_year) if type(text) is str else None
    numbers: list[Any] = list(map(cells.get, features.number_columns))
    if not all(type(cell) in NUMBERS and not abs(cell) > LARGEST for cell in numbers):
        return None
    categories = []
    for category in features.categories:
        if type(cell := row.get(category.column)) not in NAMES or not category.knows(str(cell)):
            return None
        categories.append(Words([str(cell)], FIRST))
    return features.encode(Values(np.array([numbers], np.float64), categories), FIRST, Sightings())


def _takes_plain_rows(encoding: Encoding) -> bool:
    if type(encoding.input) is not Table or encoding.named or encoding.schema.ids or encoding.schema.twins:
        return False
    features, marks_missing = encoding.features, encoding.reading.missing is not None
    return features.names is not None and not (features.texts or marks_missing)


def _only_row(data: Any) -> Mapping[str, Any] | None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        if len(data) != 1 or not data.columns.is_unique:
            return None
        return dict(zip(data.columns.tolist(), data.iloc[0].tolist(), strict=True))
    row = data[0] if isinstance(data, list) and len(data) == 1 else data
    return row if isinstance(row, dict) else None
