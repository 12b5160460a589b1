"""Warns of the columns for which the ONNX graph may not answer as `predict` does."""

from collections import Counter

import numpy as np

from nettrain.data import Encoding
from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import MISSING
from nettrain.notes import warn
from nettrain.vocabulary import by_value

NOTICEABLE = 1e-3  # an error in one of the network's inputs or outputs, which are about 1 in size
_PANDAS_MISSING = {*MISSING, "None", "NULL", "nan", "n/a", "#N/A", "<NA>"} - {"?"}


def warn_of_caveats(encoding: Encoding) -> None:
    if coarse := _too_fine_for_float32(encoding):
        warn(
            f"ONNX takes and gives numbers as float32, whose seven digits are too few for {some_of(coarse)}, "
            "so its answers can differ from those of `nettrain predict`. To avoid that, subtract a constant "
            "from such a column, or split a timestamp into a date and a time, and train again."
        )
    if fragile := [each.column for each in encoding.features.categories if _needs_its_text(each.values)]:
        warn(
            f"Give the ONNX model {some_of(fragile)} exactly as the file spells them. Unless it has "
            "dtype=str and keep_default_na=False, pandas.read_csv turns some of their values into others."
        )


def _too_fine_for_float32(encoding: Encoding) -> list[str]:
    features, target = encoding.features, encoding.target
    # How far each input moves for a change of 1 in its column.
    slopes = np.abs(features.scaler.factor)
    for phase in features.phases:
        slopes[phase.number] = max(slopes[phase.number], 2 * np.pi / phase.period * (phase.period <= 1))
    errors = _rounding(features.scaler.fill) * slopes
    for ramps in features.ramps:
        steepest = np.max(_rounding(np.array(ramps.edges[1:])) / np.diff(ramps.edges))
        errors[ramps.number] = max(errors[ramps.number], steepest / 10)  # A ramp is one input of several.
    names = features.number_columns
    blurred = _rounding(np.array(target.center)) / np.array(target.scale) > NOTICEABLE
    return [names[at] for at in np.flatnonzero(errors > NOTICEABLE)] + [
        target.names[at] for at in np.flatnonzero(blurred)
    ]


def _rounding(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.spacing(np.abs(values).astype(np.float32)) / 2)


def _needs_its_text(values: tuple[str, ...]) -> bool:
    """Codes that are one number, such as 01 and 1, or too long for a float; and words such as NA."""
    numbers = Counter(number for number in map(by_value, values) if not isinstance(number, str))
    merged = any(count > 1 or number.adjusted() > 14 for number, count in numbers.items())
    return merged or not _PANDAS_MISSING.isdisjoint(values)
