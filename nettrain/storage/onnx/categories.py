"""From a category's text to its code, in whichever spelling `predict` would know it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from unicodedata import normalize

import numpy as np
from onnx.numpy_helper import from_array

from nettrain.data import Encoding
from nettrain.data.readers.rows import MISSING, composed
from nettrain.storage.onnx.graph import ML_DOMAIN, Graph
from nettrain.vocabulary import UNKNOWN, Vocabulary, by_value

TRUTHS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_NUMBER = r"[+-]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(e[+-]?[0-9]{1,2})?"  # A cast takes any of these.
_EXACT_DIGITS = 15  # of a float64


def category_code(graph: Graph, text: str, values: list[str], encoding: Encoding) -> str:
    """1 + the place of each text among the `values`, or 0. Both are rows × 1."""
    add, axis = graph.add, graph.integers([1])
    # A split that may not cut is ONNX's only way to trim. It gives no piece at all for blank text.
    pieces = add("StringSplit", add("Squeeze", text, axis), outputs=2, maxsplit=0)
    trimmed = add("Squeeze", graph.columns(graph.join([pieces, text]), 0, 1), axis)
    # Every server has the C locale. It lowers only ASCII letters, so the others' cases are listed.
    lowered = add("StringNormalizer", trimmed, case_change_action="LOWER", locale="C")
    loose = _loose_spellings(values)
    found = [
        _looked_up(graph, trimmed, _exact_spellings(values, encoding)),
        _looked_up(graph, lowered, loose),
    ]
    code = graph.integers(0)
    for each in reversed([*found, *_by_number(graph, lowered, loose)]):
        code = add("Where", add("Equal", each, graph.integers(UNKNOWN)), code, each)
    return add("Unsqueeze", code, axis)


def _looked_up(graph: Graph, text: str, codes: dict[str, int]) -> str:
    codes = {"": 0} | codes
    return graph.add(
        "LabelEncoder",
        text,
        domain=ML_DOMAIN,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=UNKNOWN,
    )


def _by_number(graph: Graph, text: str, spellings: dict[str, int]) -> Iterator[str]:
    """Looks up the values that are numbers, so that +1, 1.00 and 1e0 are found as 1."""
    numbers = ((by_value(spelling), code) for spelling, code in spellings.items())
    codes = {
        float(number): code
        for number, code in numbers
        if isinstance(number, Decimal) and len(number.normalize().as_tuple().digits) <= _EXACT_DIGITS
    }
    if codes:
        is_number = graph.add("RegexFullMatch", text, pattern=_NUMBER)
        number = graph.cast(graph.add("Where", is_number, text, graph.constant("NaN", object)), np.float64)
        yield graph.add(
            "LabelEncoder",
            number,
            domain=ML_DOMAIN,
            keys_tensor=from_array(np.array(list(codes))),
            values_tensor=from_array(np.array(list(codes.values()), np.int64)),
            default_tensor=from_array(np.array([UNKNOWN], np.int64)),
        )


def _exact_spellings(values: Sequence[str], encoding: Encoding) -> dict[str, int]:
    missing = MISSING if encoding.reading.missing is None else encoding.reading.missing
    has_commas = "," in (encoding.reading.decimal, *(encoding.decimals or ())[1:])
    codes = dict.fromkeys(missing, 0)
    for code, value in enumerate(values, 1):
        codes |= {value: code, normalize("NFD", value): code}
        if has_commas and isinstance(by_value(value), Decimal):
            codes[value.replace(".", ",")] = code
    return codes


def _loose_spellings(values: Sequence[str]) -> dict[str, int]:
    """Maps spellings to codes, with their ASCII letters in lower case.

    Values that differ only in spelling have none.
    """
    counts = Counter(by_value(value.casefold()) for value in values)
    single = (value for value in (*values, *TRUTHS) if counts[by_value(value.casefold())] <= 1)
    texts = list(dict.fromkeys(text for value in single for text in _usual_spellings(value)))
    found = Vocabulary(values).find(map(composed, texts)).tolist()
    return {
        text.encode().lower().decode(): at + 1 for text, at in zip(texts, found, strict=True) if at != UNKNOWN
    }


def _usual_spellings(value: str) -> Iterator[str]:
    for form in (value, normalize("NFD", value)):
        yield from (form, form.lower(), form.upper(), form.title(), form.capitalize())
    if isinstance(number := by_value(value), Decimal) and abs(number.adjusted()) < 30:
        yield str(int(number))  # A code may be too long for a float64.
