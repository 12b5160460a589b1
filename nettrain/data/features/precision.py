"""Whether a model's numbers can be given to it as float32, whose seven digits do not hold a timestamp."""

from dataclasses import replace

import numpy as np

from nettrain.data.features.features import Features, Values
from nettrain.data.features.sightings import Sightings
from nettrain.data.readers.rows import Array, Indices, chunk_rows
from nettrain.rows import SparseRows

NOTICEABLE = 1e-4  # an error in one of the network's inputs or outputs, which are about 1 in size
_RAMP_SHARE = 0.1  # A ramp is one of a column's many inputs.
_SAMPLE_ROWS = 1000


def needs_float64(features: Features, values: Values, rows: Indices) -> bool:
    """Whether rounding some of the training `rows` to float32 moves an input of the network noticeably."""
    numbers = values.numbers
    if features.image or isinstance(numbers, SparseRows) or not features.number_count:
        return False
    exact = replace(features, categories=(), texts=())
    count = min(_SAMPLE_ROWS, chunk_rows(exact.shape[0]))
    rows = rows[:count] if features.z_normalized else rows[:: 1 + len(rows) // count]  # Z-scores need runs.
    cells = np.column_stack([each[rows] for each in numbers]) if isinstance(numbers, list) else numbers[rows]
    cells, owners = cells.astype(np.float64), None if values.owners is None else values.owners[rows]
    if np.array_equal(cells, rounded := cells.astype(np.float32), equal_nan=True):
        return False
    before, after = (
        np.asarray(exact.encode(Values(each, [], [], owners), np.arange(len(rows)), Sightings())["numbers"])
        for each in (cells, rounded)
    )
    shares = [_RAMP_SHARE if each["op"] == "ramp" else 1 for each in exact.inputs()]
    # An input that is large, since it is not scaled, is rounded to float32 in any case.
    return bool((np.abs(after - before) / np.maximum(np.abs(before), 1) * shares).max() > NOTICEABLE)


def may_need_float64(features: Features) -> bool:
    """Tells whether float32 may be too coarse.

    An old record does not say, and is judged by the size of each column's typical value.
    """
    if features.float64 is not None:
        return features.float64
    scaler = features.scaler
    errors = rounding_error(scaler.center) * np.abs(scaler.factor)
    for ramps in features.ramps:
        steepest = np.max(rounding_error(np.array(ramps.edges[1:])) / np.diff(ramps.edges))
        errors[ramps.number] = max(errors[ramps.number], steepest * _RAMP_SHARE)
    errors[[phase.number for phase in features.phases]] = 0  # Whole days are exact.
    daily = [phase.number for phase in features.phases if phase.period <= 1]
    errors[daily] = 2 * np.pi * rounding_error(scaler.fill[daily])
    return bool((errors > NOTICEABLE).any())


def rounding_error(values: Array) -> Array:
    """The most that float32 loses of numbers of this size."""
    return np.asarray(np.spacing(np.abs(values).astype(np.float32)) / 2, np.float64)
