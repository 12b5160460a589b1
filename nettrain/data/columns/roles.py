"""What each column of the training file is for, by the settings."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import OF_HEAD, Names, column_of, columns_of, date_formats, is_index, titled
from nettrain.data.readers.rows import Reader
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.notes import note


@dataclass(frozen=True)
class Roles:
    """Positions from 0."""

    inputs: list[tuple[str, int]]  # each column that may be learnt from, with the name that it goes by
    labels: tuple[int, ...] = ()
    ids: dict[str, int] = field(default_factory=dict)
    group: int | None = None
    categorical: frozenset[int] = frozenset()
    dates: dict[int, str] = field(default_factory=dict)
    weight: int | None = None
    texts: tuple[int, ...] = ()  # of free text. They are learnt from even if they are ids too.
    time: int | None = None
    named: dict[str, int] = field(default_factory=dict)  # the column of each of `data.inputs`


def training_roles(reader: Reader, settings: DataSettings) -> Roles:
    names, columns = Names(titled(reader), reader.name), partial(columns_of, reader)
    labels = columns(OF_HEAD if settings.targets else "label", settings.label_keys) or list(reader.labels)
    ids = columns("id", settings.id) or list(reader.ids)
    ignored = columns("ignore", settings.ignore)
    group = columns("group", () if settings.group is None else (settings.group,))
    weight = columns("weight", () if settings.weight is None else (settings.weight,))
    weight = weight or ([] if settings.train.weights else list(reader.weights))
    if weight[1:]:
        names.one(reader.title(weight[0]))
    if both := [at for at in labels if at in ids or at in ignored]:
        raise DataError(
            f"{reader.name}: column {reader.title(both[0])!r} is the label, and also under `data.id` or "
            "`data.ignore`. Take it out of that list."
        )
    if len(labels) > len(settings.label_keys) > 0:
        names.one(reader.title(labels[0]))
    named = {
        name: column_of(reader, f"inputs.{name}", each.own_column) for name, each in settings.inputs.items()
    }
    of_named = [
        at for name, each in settings.inputs.items() for at in columns(f"inputs.{name}", each.columns)
    ]
    if both := [at for at in named.values() if at in labels or at in ignored]:
        raise DataError(
            f"{reader.name}: column {reader.title(both[0])!r} is under `data.inputs`, and is also "
            f"{'the label' if both[0] in labels else 'under `data.ignore`'}. Take it out of one."
        )
    taken = {*of_named, *labels, *ids, *ignored, *weight, *reader.labels, *reader.weights}
    inputs = [column for column in titled(reader) if column[1] not in taken]
    if reader.lists_files:
        used = {*group, *reader.file_columns}
        if spare := [name for name, at in inputs if at not in used and reader.names[at]]:
            note(
                f"{reader.name}: only the files are learnt from, and not {some_of(spare)}. To learn from "
                "both, name the files' column under `data.inputs`."
            )
    inputs = inputs if reader.shape is None else []
    categorical = frozenset(columns("categorical", settings.categorical))
    dates = date_formats(reader, reader.reading.dates)
    dates = {
        at: format for at, format in dates.items() if not (at in categorical and at in reader.date_formats)
    }
    texts = tuple(dict.fromkeys(column_of(reader, "text", key) for key in settings.text))
    texts = texts or tuple(
        at for at in reader.free_text if at not in {*labels, *ignored, *categorical, *of_named}
    )
    _check_texts(reader, texts, label=labels, ignore=ignored, weight=weight, categorical=categorical)
    for name, at in list(inputs):
        if is_index(reader, at) and at not in {*categorical, *dates, *texts}:
            note(f"{reader.name}: column {at + 1} is an unnamed index, and is not learnt from.")
            inputs.remove((name, at))
    named_ids = {reader.title(at): at for at in ids}
    return Roles(
        inputs,
        tuple(labels),
        named_ids,
        next(iter(group), None),
        categorical,
        dates,
        next(iter(weight), None),
        texts,
        None if settings.time is None else column_of(reader, "time", settings.time),
        named,
    )


def _check_texts(reader: Reader, texts: tuple[int, ...], **others: Container[int]) -> None:
    if texts and reader.shape is not None:
        raise DataError(
            f"{reader.name}: only its files are learnt from, so `data.text` cannot apply. Remove it."
        )
    for setting, columns in others.items():
        if both := [at for at in texts if at in columns]:
            raise DataError(
                f"{reader.name}: column {reader.title(both[0])!r} is under both `data.text` and "
                f"`data.{setting}`. Take it out of one."
            )
