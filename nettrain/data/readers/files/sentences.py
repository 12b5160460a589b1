"""Tells CoNLL's tagged words from tables and from plain text."""

import re
from itertools import pairwise
from pathlib import Path

from nettrain.entities import IOB_TAG, are_iob

DOCUMENT_MARK = "-DOCSTART-"
SAMPLE_LINES = 300
_COMMENT = re.compile(r"# [\w.]+ = ")  # as `# id = 7`. A # alone is a word.


def fields_of(line: str) -> list[str] | None:
    """None for a comment. Where tabs separate the fields, a word may hold a space, or be nothing else."""
    if _COMMENT.match(line):
        return None
    if "\t" in line.rstrip():
        return [field.strip() for field in line.rstrip().split("\t")]
    return line.split()


def holds_tagged_words(path: Path, lines: list[str], expected: bool = False) -> bool:
    """Tells a file of tagged words by its name, or by IOB tags.

    If such a file is `expected`, its layout is enough.
    """
    if ".conll" in path.name.lower():
        return True
    every = (fields_of(line) for line in lines[:SAMPLE_LINES])
    rows = [fields for fields in every if fields is not None and DOCUMENT_MARK not in fields]
    filled = [fields for fields in rows if fields]
    if len({len(fields) for fields in filled}) != 1:
        return False
    tags = [fields[-1] for fields in filled if fields[1:]]
    has_gap = any(after and not before for before, after in pairwise(rows))
    if not expected:
        return has_gap and are_iob(tags)
    has_run = any(before and after for before, after in pairwise(rows))
    return (has_gap and has_run) or (bool(tags) and all(map(IOB_TAG.fullmatch, tags)))
