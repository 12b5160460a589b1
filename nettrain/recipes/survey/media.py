"""How `init` finds images and sounds: in `data.files`, in split folders, or with labels beside them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import column_of, titled
from nettrain.data.readers import holds_image_files, open_reader
from nettrain.data.readers.files.folders import has_metadata, metadata_file, split_folders, subfolders
from nettrain.data.readers.files.listed import FileTable, text_of
from nettrain.data.readers.files.metadata import FolderTable
from nettrain.data.readers.rows import Words
from nettrain.data.readers.sequences.steps import SoundSteps
from nettrain.data.readers.shards import is_sharded
from nettrain.data.settings import DataSettings
from nettrain.data.source import Files, Source
from nettrain.data.training_file import training_request
from nettrain.errors import DataError
from nettrain.notes import note
from nettrain.recipes.choosing import decoding_for
from nettrain.recipes.sounds import unit_of
from nettrain.spec import Goal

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
        rest = f" Left out: {', '.join(unused)}." if unused else ""
        note(f"The subfolders of {settings.train.path} are splits, not classes: {uses}.{rest}")
    return replace(settings, **usable)


def with_files(settings: DataSettings, goal: Goal | None) -> DataSettings:
    """Fills in `data.files`, so that the model reads other tables as it read this one."""
    path = settings.train.path
    if settings.train.files:
        return settings
    if path.is_dir() and not is_sharded(path):
        if not has_metadata(path):
            return settings
    elif not settings.files:
        return settings
    reader: Any = open_reader(settings.train, replace(training_request(settings), shape=(1, 1, 1)))
    if not isinstance(listing := getattr(reader, "listing", None), FileTable):
        return settings
    keys = with_stretches(reader)
    if isinstance(listing.reader, FolderTable):
        if metadata_file(path):
            _check_label(settings, listing.reader, goal)
        else:
            settings = _with_transcripts(settings, listing.reader, goal)
        keys = replace(keys, column=listing.reader.title(listing.reader.column))
    return replace(settings, files=keys, group=settings.group or subject_column(settings, listing))


def with_decoding(settings: DataSettings, goal: Goal | None) -> DataSettings:
    """If the training rows are images or sounds, with the keys by which they are decoded."""
    if not (settings.train.path.is_dir() or holds_image_files(settings)):
        return settings
    reader = open_reader(settings.train, replace(training_request(settings), shape=(1, 1, 1)))
    return replace(settings, **decoding_for(reader, settings, settings, goal))


def _with_transcripts(settings: DataSettings, folder: FolderTable, goal: Goal | None) -> DataSettings:
    """Makes the transcripts of LibriSpeech's layout the label."""
    if settings.label not in (None, "text") or goal not in (None, "transcripts"):
        return settings
    unit = settings.label_tokens or unit_of(text_of(folder, folder.names.index("text")))
    return replace(settings, label="text", label_tokens=unit)


def _check_label(settings: DataSettings, folder: FolderTable, goal: Goal | None) -> None:
    """The subfolders may be classes, or only the folds or the sources of a set."""
    others = [name for name, at in titled(folder.table) if at != folder.column]
    if others and settings.label is None and not folder.has_label and goal not in ("optional", "masks"):
        raise DataError(
            f"{folder.table.name} has the columns {some_of(others)}. Give the one to predict as --label or, "
            "for the subfolders, `--label label`."
        )


def with_stretches(reader: Any) -> Files:
    """Where its files are and, of sounds, which columns say what stretch of one each row is."""
    listing: FileTable = reader.listing
    keys, files = listing.keys, reader.files
    if not isinstance(reader, SoundSteps):
        return keys
    from nettrain.data.readers.sounds.stretches import find_stretches

    if keys.start is None and (found := find_stretches(listing, files)):
        note(f"Each row is the stretch of its recording that begins at its {found.start!r}.")
        return found
    return keys


def subject_column(settings: DataSettings, listing: FileTable) -> str | None:
    """One that names a speaker, a patient or a recording. A network would know its other rows again."""
    table = listing.reader
    labels = [column_of(table, "label", key) for key in settings.label_keys] or table.labels
    labels = () if settings.has_masks else labels
    if (
        not (labels or settings.has_masks)
        or isinstance(settings.valid, Source)
        or {*labels[:1]} & {*table.lists}
    ):
        return None
    label = text_of(table, labels[0]) if labels else Words([""], np.zeros(len(listing.files), int))
    named = [
        at
        for at, name in enumerate(table.names)
        if _SUBJECT.search(name) and at not in {*labels, *table.lists}
    ]
    for at in [*named, *([listing.at] if not listing.files.in_memory else [])]:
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
