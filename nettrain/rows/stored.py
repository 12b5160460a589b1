"""Rows that stay in a file, and are read a batch at a time."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.errors import DataError

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Indexing it with row numbers or a slice gives those rows. Another rank is sent only its path."""

    path: Path
    offset: int
    record: np.dtype[Any]  # of one row as the file holds it
    kept: NDArray[np.intp] | None = None  # the file's rows that belong to it, if not all
    encode: Callable[[Array], Array] | None = None  # from the file's values to the network's

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self._matrix if self.kept is None else self.kept), self[:1].shape[1]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self[:1].dtype

    def __getitem__(self, rows: NDArray[np.integer[Any]] | slice) -> Array:
        places = rows if self.kept is None else self.kept[rows]
        if not isinstance(rows, slice):
            self._ask_for(np.asarray(places, np.int64))
        values: Array = self._matrix[places]
        return self.encode(values) if self.encode else values

    def _ask_for(self, places: NDArray[np.int64]) -> None:
        """Starts all the reads at once. Page faults would make them one by one, each reading far ahead."""
        size, advise = self.record.itemsize, self._mapping.madvise
        for start in (self.offset + places * size).tolist():
            advise(mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, size + start % mmap.PAGESIZE)

    @cached_property
    def _mapping(self) -> mmap.mmap:
        try:
            with self.path.open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise DataError(
                f"{self.path} holds the rows that stay on disk, but cannot be read: {error.strerror}. "
                "Every machine must see the data files, and the folder that XDG_CACHE_HOME names."
            ) from None

    @cached_property
    def _matrix(self) -> Array:
        return np.frombuffer(self._mapping, self.record, offset=self.offset)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))
