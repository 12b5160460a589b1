"""Finds a table's columns of images or sounds, and makes a named input of each."""

import re
from collections.abc import Callable, Container
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from nettrain.data.columns.names import columns_of
from nettrain.data.columns.roles import training_roles
from nettrain.data.disk.media import start_of
from nettrain.data.inputs.settings import InputSettings
from nettrain.data.keys import ColumnKey
from nettrain.data.readers import open_table
from nettrain.data.readers.files.embedded import arrow_parts, byte_columns, embedded_files
from nettrain.data.readers.files.locating import folder_of
from nettrain.data.readers.files.recognition import IMAGE_SUFFIXES, SOUND_MAGIC, SOUND_SUFFIXES, are_sounds
from nettrain.data.readers.media import home_folder, open_filled
from nettrain.data.readers.rows import Reader, Request, Words
from nettrain.data.readers.shards import is_sharded
from nettrain.data.settings import DataSettings
from nettrain.data.training_file import training_request
from nettrain.errors import DataError
from nettrain.layers.augment import Augment
from nettrain.notes import note
from nettrain.recipes.choosing import decoding_for
from nettrain.recipes.recipe import RESERVED_NAMES, Keys
from nettrain.recipes.survey.columns import key_of
from nettrain.recipes.survey.media import subject_column, with_stretches
from nettrain.recipes.survey.sequence_layout import with_layout
from nettrain.spec import Goal

MOST_COLUMNS = 1000  # A wider table is one of features, and would be slow to look through.


class Medium(NamedTuple):
    kind: str  # of input
    keys: tuple[str, ...]  # of `data`, which move to such an input
    refuses: Callable[[Augment], object]


IMAGES = Medium("image", ("shape", "resize"), lambda augment: augment.masks)
SOUNDS = Medium("sound", ("audio", "window"), lambda augment: augment.changes_images)


def plain_table(settings: DataSettings) -> Reader | None:
    """The training file, if it is a table in which a column may give images or sounds."""
    path = settings.train.path
    is_settled = settings.files or settings.train.files or settings.sequence or settings.tokens
    if is_settled or (path.is_dir() and not is_sharded(path)):
        return None
    try:
        table = open_table(settings.train, training_request(settings))
    except DataError:  # Whatever reads it next says so, and knows more of what was meant.
        return None
    return table if table.shape is None else None


def file_columns(settings: DataSettings, table: Reader) -> dict[ColumnKey, Medium]:
    """Finds the columns without a role that hold files or existing paths, and what those are."""
    if len(table.names) > MOST_COLUMNS:
        return {}
    given = (*settings.label_keys, *settings.id, *settings.ignore, *settings.categorical, *settings.text)
    given += tuple(key for each in settings.inputs.values() for key in each.columns)
    try:
        taken = {*columns_of(table, "label", given), *table.lists}
        free = [at for at in range(len(table.names)) if at not in taken]
        stored = byte_columns(parts := arrow_parts(settings.train, table))
        found = {at: _medium_in(parts, table.names[at]) for at in free if table.names[at] in stored}
        rest = [at for at in free if at not in found]
        first = next(table.chunks(rest, (), whole=False), None) if rest else None
    except DataError:  # Whatever reads the table next says so, and knows more of what was meant.
        return {}
    home = home_folder(settings.train, table)
    for at, column in first.columns.items() if first else ():
        cells = (
            [cell for cell in column.values if cell and cell not in table.missing]
            if isinstance(column, Words)
            else []
        )
        paths = [cell for cell in cells if cell.lower().endswith(IMAGE_SUFFIXES + SOUND_SUFFIXES)]
        if 2 * len(paths) > len(cells) and folder_of(paths, home, settings.train.path.name) is not None:
            found[at] = SOUNDS if are_sounds(paths) else IMAGES
    return {key_of(table, at): found[at] for at in sorted(found)}


def _medium_in(parts: list[Any], column: str) -> Medium:
    names, contents = embedded_files(parts, column)
    first = next(map(start_of, contents.values()), b"")
    return SOUNDS if are_sounds(list(filter(None, names))) or SOUND_MAGIC.match(first) else IMAGES


def with_inputs(settings: DataSettings, table: Reader, columns: dict[ColumnKey, Medium]) -> DataSettings:
    """Each of the columns as a named input. What the user has set for images or sounds moves there."""
    inputs, group, moved, augment = dict(settings.inputs), settings.group, Keys(), settings.augment
    for column, medium in columns.items():
        kind, own = medium.kind, list(medium.keys)
        bare = InputSettings(**Keys({kind: column}))
        if (reader := _open(settings, table, bare)) is None:
            continue
        keys = with_stretches(reader)
        if augment and not medium.refuses(augment):
            own.append("augment")
        moved |= dict.fromkeys(own)
        given: Keys = (
            vars(keys) | {key: getattr(settings, key) for key in own} | {"column": None, kind: column}
        )
        inputs[_name(column, kind, inputs)] = InputSettings(**given)
        group = group or subject_column(settings, reader.listing)
    # A speaker's name would be new on every row that is predicted, so there is nothing to learn from it.
    hidden = [group] if group and group != settings.group and group not in (*columns, *settings.id) else []
    settings = replace(settings, inputs=inputs, group=group, ignore=(*settings.ignore, *hidden), **moved)
    settings = with_layout(settings)
    if settings.sequence is None:
        lists = [key_of(table, at) for _, at in training_roles(table, settings).inputs if at in table.lists]
        for key in lists:
            note(f"Column {key!r} holds lists that are not vectors, so it is not learnt from.")
        settings = replace(settings, ignore=(*settings.ignore, *lists))
    return settings


def with_named_decoding(settings: DataSettings, table: Reader, goal: Goal | None) -> DataSettings:
    """Chooses the shape of each named image, and the features of each named sound."""
    inputs = dict(settings.inputs)
    for name, keys in settings.inputs.items():
        reader = _open(settings, table, keys) if keys.image or keys.sound else None
        inputs[name] = replace(keys, **decoding_for(reader, keys, settings, goal))
    return replace(settings, inputs=inputs)


def _open(settings: DataSettings, table: Reader, keys: InputSettings) -> Any:
    """A reader of the files in that input's column, or None if it is empty. Nothing is decoded yet."""
    request = Request(replace(table.reading, files=keys.files, resize=None), shape=(1, 1, 1))
    return open_filled(settings.train, table, request, sounds=keys.sound is not None)[0]


def _name(column: ColumnKey, kind: str, taken: Container[str]) -> str:
    """The column's own name, as far as it is an identifier."""
    stem = "_".join(re.findall("[a-z0-9]+", str(column).lower()))[:30]
    stem = stem if stem.isidentifier() and not stem.endswith("_features") else kind
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken and name not in RESERVED_NAMES)
