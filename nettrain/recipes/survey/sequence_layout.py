"""What `nettrain init` writes as `data.sequence`, where a file's rows could be read in several ways."""

from dataclasses import replace

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.numbers import parse_number
from nettrain.data.columns.roles import training_roles
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.readers import open_reader, whole_rows
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.files.recognition import format_of
from nettrain.data.readers.rows import Array, Reader
from nettrain.data.readers.sequences.autocorrelation import autocorrelation, standardized
from nettrain.data.readers.sequences.layout import seems_channels_first
from nettrain.data.readers.shards import matches
from nettrain.data.settings import DataSettings
from nettrain.data.training_file import training_request
from nettrain.errors import DataError
from nettrain.notes import note

_SAMPLE_ROWS = 1000
_FEW_CLASSES = 20
_CLEAR_LEAD = 0.05  # in the share of the labels' variance that is explained


def with_layout(settings: DataSettings) -> DataSettings:
    if settings.tokens or settings.files is not None:
        return settings
    format = format_of(matches(settings.train.path)[0], training_request(settings).reading)
    if settings.sequence is True and format in ("npy", "idx"):
        return _with_axes(settings)
    if settings.sequence is None and format in ("parquet", "jsonl"):
        return _with_vectors(settings)
    if settings.sequence is None and format == "tsf":
        return _with_named_series(settings)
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


def _with_named_series(settings: DataSettings) -> DataSettings:
    """In a .tsf file, any label but the values themselves is a whole series'."""
    from nettrain.data.readers.sequences.tsf import TIME, VALUE

    reader = open_reader(settings.train, training_request(settings))
    labels = set(map(reader.title, training_roles(reader, settings).labels))
    if labels & {VALUE, reader.title(0)} or reader.title(0) == TIME:
        return settings
    return replace(settings, sequence=StepColumns(reader.title(0), TIME))


def _with_vectors(settings: DataSettings) -> DataSettings:
    """Lists are vectors if each column's have one length, and nothing shows that their order matters."""
    from nettrain.data.readers.sequences.vectors import vectors_in

    reader = open_reader(settings.train, training_request(settings))
    if not reader.lists:
        return settings
    roles = training_roles(reader, settings)
    listed = [at for _, at in roles.inputs if at in reader.lists]
    try:
        columns = [vectors_in(reader, at) for at in listed]
    except DataError:  # They differ in length, or are not lists of numbers.
        return settings
    if not columns or any(_is_padded(each) or autocorrelation(each, 1).is_certain for each in columns):
        return settings
    if any(_labels_steps(reader, at, columns[0]) for at in roles.labels):
        return settings
    labels = [at for at in roles.labels if at not in reader.lists]
    if labels and _summaries_tell_more(columns, _targets(reader, labels)):
        return settings
    note(
        f"The lists in {some_of(map(reader.title, listed))} are read as vectors, with a column for each "
        "number, since neighbours in them are no more alike than others. If they are series, add "
        "data.sequence=true to this command."
    )
    return replace(settings, sequence=False)


def _is_padded(vectors: Array) -> bool:
    """Whether some rows lack their last number, and none that has any lacks its first."""
    blank = np.isnan(vectors[~np.isnan(vectors).all(axis=1)])
    return bool(blank[:, -1].any() and not blank[:, 0].any())


def _labels_steps(reader: Reader, at: int, vectors: Array) -> bool:
    import pyarrow.compute as pc

    return at in reader.lists and bool(
        np.all(np.asarray(pc.list_value_length(reader.list_column(at))) == vectors.shape[1])
    )


def _targets(reader: Reader, labels: list[int]) -> Array:
    """The labels as numbers: one-hot where there are few different ones, or they are words."""
    sheet, parts = Sheet(reader, whole_rows(reader, labels, labels)), []
    for words in map(sheet.categories, labels):
        numbers = np.array([parse_number(value, ".") for value in words.values], float)
        if len(words.values) > _FEW_CLASSES and np.isfinite(numbers).mean() > 0.5:
            parts.append(numbers[words.codes, None])
        else:
            parts.append(words.codes[:, None] == np.argsort(-words.counts())[:_FEW_CLASSES])
    return np.hstack(parts)


def _summaries_tell_more(columns: list[Array], targets: Array) -> bool:
    """A series may be noise whose spread or peak is the label's, which no one position tells."""
    step = 1 + len(targets) // _SAMPLE_ROWS
    vectors, targets = [standardized(each[::step]) for each in columns], standardized(targets[::step])
    summaries = np.column_stack([how(each, axis=1) for each in vectors for how in (np.std, np.max, np.min)])
    by_position = _explained(np.hstack(vectors), targets)
    return _explained(standardized(summaries), targets) > max(by_position, 0) + _CLEAR_LEAD


def _explained(inputs: Array, targets: Array) -> float:
    """The share of the targets' variance that ridge regression explains, each row left out in turn."""
    bases, sizes, _ = np.linalg.svd(inputs, full_matrices=False)

    def error(penalty: float) -> float:
        shrunk = bases * sizes**2 / (sizes**2 + penalty * len(inputs))
        leverages = (shrunk * bases).sum(axis=1, keepdims=True) + 1 / len(inputs)
        return float(np.mean(((targets - shrunk @ (bases.T @ targets)) / (1 - leverages + 1e-9)) ** 2))

    return 1 - min(map(error, (0.01, 0.1, 1, 10)))
