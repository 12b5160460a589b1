"""Files that each hold one example, such as photos or sounds, and the cache of what is decoded from them."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from nettrain.data.disk.cache import Cache, digest
from nettrain.data.readers.rows import Array


@dataclass(frozen=True)
class FileInMemory:
    """A file's content, which opens as a path does."""

    place: str
    content: bytes = field(repr=False)
    name: str = ""  # that its sender gave it
    is_private: bool = False  # Nothing that is made of it may be kept on disk.

    def open(self, mode: str) -> BinaryIO:
        return io.BytesIO(self.content)

    def __str__(self) -> str:
        return self.place


File = Path | FileInMemory


@dataclass(frozen=True)
class MediaFiles:
    place: str  # what messages call them all
    folder: Path
    names: Sequence[str]  # a path from the folder for each row
    in_memory: Mapping[int, FileInMemory] = field(default_factory=dict)  # by row, in place of its path
    column: str = ""  # that names them. Each column of a table has a cache of its own.

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: int) -> File:
        return self.in_memory.get(row) or self.folder / self.names[row]

    def paths(self) -> Iterator[str]:
        """Yields the paths of the files on disk.

        They are text, since making a Path takes longer than asking the system about its file.
        """
        names = (name for row, name in enumerate(self.names) if row not in self.in_memory)
        return (os.path.join(self.folder, name) for name in names)

    def cached(self, key: str, make: Callable[[], list[Array]]) -> list[Array]:
        """`key` must cover all that decides the result besides the files, such as the decoder's version."""
        return self._cache.arrays(key, make) if self._cache else make()

    @cached_property
    def _cache(self) -> Cache | None:
        if any(file.is_private for file in self.in_memory.values()):
            return None
        hashes = [(row, hashlib.sha256(file.content).digest()) for row, file in self.in_memory.items()]
        with suppress(OSError):  # Decoding says which file is gone.
            return Cache(
                f"{self.place} (decoded{self.column and ' '}{self.column})", self.paths, digest(hashes)
            )
        return None


def start_of(file: File) -> bytes:
    """Returns a file's first bytes, or none if it cannot be read."""
    if isinstance(file, FileInMemory) or file.is_file():
        with suppress(OSError), file.open("rb") as opened:
            return opened.read(1024)
    return b""
