"""What `nettrain init` must find out: whether a file is running text, and whether steps have labels."""

from contextlib import closing
from itertools import islice

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.readers.rows import Array, Column, Reader, Rows, Words
from nettrain.data.readers.sequences.steps import StepReader, taken
from nettrain.data.settings import DataSettings

_SAMPLE_LINES = 500
_TABLE_SHARE = 0.9  # of the lines have the same number of cells
_LETTER_SHARE = 0.7


def seems_running_text(settings: DataSettings) -> bool:
    """Lines that are mostly letters and have no columns, in a file for which no label is named."""
    source = settings.train
    if settings.label_keys or source.labels or settings.format or settings.text or settings.files:
        return False
    if not source.path.is_file() or {".csv", ".tsv"} & set(source.path.suffixes):
        return False
    if format_of(source.path, settings) != "csv":
        return False
    with closing(read_lines(source.path, settings.encoding)) as lines:
        sample = [line[:10_000] for line in islice(filter(str.strip, lines), _SAMPLE_LINES)]
    for separator in (",", ";", "\t", "|", None):
        cells = np.array([len(line.split(separator)) for line in sample])
        commonest = np.bincount(cells, minlength=1).argmax()
        if len(cells) > 1 and commonest > 1 and np.mean(cells == commonest) >= _TABLE_SHARE:
            return False
    signs = "".join("".join(sample).split())
    has_header = bool(sample) and "," in sample[0] and " " not in sample[0].strip()
    return sum(map(str.isalpha, signs)) > _LETTER_SHARE * len(signs) and not has_header


def may_label_steps(reader: Reader, settings: DataSettings) -> bool:
    """Beside an array, only labels of rows × steps can."""
    if not isinstance(reader, ArrayReader):
        return True
    layout, shape = settings.sequence, reader.inputs.shape
    steps = shape[-1:] if isinstance(layout, StepColumns) and layout.channels == "first" else shape[1:2]
    return reader.label_array is not None and reader.label_array.shape[1:2] == steps


def by_sequence(sheet: Sheet, reader: StepReader) -> Sheet:
    """Returns a sheet with a row for each sequence, and only the columns that never change within one."""
    firsts, columns = np.cumsum(reader.lengths) - reader.lengths, sheet.rows.columns
    of_sequence = firsts[reader.owners()]
    constant = {
        at: taken(column, firsts)
        for at, column in columns.items()
        if np.array_equal(_cells(column), _cells(taken(column, of_sequence)), equal_nan=True)
    }
    return Sheet(reader, Rows(len(firsts), constant))


def _cells(column: Column) -> Array:
    if isinstance(column, Words):
        return column.codes
    return column if isinstance(column, np.ndarray) else column.dense()
