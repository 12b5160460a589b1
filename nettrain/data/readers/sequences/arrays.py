"""Arrays of rows × steps × channels, or of rows × steps. Steps of all NaN at a row's end are padding."""

import numpy as np

from nettrain.data.readers.arrays import ArrayReader, StoredArray, column_of
from nettrain.data.readers.rows import Array, Column, Request
from nettrain.data.readers.sequences.layout import has_channels_first
from nettrain.data.readers.sequences.steps import MatrixSteps, real_lengths
from nettrain.errors import DataError


def array_steps(source: ArrayReader, stepwise: bool, channels_first: bool | None) -> MatrixSteps:
    """`stepwise` says that the head answers for each step. Without `channels_first`, the array tells."""
    inputs, labels = source.inputs, source.label_array
    if inputs.dtype.kind not in "biuf" or len(inputs.shape) not in (2, 3):
        raise DataError(
            f"{inputs.name} holds {_extent(inputs)} values of type {inputs.dtype}. Sequences are numbers, as "
            "rows × steps × channels, or as rows × steps for one channel."
        )
    values = _whole(inputs).astype(np.result_type(inputs.dtype, np.float32), copy=False)
    if channels_first is None and values.ndim == 3:
        labelled_steps = labels.shape[1] if stepwise and labels and labels.width > 1 else None
        channels_first = has_channels_first(inputs.name, values, labelled_steps)
    values = values.swapaxes(1, 2) if channels_first and values.ndim == 3 else np.atleast_3d(values)
    lengths = real_lengths(np.isnan(values).all(axis=2), lambda row: f"{inputs.name}, row {row + 1}")
    real = np.arange(values.shape[1]) < lengths[:, None]
    columns = _labels(labels, inputs, real, stepwise) if labels else []
    reader = MatrixSteps(inputs.name, Request(source.reading), values[real], lengths, columns)
    reader.labels_name, reader.channels_first = source.labels_name, bool(channels_first)
    return reader


def _labels(labels: StoredArray, inputs: StoredArray, real: Array, stepwise: bool) -> list[Column]:
    cells = _whole(labels)
    if not stepwise or labels.width == 1:
        cells = np.repeat(cells.reshape(len(cells), -1), real.sum(axis=1), axis=0)
    elif labels.shape[1] == real.shape[1]:
        cells = cells.reshape(*real.shape, -1)[real]
    else:
        raise DataError(
            f"{labels.name} holds {_extent(labels)} labels, but {inputs.name} has {real.shape[1]:,} steps "
            "a row, and the head answers for each. Give labels of the same length, with anything in the "
            "padding. If they are for whole sequences, put global_pool before the head."
        )
    return list(map(column_of, cells.T))


def _whole(array: StoredArray) -> Array:
    (whole,) = array.pieces(array.shape[0])
    return whole


def _extent(array: StoredArray) -> str:
    return " × ".join(f"{size:,}" for size in array.shape)
