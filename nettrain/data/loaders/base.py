"""What every loader does. A loader is a module."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from nettrain.data.applying import ReadOptions
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.inputs.main import Chunk
from nettrain.data.readers import Data
from nettrain.data.settings import DataSettings, SplitName
from nettrain.data.source import Source
from nettrain.errors import DataError
from nettrain.spec import Goal


@dataclass(frozen=True)
class LoadOptions:
    goal: Goal
    earlier: Encoding | None  # Its inputs are kept and, unless `new_labels`, its classes or scales.
    new_labels: bool
    stepwise: bool  # whether the head answers for each step, if the rows are sequences
    refit: bool  # whether the validation rows are training rows too


class Loader(Protocol):
    def load(self, settings: DataSettings, options: LoadOptions) -> Dataset:
        """Loads every split, and fits the encoding on the training rows."""

    def load_split(self, settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
        """Loads one split, from the one file that it needs."""

    def read_split(self, data: Data, encoding: Encoding, options: ReadOptions) -> Split:
        """Reads other data, to be scored."""

    def stream(self, data: Data, encoding: Encoding) -> Iterator[Chunk]:
        """Reads other data, to be predicted."""


def source_of(settings: DataSettings, name: SplitName) -> Source | float:
    """Returns a split's file, or its share of the training file."""
    source: Source | float | None = getattr(settings, name)
    if source is None:
        raise DataError(f"There is no {name} data. Set `data.{name}`, or give a file.")
    return source
