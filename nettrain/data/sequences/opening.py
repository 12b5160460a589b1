"""Chooses the reader that gives a file's steps, for training and for a model's other files."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names, column_of, width_of
from nettrain.data.columns.roles import Roles, training_roles
from nettrain.data.columns.schema import matching_roles
from nettrain.data.encoding.record import Encoding
from nettrain.data.readers.arrays import ArrayReader
from nettrain.data.readers.rows import Reader, fold
from nettrain.data.sequences.arrays import array_steps
from nettrain.data.sequences.lines import LineSteps, TextRows
from nettrain.data.sequences.record import Sequences
from nettrain.data.sequences.settings import StepColumns
from nettrain.data.sequences.steps import SoundSteps, StepReader, stem
from nettrain.data.sequences.wide import ColumnSteps, check_names
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError


def for_training(
    reader: Reader, settings: DataSettings, stepwise: bool, earlier: Encoding | None = None
) -> tuple[Reader, Roles]:
    """The reader itself, if the file holds no sequences. `earlier` is of a model to train on from."""
    reader, roles = _for_training(reader, settings, stepwise, earlier.sequences if earlier else None)
    keys = {"shape": settings.shape, "text": roles.texts, "residency: disk": settings.residency == "disk"}
    if isinstance(reader, StepReader) and (key := next(filter(keys.get, keys), None)):
        raise DataError(f"{reader.name} holds sequences, which do not go with `data.{key}`. Remove that.")
    if settings.z_normalize and (not isinstance(reader, StepReader) or isinstance(reader, SoundSteps)):
        other = "sounds have `data.audio.normalize`" if isinstance(reader, SoundSteps) else "this holds none"
        raise DataError(f"{reader.name}: `data.z_normalize` is for time series, and {other}. Remove it.")
    _check_sound_keys(reader, settings)
    return reader, roles


def _check_sound_keys(reader: Reader, settings: DataSettings) -> None:
    if isinstance(reader, SoundSteps):
        return
    if settings.audio:
        raise DataError(
            f"{reader.name} holds no sounds, so `data.audio` cannot apply. Remove it or, if a column names "
            "their files, set `data.files`."
        )
    if settings.window and not settings.tokens:
        raise DataError(
            f"{reader.name}: `data.window` needs sounds, or `data.tokens`. Set that, or remove it."
        )


def _for_training(
    reader: Reader, settings: DataSettings, stepwise: bool, earlier: Sequences | None
) -> tuple[Reader, Roles]:
    channels = settings.sequence.channels if isinstance(settings.sequence, StepColumns) else None
    if isinstance(reader, ArrayReader) and (settings.sequence is True or channels):
        first = channels == "first" if channels else earlier.channels_first if earlier else None
        reader = array_steps(reader, stepwise, first)
    elif channels:
        raise DataError(f"{reader.name} is no array, so `data.sequence.channels` cannot apply. Remove it.")
    roles = training_roles(reader, settings)
    listed = [at for _, at in roles.inputs if at in reader.lists]
    has_steps = isinstance(reader, StepReader) or bool(listed)
    if isinstance(settings.sequence, StepColumns) and (settings.sequence.columns or not has_steps):
        if isinstance(reader, SoundSteps):
            raise DataError(f"{reader.name}: each sound is a sequence already. Remove `data.sequence`.")
        return _lines(reader, roles, settings.sequence)
    if settings.tokens:
        return _text(reader, roles)
    if settings.sequence is False and listed:
        return _vectors(reader, roles, listed)
    if steps := _lists(reader, listed, roles.labels if stepwise else ()):
        reader, roles = steps, training_roles(steps, settings)
    if settings.sequence is False and isinstance(reader, StepReader):
        raise DataError(f"{reader.name} holds sequences, but `data.sequence` is false. Remove the key.")
    if settings.sequence and not isinstance(reader, StepReader):
        columns = [at for _, at in roles.inputs if at < width_of(reader)]
        check_names(reader, list(map(reader.title, columns)))
        return ColumnSteps(reader, columns), replace(roles, inputs=[])
    return reader, roles


def for_model(reader: Reader, encoding: Encoding, match: Callable[[Reader], Roles]) -> tuple[Reader, Roles]:
    """`match` finds the roles of a reader's columns."""
    record, learnt = encoding.sequences, encoding.features.columns or ()
    if record is None:
        if isinstance(reader, StepReader):
            raise DataError(f"{reader.name} holds sequences, but the model did not learn from any.")
        reader = _with_learnt_vectors(reader, encoding)
        return reader, match(reader)
    if record.audio and not isinstance(reader, SoundSteps):
        raise DataError(
            f"{reader.name} holds no sounds, which the model takes. Give a sound file, a folder of them, or "
            "a table like the one that it learnt from."
        )
    if isinstance(reader, ArrayReader) and reader.inputs.dtype.kind in "biuf" and not record.tokens:
        reader = array_steps(reader, record.stepwise, record.channels_first)
    if record.step_columns and reader.shape is None:
        return _step_columns(reader, encoding, record.step_columns)
    roles = match(reader)
    if record.text is not None:
        column = _needed(reader, roles, record.text)
        return TextRows(reader, column), replace(roles, inputs=[])
    used = {fold(name).removesuffix("_1") for name in learnt} | set(map(fold, learnt))
    inputs = [at for name, at in roles.inputs if fold(name) in used]
    if steps := _lists(reader, inputs, roles.labels if record.stepwise else ()):
        known, added = set(map(fold, encoding.schema.columns)), steps.names[len(reader.names) :]
        if spare := [name for name in added if fold(name) not in known]:
            raise DataError(
                f"{reader.name} has more channels than the model takes, which has none for {some_of(spare)}. "
                "Give steps like those of its training data."
            )
        return steps, match(steps)
    if isinstance(reader, StepReader):
        return reader, roles
    if record.by is None:
        raise DataError(
            f"{reader.name} holds no sequences, which the model takes. Give an array of rows × steps × "
            "channels, a .ts file, or a table of lists like its training data."
        )
    order = None if record.order is None else _needed(reader, roles, record.order)
    by = tuple(_needed(reader, roles, name) for name in record.keys)
    undated = bool(record.gaps and not record.gaps.in_days)
    return LineSteps(reader, roles, by, order, record.order_style, undated), roles


def _step_columns(reader: Reader, encoding: Encoding, names: tuple[str, ...]) -> tuple[Reader, Roles]:
    """A file may end before the training file's last step, or go on after it under names of the same kind."""
    roles, known = matching_roles(reader, encoding.schema, names), set(map(fold, encoding.schema.columns))
    held = Names(roles.inputs, reader.name)
    last = max((step for step, name in enumerate(names) if held.every(name)), default=0)
    columns = [_needed(reader, roles, name) for name in names[: last + 1]]
    columns += [at for name, at in roles.inputs if fold(name) not in known and stem(name) == stem(names[-1])]
    return ColumnSteps(reader, columns), replace(roles, inputs=[])


def check_kind(reader: Reader, record: Sequences | None) -> None:
    """That a training file is what an earlier model learnt from."""
    ours = (
        ("text" if isinstance(reader, TextRows) else "sequences")
        if isinstance(reader, StepReader)
        else "rows"
    )
    theirs = ("text" if record.tokens else "sequences") if record else "rows"
    ours = "sounds" if isinstance(reader, SoundSteps) else ours
    theirs = "sounds" if record and record.audio else theirs
    if ours != theirs:
        raise DataError(
            f"{reader.name} is read as {ours}, but the model learnt from {theirs}. Give `data.sequence` and "
            "`data.tokens` as it had them, or train a new model."
        )


def _lines(reader: Reader, roles: Roles, columns: StepColumns) -> tuple[Reader, Roles]:
    """The columns of `by` and `order` are copied to predictions, as ids are."""
    if reader.shape is not None:
        raise DataError(f"{reader.name} has no line for each step. For an array, set `data.sequence: true`.")
    by = tuple(dict.fromkeys(column_of(reader, "sequence.by", key) for key in columns.keys))
    order = None if columns.order is None else column_of(reader, "sequence.order", columns.order)
    if order in by or {*by, order} & set(roles.labels):
        raise DataError(f"{reader.name}: `by`, `order` and `data.label` must be different columns.")
    own = {reader.title(at): at for at in (*by, order) if at is not None}
    inputs = [column for column in roles.inputs if column[1] not in own.values()]
    return LineSteps(reader, roles, by, order), replace(roles, inputs=inputs, ids=own | roles.ids)


def _text(reader: Reader, roles: Roles) -> tuple[Reader, Roles]:
    (column,) = roles.texts
    if others := [name for name, at in roles.inputs if at != column]:
        raise DataError(
            f"{reader.name}: with `data.tokens`, the network reads the column {reader.title(column)!r} "
            f"alone. Put {some_of(others)} under `data.id` or `data.ignore`, or remove `data.tokens` to "
            "learn from the text's n-grams beside them."
        )
    return TextRows(reader, column), replace(roles, inputs=[], texts=())


def _lists(reader: Reader, inputs: list[int], labels: tuple[int, ...]) -> StepReader | None:
    if not (listed := [at for at in inputs if at in reader.lists]):
        return None
    from nettrain.data.sequences.lists import ListSteps

    return ListSteps(reader, [*listed, *(at for at in labels if at in reader.lists)], listed)


def _vectors(table: Reader, roles: Roles, listed: list[int]) -> tuple[Reader, Roles]:
    from nettrain.data.sequences.vectors import VectorColumns

    reader = VectorColumns(table, dict.fromkeys(listed))
    places = (place for _, at in roles.inputs for place in reader.places.get(at, [at]))
    return reader, replace(roles, inputs=[(reader.title(at), at) for at in places])


def _with_learnt_vectors(table: Reader, encoding: Encoding) -> Reader:
    """A column NAME stands for the model's NAME_1, NAME_2, … where the table lacks those."""
    held = set(map(fold, table.names))
    lacking = {fold(name) for name in encoding.features.names or ()} - held
    widths = {
        at: next(width for width in count() if f"{fold(name)}_{width + 1}" not in lacking)
        for at, name in enumerate(table.names)
        if f"{fold(name)}_1" in lacking and name not in encoding.schema.columns
    }
    if not widths:
        return table
    from nettrain.data.sequences.vectors import VectorColumns

    return VectorColumns(table, widths)


def _needed(reader: Reader, roles: Roles, name: str) -> int:
    found = Names([*roles.ids.items(), *roles.inputs], reader.name).every(name)
    if not found:
        raise DataError(
            f"{reader.name} lacks the column {name!r}, which the model's sequences come from. Add it."
        )
    return found[0]
