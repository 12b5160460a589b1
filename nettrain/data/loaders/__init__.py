"""From a config's files to splits of examples.

An example is a file's own row, a stretch of running text, or a window on a series. Each has a loader, and a
kind of input names the one that it needs.
"""

from collections.abc import Iterator

from nettrain.data.applying import LabelUse, ReadOptions, as_source, blaming_the_data
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.inputs.main import Chunk
from nettrain.data.loaders import rows, running_text, windows
from nettrain.data.loaders.base import Loader, LoadOptions
from nettrain.data.readers import Data
from nettrain.data.settings import DataSettings, SplitName
from nettrain.examples import Examples
from nettrain.spec import Goal

LOADERS: dict[str, Loader] = {"rows": rows, "running text": running_text, "windows": windows}


@blaming_the_data()
def load(
    settings: DataSettings,
    goal: Goal,
    encoding: Encoding | None = None,
    *,
    new_labels: bool = False,
    stepwise: bool = False,
    refit: bool = False,
) -> Dataset:
    """Loads every split. `LoadOptions` explains the arguments, and calls the `encoding` earlier."""
    loader: Loader = running_text if settings.is_running_text else rows
    if settings.forecast or goal == "future":
        loader = windows
    return loader.load(settings, LoadOptions(goal, encoding, new_labels, stepwise, refit))


@blaming_the_data()
def load_split(settings: DataSettings, encoding: Encoding, name: SplitName) -> Split:
    return LOADERS[encoding.input.loader].load_split(settings, encoding, name)


def read(data: Data, encoding: Encoding, labels: LabelUse = "required") -> Examples:
    return read_split(data, encoding, labels).examples


@blaming_the_data()
def read_split(data: Data, encoding: Encoding, labels: LabelUse, hashed: bool = False) -> Split:
    options = ReadOptions(labels, hashed=hashed)
    return LOADERS[encoding.input.loader].read_split(as_source(data), encoding, options)


def stream(data: Data, encoding: Encoding) -> Iterator[Chunk]:
    """Every row in order, in memory that does not grow with the file, unless that holds sequences."""
    with blaming_the_data():
        yield from LOADERS[encoding.input.loader].stream(as_source(data), encoding)
