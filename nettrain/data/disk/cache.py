"""Files made from a data file, kept for as long as that stays the same. Any of them may be deleted."""

import fcntl
import hashlib
import json
import os
import resource
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from nettrain.data.readers.rows import Array
from nettrain.errors import DataError, RunError
from nettrain.machine import cache_folder
from nettrain.notes import note

VERSION = 3  # Raise it whenever the same file would be read or encoded differently.
RECORD, PARTIAL = "record.json", "partial-"
SECONDS_WORTH_KEEPING = 0.5


def root() -> Path:
    return cache_folder("data")


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


class Cache:
    """A folder for each source, and in it an entry for each thing made: a folder of files with a record."""

    def __init__(self, name: str, files: Callable[[], Iterable[Path | str]], content: str = "") -> None:
        """`content` is a digest of whatever the source holds that is in no file."""
        self._name, self._files, self._content = name, files, content
        self.folder, self._state = root() / digest(os.path.realpath(name)), self._state_now()

    def entries(self, kind: str, suits: Callable[[Any], bool] = bool) -> Iterator[tuple[Path, Any]]:
        """Each is read through first: a disk or a power cut can spoil a file and leave its size."""
        for entry in sorted(self.folder.glob(f"{self._state}-{kind}*")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                record = json.loads((entry / RECORD).read_text())
                if suits(record["about"]) and _checksum(entry, record["about"]) == record["checksum"]:
                    yield entry, record["about"]

    def entry(self, key: str, make: Callable[[Path], Any]) -> tuple[Path, Any]:
        """Returns an entry's folder and its record.

        If it is not there yet, `make` fills a folder and returns its record.
        """
        if found := next(self.entries(key), None):
            return found
        with _writing(self.folder), self._alone():
            if found := next(self.entries(key), None):
                return found
            entry = self.folder / f"{self._state}-{key}"
            if entry.exists():
                note(f"The copy of {self._name} in {self.folder} is damaged, so it is made again.")
            with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=self.folder) as name:
                (draft := Path(name, "entry")).mkdir()
                about = make(draft)
                if self._state_now() != self._state:
                    raise DataError(f"{self._name} changed while it was read. Try again once it is complete.")
                for path in draft.iterdir():
                    with path.open("rb") as file:
                        os.fsync(file)
                (draft / RECORD).write_text(json.dumps({"checksum": _checksum(draft, about), "about": about}))
                shutil.rmtree(entry, ignore_errors=True)  # one that is damaged
                draft.rename(entry)
        return entry, about

    def arrays(self, key: str, make: Callable[[], list[Array]]) -> list[Array]:
        """Returns the cached arrays, or makes them.

        They are kept only if they were slow to make and there is room, so this is for what can do without the
        cache.
        """
        if found := next(self.entries(key), None):
            return [np.load(found[0] / name) for name in found[1]]
        started, arrays = time.perf_counter(), make()

        def save(folder: Path) -> list[str]:
            for number, array in enumerate(arrays):
                np.save(folder / f"{number}.npy", array)
            return [f"{number}.npy" for number in range(len(arrays))]

        if time.perf_counter() - started >= SECONDS_WORTH_KEEPING:
            try:
                self.entry(key, save)
            except RunError:
                note(f"{self.folder} cannot be written, so the next command does this work again.")
        return arrays

    def _state_now(self) -> str:
        # Unlike the time of the last write, that of the last change cannot be carried over by a copy.
        stats = ((str(path), os.stat(path)) for path in self._files())
        return digest(
            VERSION,
            self._content,
            [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats],
        )

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Jobs that start together convert once. It also clears out what is stale, or was left by a kill."""
        with (self.folder / "lock").open("w") as lock:
            with suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
                for path in self.folder.glob("*-*"):
                    if not path.name.startswith(self._state):
                        shutil.rmtree(path, ignore_errors=True)
            yield


def _checksum(entry: Path, about: Any) -> int:
    checksum = zlib.crc32(json.dumps(about).encode())
    for path in sorted(set(entry.iterdir()) - {entry / RECORD}):
        checksum = zlib.crc32(f"{path.name} {path.stat().st_size}".encode(), checksum)
        with path.open("rb") as file:
            while piece := file.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
    return checksum


def spill(pieces: Iterable[Array]) -> Array:
    """The pieces' rows as one array, mapped from a file that has no name and goes when the array does."""
    with _writing(root()), tempfile.TemporaryFile(dir=root()) as file:
        count = 0
        for piece in pieces:
            file.write(np.ascontiguousarray(piece).data)
            count += len(piece)
        file.flush()
        return np.memmap(file, piece.dtype, "r", shape=(count, *piece.shape[1:]))


def allow_many_files() -> None:
    """Each column is an open file, and the usual limit of 1,024 is only a default."""
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RunError(
            f"cannot write the rows that stay on disk to {folder}: {error.strerror or error}.\n"
            "Set XDG_CACHE_HOME to a folder with room for 12 bytes for each cell of the data."
        ) from error
