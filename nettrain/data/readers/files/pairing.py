"""Finds each picture's mask in a folder, by the picture's name."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nettrain.data.readers.files.folders import image_files
from nettrain.data.readers.rows import fold
from nettrain.errors import DataError
from nettrain.notes import note, without_notes

_ENDING = re.compile(r"[-_. ][a-z]+$")  # as in cat_mask.png


def from_common_folder(paths: Sequence[Path]) -> tuple[Path, list[str]]:
    """The deepest folder that holds all the files, and their paths from it."""
    whole = [os.path.abspath(path) for path in paths]
    common = os.path.commonpath(set(map(os.path.dirname, whole)))
    return Path(common), [os.path.relpath(path, common) for path in whole]


def masks_named(pictures: Sequence[str], folder: Path) -> list[str | None]:
    """Paths from `folder`. A mask has its picture's name, perhaps with a word such as _mask."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give that of the masks as `data.masks.folder`.")
    exact, shortened = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in image_files(folder, all_formats=True, fitted=True):
        for stem in _stems(name):
            exact[stem].append(name)
            shortened[_ENDING.sub("", stem)].append(name)
    found, owners = list[str | None](), dict[str, str]()
    for picture in pictures:
        stems = _stems(picture)
        mask, *others = next(
            (each[stem] for stem in stems for each in (exact, shortened) if stem in each), [""]
        )
        if others:
            raise DataError(
                f"{folder}: both {mask} and {others[0]} could be the mask of {picture}. Keep one."
            )
        if mask and owners.setdefault(mask, picture) != picture:
            raise DataError(
                f"{folder / mask} could be the mask of both {owners[mask]} and {picture}. Put the masks in "
                "the same subfolders as their pictures, or name them in a column."
            )
        found.append(mask or None)
    return found


def folder_for(pictures: Path, names: Sequence[str], masks: Path, trained_on: Path) -> Path:
    """Finds the folder of the masks of `pictures`, given that `masks` had those of the folder `trained_on`.

    Both train/images and test/images may hold a 1.png, and only the first goes with train/masks/1.png.
    """
    if pictures == trained_on or not trained_on.is_dir() or pictures.is_relative_to(trained_on):
        return masks
    ours, theirs = (re.findall(r"[^\W_]+", str(each)) for each in (pictures, trained_on))
    likely = [Path(os.path.normpath(pictures / os.path.relpath(masks, trained_on)))]
    if (
        len(ours) == len(theirs)
        and len(words := {(a, b) for a, b in zip(theirs, ours, strict=True) if a != b}) == 1
    ):
        ((old, new),) = words
        likely.append(Path(re.sub(rf"(.*)(?<![^\W_]){old}(?![^\W_])", rf"\g<1>{new}", str(masks))))
    if own := next((each for each in likely if each not in (masks, pictures) and each.is_dir()), None):
        note(f"The masks of {pictures} are read from {own}.")
        return own
    with without_notes():
        trained = {_stems(name)[-1]: name for name in image_files(trained_on, all_formats=True, fitted=True)}
    for name in names:
        twin = trained.get(_stems(name)[-1])
        if twin and (trained_on / twin).read_bytes() != (pictures / name).read_bytes():
            raise DataError(
                f"{pictures / name} has the name of another picture, {trained_on / twin}, whose mask is in "
                f"{masks}. Give these pictures' own masks as `data.masks.folder`, or in a config as "
                "`{file: PICTURES, masks: {folder: MASKS}}`."
            )
    return masks


def _stems(name: str) -> list[str]:
    """Returns the name without its suffix, both with its subfolders and without."""
    stem = fold(os.path.splitext(name)[0])
    return list(dict.fromkeys([stem, os.path.basename(stem)]))
