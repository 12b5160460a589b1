"""What each column is for: by the settings in the training file, and by likeness to it in others."""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace

from nettrain.data.columns.matching import some_of
from nettrain.data.readers.rows import Reader, fold
from nettrain.data.settings import ColumnKey, DataSettings
from nettrain.errors import DataError, suggestion
from nettrain.notes import note

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")  # what pandas calls a saved index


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


@dataclass(frozen=True)
class Schema:
    """The columns of the training file."""

    columns: tuple[str, ...]
    named: bool
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    twins: dict[str, list[str]] = field(default_factory=dict)  # the role of each column that shares a name
    weight: str | None = None  # a column that serves for nothing else, so that other files can do without it

    @classmethod
    def of(cls, reader: Reader, roles: Roles, used: Container[int]) -> "Schema":
        """Of the columns that could be learnt from, those that are `used` were not empty."""
        columns = tuple(reader.title(at) for at in range(_width(reader)) if at not in reader.labels)
        role_of = {at: "input" for _, at in roles.inputs if at in used}
        role_of |= dict.fromkeys(roles.ids.values(), "id") | dict.fromkeys(roles.labels, "label")
        twins = {
            name: [role_of.get(at, "none") for at in places]
            for name, places in Names(_titled(reader), reader.name).exact.items()
            if len(places) > 1 and role_of.keys() & places
        }
        weight = None if roles.weight is None or roles.weight in role_of else reader.title(roles.weight)
        return cls(
            columns, reader.named, tuple(map(reader.title, roles.labels)), tuple(roles.ids), twins, weight
        )

    def with_twins(self, settings: DataSettings) -> "Schema":
        """For a record of the first release, which has none. Only a position could set a twin apart."""
        keys = {"none": settings.ignore, "id": settings.id, "label": settings.label_keys}
        role_of = {
            key - 1 if key > 0 else len(self.columns) + key: role
            for role, given in keys.items()
            for key in given
            if isinstance(key, int)
        }
        twins = {
            name: [role_of.get(at, "input") for at in places]
            for name, places in Names([(name, at) for at, name in enumerate(self.columns)], "").exact.items()
            if len(places) > 1 and role_of.keys() & places
        }
        return replace(self, twins=twins)


def _width(reader: Reader) -> int:
    return len(reader.names) - reader.padding


def _titled(reader: Reader) -> list[tuple[str, int]]:
    return [(reader.title(at), at) for at in range(len(reader.names))]


class Names:
    """Looks columns up by name: as it is spelt, or else in another letter case."""

    def __init__(self, columns: list[tuple[str, int]], file: str) -> None:
        self.file = file
        self.exact: dict[str, list[int]] = {}
        self.folded: dict[str, list[int]] = {}
        for name, at in columns:
            self.exact.setdefault(name, []).append(at)
            self.folded.setdefault(fold(name), []).append(at)

    def every(self, name: str) -> list[int]:
        return self.exact.get(name) or self.folded.get(fold(name), [])

    def one(self, name: str) -> int | None:
        found = self.every(name)
        if len(found) > 1:
            raise DataError(
                f"{self.file}: columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. "
                "Rename one, or leave both out with `data.ignore`."
            )
        return found[0] if found else None


def resolve(reader: Reader, names: Names, setting: str, key: ColumnKey) -> list[int]:
    """The columns that a name or position in the settings means."""
    width = _width(reader)
    if isinstance(key, str):
        if found := names.every(key):
            return found
        if not reader.is_table:
            advice = "Its inputs are not columns with names; remove the key."
        elif reader.named:
            advice = suggestion(key, map(reader.title, range(width)))
        else:
            advice = f"No header was found, so give a position from 1 to {width}, or set `data.header`."
        raise DataError(f"{reader.name} has no column {key!r}, which `data.{setting}` names. {advice}")
    if not reader.is_table and (setting, key) != ("label", 1):
        raise DataError(
            f"{reader.name}: its inputs are not columns, so `data.{setting}: {key}` cannot apply. "
            "Remove the key."
        )
    width -= len(reader.labels) if reader.is_table else 0
    at = key - 1 if key > 0 else width - reader.appended + key
    namesakes = [other for other in names.every(str(key)) if other != at]
    if namesakes and not 0 <= at < width:  # A year, say, which is too large to be a position.
        return namesakes
    if namesakes:
        raise DataError(
            f"{reader.name}: `data.{setting}: {key}` is a position, but column {namesakes[0] + 1} "
            f"is called {key}. "
            f"Give the name of the column you mean in quotes, as in \"data.{setting}='{key}'\"."
        )
    if not 0 <= at < width:
        advice = f"Give a position from 1 to {width}." if reader.is_table else "Remove the key."
        if reader.is_table and not reader.named:
            advice += " If it is a name, set `data.header: true`, since no header was found."
        raise DataError(f"{reader.name} has no column {key}, which `data.{setting}` names. {advice}")
    return [at]


def column_of(reader: Reader, setting: str, key: ColumnKey) -> int:
    """For a setting that takes one column."""
    names = Names(_titled(reader), reader.name)
    first, *namesakes = resolve(reader, names, setting, key)
    if namesakes:
        names.one(reader.title(first))
    return first


def date_formats(reader: Reader, dates: dict[ColumnKey, str] | None) -> dict[int, str]:
    """Those of the settings outrank those that the file declares."""
    names = Names(_titled(reader) if dates else [], reader.name)
    given = {
        at: format for key, format in (dates or {}).items() for at in resolve(reader, names, "dates", key)
    }
    return {**reader.date_formats, **given}


def training_roles(reader: Reader, settings: DataSettings) -> Roles:
    names = Names(_titled(reader), reader.name)

    def columns(setting: str, keys: tuple[ColumnKey, ...]) -> list[int]:
        return list(dict.fromkeys(at for key in keys for at in resolve(reader, names, setting, key)))

    labels = columns("label", settings.label_keys) or list(reader.labels)
    ids = columns("id", settings.id) or list(reader.ids)
    ignored = columns("ignore", settings.ignore)
    group = columns("group", () if settings.group is None else (settings.group,))
    weight = columns("weight", () if settings.weight is None else (settings.weight,))
    if weight[1:]:
        names.one(reader.title(weight[0]))
    if both := [at for at in labels if at in ids or at in ignored]:
        raise DataError(
            f"{reader.name}: column {reader.title(both[0])!r} is the label, and also under `data.id` or "
            "`data.ignore`. Take it out of that list."
        )
    if len(labels) > len(settings.label_keys) > 0:
        names.one(reader.title(labels[0]))
    taken = {*labels, *ids, *ignored, *weight, *reader.labels}
    inputs = [column for column in _titled(reader) if column[1] not in taken]
    if reader.lists_files:
        used = {*group, *reader.ids}
        if spare := [name for name, at in inputs if at not in used and reader.names[at]]:
            kind = "sounds" if len(reader.shape or ()) == 1 else "images"
            note(f"{reader.name}: only the {kind} are learnt from, and not {some_of(spare)}.")
    inputs = inputs if reader.shape is None else []
    categorical = frozenset(columns("categorical", settings.categorical))
    dates = date_formats(reader, reader.reading.dates)
    dates = {
        at: format for at, format in dates.items() if not (at in categorical and at in reader.date_formats)
    }
    texts = tuple(dict.fromkeys(column_of(reader, "text", key) for key in settings.text))
    _check_texts(reader, texts, label=labels, ignore=ignored, weight=weight, categorical=categorical)
    for name, at in list(inputs):
        if _is_index(reader, at) and at not in {*categorical, *dates, *texts}:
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


def _is_index(reader: Reader, at: int) -> bool:
    return reader.named and (
        (at == 0 and not reader.names[0]) or bool(_INDEX_NAME.fullmatch(reader.names[at]))
    )


def matching_roles(reader: Reader, schema: Schema, needed: tuple[str, ...] | None) -> Roles:
    """`needed` names the model's input columns, or is None if it learnt from a matrix."""
    if reader.shape is not None:
        own = Names(_titled(reader), reader.name)
        ids = {reader.title(at): at for at in reader.ids}
        ids |= {name: at for name in schema.ids if (at := own.one(name)) is not None}
        listed = [at for name in schema.labels if reader.lists_files and (at := own.one(name)) is not None]
        return Roles([], reader.labels or tuple(listed if len(listed) == len(schema.labels) else ()), ids)
    columns = [column for column in _titled(reader) if column[1] not in reader.labels]
    if needed is None:
        columns = [(name, at) for name, at in columns if at < _width(reader) and not _is_index(reader, at)]
    elif not (reader.named and schema.named):
        columns = _by_position(reader, schema, needed)
    inputs, label_columns, id_columns = (_in_role(columns, schema, role) for role in ("input", "label", "id"))
    names = Names(label_columns, reader.name)
    found = [at for name in schema.labels if (at := names.one(name)) is not None]
    names = Names(id_columns, reader.name)
    labels = reader.labels or (tuple(found) if len(found) == len(schema.labels) else ())
    ids = {name: at for name in schema.ids if (at := names.one(name)) is not None}
    taken = {*found, *ids.values()}
    return Roles([column for column in inputs if column[1] not in taken], labels, ids)


def _in_role(columns: list[tuple[str, int]], schema: Schema, role: str) -> list[tuple[str, int]]:
    """Columns that shared a name in the training file keep their roles by their order."""
    unfit = set()
    for twin, roles in schema.twins.items():
        places = [at for name, at in columns if fold(name) == fold(twin)]
        orders = (roles, [each for each in roles if each != "label"], ["input"] * ("input" in roles))
        order = next((order for order in orders if len(order) == len(places)), [role] * len(places))
        unfit |= {at for at, own in zip(places, order, strict=True) if own != role}
    return [column for column in columns if column[1] not in unfit]


def _by_position(reader: Reader, schema: Schema, needed: tuple[str, ...]) -> list[tuple[str, int]]:
    """The training file's columns in its order: all of them, all but the labels, the weight or both, or the
    inputs alone."""
    inputs = set(needed)
    unlabelled = [name for name in schema.columns if name not in schema.labels]
    unweighted, neither = (
        [name for name in order if name != schema.weight] for order in (schema.columns, unlabelled)
    )
    orders = [
        list(schema.columns),
        unweighted,
        unlabelled,
        neither,
        [name for name in schema.columns if name in inputs],
    ]
    most = len(reader.names) - len(reader.labels)
    fitting = [order for order in orders if most - reader.padding <= len(order) <= most]
    if not fitting:
        raise DataError(
            f"{reader.name} has {most - reader.padding:,} columns and is matched by position, but "
            "the training "
            f"file has {len(schema.columns):,}, or {len(unlabelled):,} without labels: "
            f"{some_of(schema.columns)}. "
            "Give the same columns in the same order."
        )
    if schema.weight and len(unweighted) == len(unlabelled) and unweighted in fitting:
        if any(
            a != b and (a in neither or b in neither) for a, b in zip(unweighted, unlabelled, strict=True)
        ):
            raise DataError(
                f"{reader.name} has no header and lacks one column, which may be the label or the weight "
                f"{schema.weight!r}. Add a header, or give both columns or neither."
            )
        fitting.remove(unlabelled)  # The inputs lie alike either way, and only a label can be of use.
    if any(order != fitting[0][: len(order)] for order in fitting):
        raise DataError(
            f"{reader.name} has no header and its last column is empty, so it is unclear whether "
            "it has labels. "
            "Remove the separator at the end of each line, or fill in a cell of that column."
        )
    if schema.named and reader.separator:
        note(f"{reader.name} has no header, so its columns are taken to be {some_of(fitting[0])}.")
    return [(name, at) for at, name in enumerate(fitting[0])]
