"""What a sheet's XML says beyond its values, and the way back from a sheet that was squeezed.

Calamine holds the whole rectangle around a sheet's cells, so one cell in a far corner takes gigabytes. Such
a sheet is rewritten without its empty rows and columns before calamine sees it.
"""

import io
import posixpath
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

_SMALL_AREA = 1_000_000  # cells
_MOST_AREA = 4  # times that of the rows and columns that hold something


class Merge(NamedTuple):
    """The first and last row and column of merged cells, from 0."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Markup:
    # For each row and column that calamine gives, the sheet's own
    rows: Sequence[int] = range(2**31)
    columns: Sequence[int] = range(2**31)
    merges: list[Merge] | None = None  # None where calamine reads them
    uncalculated: list[tuple[int, int]] = field(default_factory=list)  # formulas without a result


def is_sparse(rows: set[int], columns: set[int]) -> bool:
    """Whether keeping only these rows and columns saves much."""
    area = (max(rows, default=0) + 1) * (max(columns, default=0) + 1)
    return area > max(_SMALL_AREA, _MOST_AREA * len(rows) * len(columns))


def parts_of(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each part's name as it is stored, by its usual spelling."""
    return {name.replace("\\", "/").lower(): name for name in archive.namelist()}


def linked_part(links: Element, link: str | None) -> str:
    """The usual spelling of the part that one of a workbook's links leads to."""
    target = next((each.get("Target", "") for each in links if each.get("Id") == link), "")
    return posixpath.normpath(posixpath.join("/xl", target.replace("\\", "/"))).lstrip("/").lower()


def with_parts(archive: zipfile.ZipFile, changed: Mapping[str, bytes]) -> bytes:
    """A copy of the archive, with new content for some of its parts."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed[name] if name in changed else archive.read(name))
    return buffer.getvalue()
