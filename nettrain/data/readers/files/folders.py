"""Which files of a folder are images or sounds, and which subfolders are splits rather than classes."""

import os
import re
from contextlib import suppress
from pathlib import Path

from nettrain.data.disk.media import start_of
from nettrain.data.readers.files.foreign import FORMATS, foreign_bytes, is_foreign_medium
from nettrain.data.readers.files.packing import is_hidden
from nettrain.data.readers.files.recognition import (
    FIRST_SUFFIXES,
    IMAGE_MAGIC,
    IMAGE_SUFFIXES,
    SOUND_FORMATS,
    SOUND_MAGIC,
    SOUND_SUFFIXES,
)
from nettrain.data.settings import SplitName
from nettrain.errors import DataError
from nettrain.notes import note, warn

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.tsv", "metadata.parquet")
TRANSCRIPTS = ".trans.txt"  # ends the name of each of LibriSpeech's
_SPLIT_WORDS: dict[SplitName, set[str]] = {
    "train": {"train", "training", "trainset"},
    "valid": {"val", "valid", "validation", "validate", "valset", "dev", "eval", "evaluation"},
    "test": {"test", "testing", "testset", "holdout"},
}


def image_files(folder: Path, all_formats: bool, fitted: bool) -> list[str]:
    """Sorted paths, relative to the folder."""
    found = _files_under(folder)
    first_kinds = {name for name in found if name.lower().endswith(FIRST_SUFFIXES)}
    if first_kinds and not all_formats:
        images = first_kinds
    else:
        images = {name for name in found if _is_kind(folder, name, IMAGE_SUFFIXES, IMAGE_MAGIC)}
    others = sorted(set(found) - images)
    if not images:
        foreign = others and foreign_bytes(start_of(folder / others[0]))
        held = f" As for {others[0]}, {foreign}" if foreign else ""
        raise DataError(
            f"{folder} is a folder with no images in it.{held} {FORMATS} For tables, give one file, or a "
            f"pattern such as '{folder / '*.csv'}'."
        )
    kind = "images that can be read" if all_formats else "PNG or JPEG, as the model's images were"
    _report_others(folder, images, others, "image", kind, fitted)
    return sorted(images)


def sound_files(folder: Path, fitted: bool) -> list[str]:
    """Sorted paths, relative to the folder."""
    found = _files_under(folder)
    sounds = {name for name in found if _is_kind(folder, name, SOUND_SUFFIXES, SOUND_MAGIC)}
    if not sounds:
        raise DataError(f"{folder} is a folder with no sounds in it. Give {SOUND_FORMATS} files.")
    _report_others(folder, sounds, sorted(set(found) - sounds), "sound", SOUND_FORMATS, fitted)
    return sorted(sounds)


def _report_others(
    folder: Path, read: set[str], others: list[str], noun: str, kind: str, fitted: bool
) -> None:
    """An example that cannot be read stops a new training, unless a converted copy lies beside it."""
    stems = set() if fitted or not others else {os.path.splitext(name)[0] for name in read}
    for name in others if stems else ():
        if os.path.splitext(name)[0] not in stems and is_foreign_medium(start := start_of(folder / name)):
            raise DataError(f"{folder / name} cannot be read: {foreign_bytes(start)} Or take it out.")
    others = [name for name in others if name not in METADATA and not name.endswith(TRANSCRIPTS)]
    if others:
        note(f"{folder}: {len(others):,} file(s) such as {others[0]} are not {kind}, and are passed over.")
    if lost := sorted({*map(top_folder, others)} - {"", *map(top_folder, read)}):
        warn(f"{folder}: no {noun} was read from {', '.join(lost[:5])}, so there is no such class.")


def class_folders(names: list[str], in_splits: bool) -> list[str]:
    return [top_folder(name.partition("/")[2] if in_splits else name) for name in names]


def top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def split_folders(folder: Path) -> dict[SplitName, Path]:
    """The subfolders such as train, val and test, if that is how the folder is laid out.

    A class may be called `train` too, beside `car` and `bus`. It then has no folder of test images beside it.
    """
    inside, splits = subfolders(folder), dict[SplitName, Path]()
    for path in inside:
        words = set(re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", path.name).lower()))
        for split in (split for split, known in _SPLIT_WORDS.items() if words & known):
            splits.setdefault(split, path)
    if "train" not in splits or len(set(splits.values())) < len(splits):
        return {}
    nested, only_splits = bool(subfolders(splits["train"])), len(splits) == len(inside)
    return splits if nested + only_splits + (len(splits) > 1) >= 2 else {}


def subfolders(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir() and not is_hidden(entry.name))
    return []


def metadata_file(folder: Path) -> Path | None:
    """The table that labels a folder's files. One table may serve all the splits of a set."""
    homes = [folder, *([folder.parent] if folder in split_folders(folder.parent).values() else [])]
    return next((home / name for home in homes for name in METADATA if (home / name).is_file()), None)


def has_metadata(folder: Path) -> bool:
    return bool(metadata_file(folder) or next(folder.rglob(f"*{TRANSCRIPTS}"), None))


def _is_kind(folder: Path, name: str, suffixes: tuple[str, ...], magic: re.Pattern[bytes]) -> bool:
    """The suffix counts too, so that a broken file is an error and not a stray one."""
    return name.lower().endswith(suffixes) or bool(magic.match(start_of(folder / name)))


def _files_under(folder: Path) -> list[str]:
    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: cannot be read: {error.strerror}. Check its permissions.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        above = {os.path.realpath(path) for path in (here, *here.parents)}  # A link to one would never end.
        folders[:] = [
            name for name in folders if not is_hidden(name) and os.path.realpath(here / name) not in above
        ]
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        found += [prefix + name for name in files if not is_hidden(name)]
    return found
