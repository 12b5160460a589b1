"""A sweep's arguments, KEY=A,B,C, and the overrides of each combination."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product

from nettrain.errors import ConfigError

MOST_MEMBERS = 10_000
# As in YAML, a quote opens text only where a value starts.
TOKEN = re.compile(r"""(?<![^\s,:\[{])(?:'(?:[^']|'')*'|"(?:[^"\\]|\\.)*")|[][(){},]""")


class Grid:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._choices = [_choices(argument) for argument in arguments]
        if key := _repeated([argument.partition("=")[0].strip() for argument in arguments]):
            raise ConfigError(f"The key {key!r} is given twice. List all its values once, as KEY=A,B,C.")
        if (count := math.prod(map(len, self._choices))) > MOST_MEMBERS:
            raise ConfigError(
                f"These values make {count:,} combinations; the limit is {MOST_MEMBERS:,}. Give fewer."
            )

    def combinations(self) -> list[tuple[str, ...]]:
        """The last key changes fastest."""
        return list(product(*self._choices))

    def varied(self, combination: Sequence[str]) -> list[str]:
        """Returns those of a combination's overrides that not every combination has."""
        return [each for each, choices in zip(combination, self._choices, strict=True) if len(choices) > 1]


def _choices(argument: str) -> list[str]:
    key, equals, text = argument.partition("=")
    values = _split(text)
    if not equals or not all(values):
        raise ConfigError(
            f"override {argument!r}: expected KEY=A,B,C with no spaces and no empty value, such as "
            "train.seed=0,1,2.\nA comma that belongs to a value goes inside quotes or brackets."
        )
    if value := _repeated(values):
        raise ConfigError(f"override {argument!r}: the value {value!r} is given twice. Keep one.")
    return [f"{key}={value}" for value in values]


def _split(text: str) -> list[str]:
    """Splits a list of values at the commas outside quotes and brackets."""
    depth, commas = 0, []
    for token in TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and depth <= 0:
            commas.append(token.start())
    return [text[after + 1 : end].strip() for after, end in pairwise([-1, *commas, len(text)])]


def _repeated(texts: list[str]) -> str | None:
    return next((text for text, count in Counter(texts).items() if count > 1), None)
