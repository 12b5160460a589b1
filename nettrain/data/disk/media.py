"""Files that each hold one example, such as photos or sounds, and the cache of what is decoded from them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nettrain.data.disk.cache import Cache
from nettrain.data.readers.rows import Array


class MediaFiles:
    """`names` are relative to `folder`. `place` is what messages call them all."""

    decoder: str  # its version, since another may give other numbers

    def __init__(self, place: str, folder: Path, names: Sequence[str]) -> None:
        self.place, self.folder, self.names = place, folder, names

    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.names]

    def _paths_as_text(self) -> Iterator[str]:
        """Making a Path takes longer than asking the system about its file."""
        return (os.path.join(self.folder, name) for name in self.names)

    @cached_property
    def _cache(self) -> Cache | None:
        with suppress(OSError):  # Decoding says which file is gone.
            return Cache(f"{self.place} (decoded)", self._paths_as_text)
        return None

    def _kept(self, kind: str, make: Callable[[], list[Array]]) -> list[Array]:
        return self._cache.arrays(f"{kind}-{self.decoder}", make) if self._cache else make()
