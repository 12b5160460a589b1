"""Tells texts to classify from tables, images and sounds."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from nettrain.errors import DataError
from nettrain.notes import note

LABEL_PREFIX = "__label__"
_LABEL = re.compile(rf"(^|\s){LABEL_PREFIX}[^\s,;|]+(\s|$)")
_TEXT_HEADER = re.compile(r"""(^|[,;\t|])\s*["']?text["']?\s*($|[,;\t|])""", re.IGNORECASE)


def looks_like_fasttext(lines: list[str]) -> bool:
    """A table may hold such labels too, but it has a header or, between tabs, further columns."""
    marked = [bool(_LABEL.search(line)) for line in lines]
    is_table = all(len(_LABEL.sub("", line).strip().split("\t")) > 1 for line in lines)
    return marked[:1] == [True] and 2 * sum(marked) > len(marked) and not is_table


def has_text_column(lines: list[str]) -> bool:
    """Whether a file for a model of plain texts is a table of them."""
    return bool(lines and _TEXT_HEADER.search(lines[0]))


def holds_texts(folder: Path, other_suffixes: tuple[str, ...]) -> bool:
    """Whether most of its files are .txt files. Beside images or sounds, those are only annotations."""
    lead = 0
    for name in map(str.lower, _files_under(folder)):
        if name.endswith(other_suffixes):
            return False
        lead += 1 if name.endswith(".txt") else -1
    return lead > 0


def text_files(folder: Path) -> list[str]:
    """Sorted paths, relative to the folder."""
    found = sorted(_files_under(folder))
    texts = [name for name in found if name.lower().endswith(".txt")]
    if not texts:
        raise DataError(f"{folder} is a folder with no texts in it. Give a .txt file for each.")
    if others := sorted(set(found) - set(texts)):
        note(
            f"{folder}: {len(others):,} file(s) such as {others[0]} are not .txt files, and are passed over."
        )
    return texts


def _files_under(folder: Path) -> Iterator[str]:
    """Lists the files at any depth, but for hidden ones."""
    return (name for name in glob.iglob("**", root_dir=folder, recursive=True) if (folder / name).is_file())
