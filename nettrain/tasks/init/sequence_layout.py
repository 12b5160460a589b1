"""What `nettrain init` writes as `data.sequence`, where a file's rows could be read in several ways."""

from dataclasses import replace

from nettrain.data.readers import open_reader
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.readers.shards import matches
from nettrain.data.sequences.layout import seems_channels_first
from nettrain.data.sequences.settings import StepColumns
from nettrain.data.settings import DataSettings
from nettrain.data.training_file import training_request
from nettrain.notes import note


def with_layout(settings: DataSettings) -> DataSettings:
    if settings.is_running_text or settings.tokens or settings.files is not None:
        return settings
    format = format_of(matches(settings.train.path)[0], settings.train if settings.train.format else settings)
    if settings.sequence is True and format in ("npy", "idx"):
        return _with_axes(settings)
    return settings


def _with_axes(settings: DataSettings) -> DataSettings:
    reader = open_reader(settings.train, training_request(settings))
    if not isinstance(reader, ArrayReader) or len(reader.inputs.shape) != 3 or reader.shape is None:
        return settings
    (values,) = reader.inputs.pieces(reader.inputs.shape[0])
    if not seems_channels_first(values):
        return settings
    note(
        f"A row of {reader.name} is read as {values.shape[1]:,} channel(s) of {values.shape[2]:,} steps. If "
        "its channels come last, add 'data.sequence={channels: last}' to this command."
    )
    return replace(settings, sequence=StepColumns(channels="first"))
