"""An input that is running text, in which each token's label is the next. Windows of it are the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from nettrain.data.features.tokens import cut
from nettrain.data.inputs.text import Text, token_rows
from nettrain.data.readers import Data
from nettrain.data.readers.files.opening import read_lines
from nettrain.data.readers.received import Received
from nettrain.data.readers.rows import Array
from nettrain.data.readers.shards import is_sharded, matches
from nettrain.data.source import Reading, Source
from nettrain.data.targets.settings import TokenUnit
from nettrain.errors import DataError
from nettrain.examples import Examples
from nettrain.rows import RaggedRows


@dataclass(frozen=True, eq=False)
class RunningText(Text):
    kind: ClassVar[str] = "running text"

    @property
    def predicts_itself(self) -> bool:
        return True

    def meanings(self) -> dict[str, str]:
        return {self.kind: self.meaning}

    def codes_in(self, data: Data, reading: Reading) -> Array:
        tokens = long_enough(read_tokens(data, self.tokens.unit, reading), str(data.path))
        return self.tokens.encode(tokens, str(data.path))

    def windows(self, codes: Array, labels: Array | None = None) -> Examples:
        """One after another. The last may be short."""
        lengths = np.diff(np.r_[np.arange(0, len(codes), self.steps), len(codes)])
        rows = token_rows(codes, lengths)
        return rows if labels is None else rows.with_fields(labels=RaggedRows.of(labels, lengths))


def read_tokens(data: Data, unit: TokenUnit, reading: Reading) -> Sequence[str]:
    """Several files follow one another in the order of their names."""
    if isinstance(data, Received):
        return cut(data.text(), unit, running=True)
    if not isinstance(data, Source) or data.labels:
        raise DataError("A model of running text reads a file of text, without labels. Give its path alone.")
    paths: list[Path] = matches(data.path) if is_sharded(data.path) else [data.path]
    text = "".join(line for path in paths for line in read_lines(path, data.encoding or reading.encoding))
    if "\0" in text:
        raise DataError(
            f"{data.path} holds zero bytes, which text does not. If it is UTF-16, set `data.encoding`."
        )
    return cut(text, unit, running=True)


def long_enough(tokens: Sequence[str], place: str) -> Sequence[str]:
    if len(tokens) < 2:
        raise DataError(
            f"{place} has {len(tokens)} token(s), and it takes two to predict one. Give more text."
        )
    return tokens
