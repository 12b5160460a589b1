"""Chooses the reader that gives a training file's steps."""

from dataclasses import replace

from nettrain.data.columns.names import column_of, width_of
from nettrain.data.columns.roles import Roles, training_roles
from nettrain.data.inputs.step_columns import StepColumns
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.rows import Reader
from nettrain.data.readers.sequences.arrays import array_steps
from nettrain.data.readers.sequences.lines import LineSteps
from nettrain.data.readers.sequences.steps import StepReader
from nettrain.data.readers.sequences.wide import ColumnSteps, check_names
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError


def training_steps(
    reader: Reader, roles: Roles, settings: DataSettings, stepwise: bool, channels_first: bool | None
) -> tuple[Reader, Roles] | None:
    """Opens a training file as sequences, or returns None if it holds none.

    `channels_first` is that of a model which the run starts from.
    """
    sequence = settings.sequence
    channels = sequence.channels if isinstance(sequence, StepColumns) else None
    if isinstance(reader, ArrayReader) and (sequence is True or channels):
        steps = array_steps(reader, stepwise, channels == "first" if channels else channels_first)
        return steps, training_roles(steps, settings)
    if channels:
        raise DataError(f"{reader.name} is no array, so `data.sequence.channels` cannot apply. Remove it.")
    listed, has_steps = [at for _, at in roles.inputs if at in reader.lists], isinstance(reader, StepReader)
    if isinstance(sequence, StepColumns) and (sequence.columns or not (has_steps or listed)):
        return _lines(reader, roles, sequence)
    if sequence is False and has_steps:
        raise DataError(f"{reader.name} holds sequences, but `data.sequence` is false. Remove the key.")
    if sequence is not False and (lists := list_steps(reader, listed, roles.labels if stepwise else ())):
        return lists, training_roles(lists, settings)
    if sequence and not has_steps:
        columns = [at for _, at in roles.inputs if at < width_of(reader)]
        check_names(reader, list(map(reader.title, columns)))
        return ColumnSteps(reader, columns), replace(roles, inputs=[])
    return (reader, roles) if has_steps else None


def list_steps(table: Reader, inputs: list[int], labels: tuple[int, ...]) -> StepReader | None:
    """Opens a table's lists as sequences, or returns None unless some of the `inputs` hold lists."""
    if not (listed := [at for at in inputs if at in table.lists]):
        return None
    from nettrain.data.readers.sequences.lists import ListSteps

    return ListSteps(table, [*listed, *(at for at in labels if at in table.lists)], listed)


def _lines(table: Reader, roles: Roles, columns: StepColumns) -> tuple[Reader, Roles]:
    """The columns of `by` and `order` are copied to predictions, as ids are."""
    if table.shape is not None:
        raise DataError(f"{table.name} has no line for each step. For an array, set `data.sequence: true`.")
    by = tuple(dict.fromkeys(column_of(table, "sequence.by", key) for key in columns.keys))
    order = None if columns.order is None else column_of(table, "sequence.order", columns.order)
    if order in by or {*by, order} & set(roles.labels):
        raise DataError(f"{table.name}: `by`, `order` and `data.label` must be different columns.")
    own = {table.title(at): at for at in (*by, order) if at is not None}
    inputs = [column for column in roles.inputs if column[1] not in own.values()]
    return LineSteps(table, roles, by, order), replace(roles, inputs=inputs, ids=own | roles.ids)
