"""Warns of the categories that a caller's own CSV reader may change before the ONNX graph sees them."""

from collections import Counter

from nettrain.data import Encoding
from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import MISSING
from nettrain.notes import warn
from nettrain.vocabulary import by_value

_PANDAS_MISSING = {*MISSING, "None", "NULL", "nan", "n/a", "#N/A", "<NA>"} - {"?"}


def warn_of_caveats(encoding: Encoding) -> None:
    if fragile := [each.column for each in encoding.features.categories if _needs_its_text(each.values)]:
        warn(
            f"Give the ONNX model {some_of(fragile)} exactly as the file spells them. Unless it has "
            "dtype=str and keep_default_na=False, pandas.read_csv turns some of their values into others."
        )


def _needs_its_text(values: tuple[str, ...]) -> bool:
    """Codes that are one number, such as 01 and 1, or too long for a float; and words such as NA."""
    numbers = Counter(number for number in map(by_value, values) if not isinstance(number, str))
    merged = any(count > 1 or number.adjusted() > 14 for number, count in numbers.items())
    return merged or not _PANDAS_MISSING.isdisjoint(values)
