"""Arrays, tables and files' contents from Python, in the forms that the readers take."""

from pathlib import Path
from typing import Any

from nettrain.data import Data, Encoding
from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.tasks.in_memory.arrays import as_array, is_path
from nettrain.tasks.in_memory.files import as_files
from nettrain.tasks.in_memory.indexes import with_wanted_levels
from nettrain.tasks.in_memory.saving import with_data_saved
from nettrain.tasks.in_memory.tables import as_table, is_table, with_labels

__all__ = ["as_data", "as_table", "is_table", "with_data_saved"]


def as_data(data: Any, labels: Any, encoding: Encoding) -> Data:
    if is_path(data):
        if not (labels is None or is_path(labels)):
            raise DataError("The data is a file, but its labels are in memory. Give both in the same way.")
        return Source(file=Path(data), labels=None if labels is None else Path(labels))
    if is_table(data):
        table = as_table(with_wanted_levels(data, encoding.schema.columns))
        return table if labels is None else with_labels(table, as_array(labels), encoding.schema.labels)
    if encoding.input.takes_files and (files := as_files(data)):
        if labels is not None:
            raise DataError("A list of files takes no labels. Give a folder of classes, or a table of both.")
        return files
    if isinstance(data, bytes):
        raise DataError("Only a model of images or sounds takes bytes. Give a path, a table or an array.")
    if isinstance(data, list) and data:
        data = encoding.input.from_list(data, as_array)
    return as_array(data) if labels is None else (as_array(data), as_array(labels))
