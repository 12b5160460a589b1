"""Finds the folder that holds the files which a table names."""

import os
from collections.abc import Sequence
from pathlib import Path

from nettrain.data.readers.files.folders import subfolders
from nettrain.errors import DataError

_SAMPLE = 20  # of the names, which are looked for in each folder
# Folders for tables alone. Beside any other lie unrelated sets, whose files may have the same names.
_TABLE_FOLDERS = ("meta", "annotation", "label")
_MOST_SUBFOLDERS = 100  # More are classes or speakers, and too many to search.


def spelt(folder: Path, cell: str) -> str | None:
    """The cell as the path of a file from `folder`, if there is one."""
    spellings = (cell, cell.replace("\\", "/"))  # The second is for a table that was made on Windows.
    return next((name for name in spellings if os.path.isfile(os.path.join(folder, name))), None)


def folder_of(cells: Sequence[str], home: Path, table_name: str, usual: str | None = None) -> str | None:
    """The folder that holds the files, as a path from `home`, the table's own. None if there is none.

    `usual` is that of a model's training files. Since train/1.jpg and test/1.jpg may both exist, a folder
    that is called after the table outranks it.
    """
    sample = cells[:: 1 + len(cells) // _SAMPLE]

    def held(folder: str) -> int:
        return sum(spelt(home / folder, cell) is not None for cell in sample)

    if held("") > (held(usual) if usual else 0) or (usual and any(map(os.path.isabs, sample))):
        return ""
    counts = {folder: held(folder) for folder in [*filter(None, [usual]), *_nearby(home)]}
    best = [folder for folder, count in counts.items() if count == max(counts.values()) > 0]
    stem = table_name.partition(".")[0].lower()
    namesakes = [folder for folder in best if stem and stem in folder.lower()]
    if usual in (best := namesakes or best):
        return usual
    if len({(home / folder).resolve() for folder in best}) > 1:
        raise DataError(
            f"{home / table_name}: files such as {sample[0]} are in both {home / best[0]} and "
            f"{home / best[1]}. Say which with `data.files.folder`, or put it in the paths."
        )
    return next(iter(best), None)


def _nearby(home: Path) -> list[str]:
    """Common Voice has them in clips/, Kaggle in train/train/, and ESC-50 in ../audio."""

    def inside(folder: str) -> list[str]:
        found = subfolders(home / folder)
        return [os.path.join(folder, path.name) for path in found] if len(found) <= _MOST_SUBFOLDERS else []

    children = inside("")
    beside = ["..", *inside("..")] if home.absolute().name.lower().startswith(_TABLE_FOLDERS) else []
    return [*children, *(each for child in children for each in inside(child)), *beside]
