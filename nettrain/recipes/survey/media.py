"""How `init` finds images and sounds: in a table's column, in split folders, or with labels beside them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names, column_of, resolve, titled
from nettrain.data.readers import open_reader, open_table
from nettrain.data.readers.files.embedded import arrow_parts, byte_columns
from nettrain.data.readers.files.folders import has_metadata, metadata_file, split_folders, subfolders
from nettrain.data.readers.files.listed import FileTable, text_of
from nettrain.data.readers.files.locating import folder_of
from nettrain.data.readers.files.metadata import FolderTable
from nettrain.data.readers.files.recognition import IMAGE_SUFFIXES, SOUND_SUFFIXES
from nettrain.data.readers.rows import Reader, Words
from nettrain.data.readers.shards import fixed_folder, is_sharded
from nettrain.data.sequences.steps import SoundSteps
from nettrain.data.settings import DataSettings
from nettrain.data.source import Files, Source
from nettrain.data.training_file import training_request
from nettrain.errors import DataError
from nettrain.notes import note
from nettrain.recipes.sounds import unit_of
from nettrain.spec import Goal

MOST_COLUMNS = 1000  # A wider table is one of features, and would be slow to look through.
LEAST_GROUPS = 6  # With fewer speakers or recordings, a split by them would be too coarse.
_SUBJECT = re.compile(
    r"(?<![a-z])(speaker|spk|client|patient|subject|participant|actor|lesion)[ _]?(id|name)?$", re.I
)


def with_split_folders(settings: DataSettings) -> DataSettings:
    """Held-out images that are in no class's folder, as in a competition, cannot be scored."""
    splits = split_folders(settings.train.path)
    usable: dict[str, Any] = {
        name: Source(path)
        for name, path in splits.items()
        if name == "train" or (getattr(settings, name) is None and (subfolders(path) or metadata_file(path)))
    }
    if splits:
        uses = ", ".join(f"{splits[name].name} is `data.{name}`" for name in splits if name in usable)
        unused = [
            path.name for path in subfolders(settings.train.path) if Source(path) not in usable.values()
        ]
        rest = f" Left out: {', '.join(unused)}." * bool(unused)
        note(f"The subfolders of {settings.train.path} are splits, not classes: {uses}.{rest}")
    return replace(settings, **usable)


def plain_table(settings: DataSettings) -> Reader | None:
    """The training file, if it is a table in which a column may give images or sounds."""
    path, is_settled = (
        settings.train.path,
        settings.files or settings.train.files or settings.sequence or settings.tokens,
    )
    if is_settled or settings.is_running_text or (path.is_dir() and not is_sharded(path)):
        return None
    try:
        table = open_table(settings.train, training_request(settings))
    except DataError:  # Whatever reads it next says so, and knows more of what was meant.
        return None
    return table if table.shape is None else None


def with_files(settings: DataSettings, goal: Goal | None, table: Reader | None) -> DataSettings:
    """Fills in `data.files`, so that the model reads other tables as it read this one."""
    path = settings.train.path
    if settings.train.files or settings.sequence or settings.tokens or settings.is_running_text:
        return settings
    if path.is_dir() and not is_sharded(path):
        if not has_metadata(path):
            return settings
    elif not settings.files:
        if not (column := table and _file_column(settings, table)):
            return settings
        note(
            f"Column {column!r} gives each row's image or sound, so it is `data.files`. To learn from the "
            "other columns instead, put it under `data.id`."
        )
        settings = replace(settings, files=Files(column))
    reader: Any = open_reader(settings.train, replace(training_request(settings), shape=(1, 1, 1)))
    if not isinstance(listing := getattr(reader, "listing", None), FileTable):
        return settings
    keys = _with_stretches(reader) if isinstance(reader, SoundSteps) else listing.keys
    if isinstance(listing.reader, FolderTable):
        if metadata_file(path):
            _check_label(settings, listing.reader, goal)
        else:
            settings = _with_transcripts(settings, listing.reader, goal)
        keys = replace(keys, column=listing.reader.title(listing.reader.column))
    return replace(settings, files=keys, group=settings.group or _subject_column(settings, listing))


def _file_column(settings: DataSettings, table: Reader) -> str | None:
    """The one that holds images or sounds, or the paths of some that exist."""
    if len(table.names) > MOST_COLUMNS:
        return None
    try:
        names = Names(titled(table), table.name)
        given = (*settings.label_keys, *settings.id, *settings.ignore, *settings.categorical, *settings.text)
        taken = {at for key in given for at in resolve(table, names, "label", key)}
        free = [at for at in range(len(table.names)) if at not in taken and at not in table.lists]
        stored = byte_columns(arrow_parts(settings.train, table))
        found = [at for at in free if table.names[at] in stored]
        first = None if found else next(table.chunks(free, (), whole=False), None)
    except DataError:  # Whatever reads the table next says so, and knows more of what was meant.
        return None
    home = fixed_folder(settings.train.path.parent)
    for at, column in sorted(first.columns.items()) if first else ():
        cells = list(filter(None, column.values)) if isinstance(column, Words) else []
        paths = [cell for cell in cells if cell.lower().endswith(IMAGE_SUFFIXES + SOUND_SUFFIXES)]
        if 2 * len(paths) > len(cells) and folder_of(paths, home, settings.train.path.name) is not None:
            found.append(at)
    if found[1:]:
        raise DataError(
            f"{table.name}: the columns {some_of(map(table.title, found))} each give images or sounds, and a "
            "network learns from one. Name it as `data.files`, or put them all under `data.ignore`."
        )
    return table.title(found[0]) if found else None


def _with_transcripts(settings: DataSettings, folder: FolderTable, goal: Goal | None) -> DataSettings:
    """For LibriSpeech's layout."""
    if settings.label not in (None, "text") or goal not in (None, "transcripts"):
        return settings
    unit = settings.label_tokens or unit_of(text_of(folder, folder.names.index("text")))
    return replace(settings, label="text", label_tokens=unit)


def _check_label(settings: DataSettings, folder: FolderTable, goal: Goal | None) -> None:
    """The subfolders may be classes, or only the folds or the sources of a set."""
    others = [name for name, at in titled(folder.table) if at != folder.column]
    if others and settings.label is None and not folder.has_label and goal != "optional":
        raise DataError(
            f"{folder.table.name} has the columns {some_of(others)}. Give the one to predict as --label or, "
            "for the subfolders, `--label label`."
        )


def _with_stretches(reader: Any) -> Files:
    from nettrain.data.sounds.stretches import find_stretches

    keys: Files = reader.listing.keys
    if keys.start is None and (found := find_stretches(reader.listing, reader.files)):
        note(f"Each row is the stretch of its recording that begins at its {found.start!r}.")
        return found
    return keys


def _subject_column(settings: DataSettings, listing: FileTable) -> str | None:
    """One that names a speaker, a patient or a recording. A network would know its other rows again."""
    table = listing.reader
    labels = [column_of(table, "label", key) for key in settings.label_keys] or table.labels
    if not labels or isinstance(settings.valid, Source) or labels[0] in table.lists:
        return None
    label = text_of(table, labels[0])
    named = [
        at
        for at, name in enumerate(table.names)
        if _SUBJECT.search(name) and at not in {*labels, *table.lists}
    ]
    for at in [*named, *[listing.at] * (not listing.files.in_memory)]:
        subjects = listing.cells if at == listing.at else text_of(table, at)
        if not LEAST_GROUPS <= len(subjects.values) < len(subjects.codes):
            continue
        # A class that has one subject alone, as when speakers are to be told apart, could not be validated.
        subjects_of = np.bincount(np.unique(np.c_[label.codes, subjects.codes], axis=0)[:, 0])
        are_classes = 2 * len(label.values) <= len(label.codes) and not settings.label_tokens
        if not are_classes or (subjects_of[label.codes] > 1).mean() > 0.9:
            note(f"Rows with the same {table.title(at)!r} stay in one split, so it is `data.group`.")
            return table.title(at)
    return None
