"""Which files of a folder are images, and which of its subfolders are splits rather than classes."""

import os
import re
from contextlib import suppress
from pathlib import Path

from nettrain.data.readers.files.foreign import FORMATS, foreign_bytes
from nettrain.data.readers.files.packing import is_hidden
from nettrain.data.readers.files.recognition import IMAGE_MAGIC
from nettrain.data.settings import SplitName
from nettrain.errors import DataError
from nettrain.notes import note, warn

_FIRST_SUFFIXES = (".png", ".jpg", ".jpeg")  # all that revision 1 of the reading rules takes
_SUFFIXES = (*_FIRST_SUFFIXES, ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm")
_SPLIT_WORDS: dict[SplitName, set[str]] = {
    "train": {"train", "training", "trainset"},
    "valid": {"val", "valid", "validation", "validate", "valset", "dev", "eval", "evaluation"},
    "test": {"test", "testing", "testset", "holdout"},
}


def image_files(folder: Path, revision: int) -> list[str]:
    """Sorted paths, relative to the folder."""
    found = _files_under(folder)
    first_kinds = {name for name in found if name.lower().endswith(_FIRST_SUFFIXES)}
    if revision == 1 and first_kinds:
        images = first_kinds
    else:
        images = {name for name in found if _is_image(folder, name)}
    others = sorted(set(found) - images)
    if not images:
        foreign = others and foreign_bytes(_start_of(folder / others[0]))
        held = f" As for {others[0]}, {foreign}" if foreign else ""
        raise DataError(
            f"{folder} is a folder with no images in it.{held} {FORMATS} For tables, give one file, or a "
            f"pattern such as '{folder / '*.csv'}'."
        )
    if others:
        kind = "PNG or JPEG, as the model's images were" if revision == 1 else "images that can be read"
        note(f"{folder}: {len(others):,} file(s) such as {others[0]} are not {kind}, and are passed over.")
    if lost := sorted({*map(top_folder, others)} - {"", *map(top_folder, images)}):
        warn(f"{folder}: no image was read from {', '.join(lost[:5])}, so there is no such class.")
    return sorted(images)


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


def _is_image(folder: Path, name: str) -> bool:
    """The suffix counts too, so that a broken image is an error and not a stray file."""
    return name.lower().endswith(_SUFFIXES) or bool(IMAGE_MAGIC.match(_start_of(folder / name)))


def _start_of(path: Path) -> bytes:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(1024)
    return b""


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
