"""One training process for each run folder."""

import errno
import fcntl
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nettrain.errors import InputError, RunError
from nettrain.notes import note, warn
from nettrain.storage.atomic import writing

LOCK = ".nettrain.lock"


class HeldFolder:
    """A folder that is known by an open descriptor, so that it is found again if it is renamed."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor

    @property
    def path(self) -> Path:
        if not self._is_at(self._path):
            if not (moved := self._ask_the_system()) or not self._is_at(moved):
                raise RunError(
                    f"{self._path} was removed, or moved to another disk, while it was in use.\n"
                    "If it was moved, continue with --resume and --out set to its new place."
                )
            note(f"{self._path} has been renamed, so the work goes on in {moved}.")
            self._path = moved
        return self._path

    def _is_at(self, path: Path) -> bool:
        with suppress(OSError):
            return os.path.samestat(path.stat(), os.fstat(self._descriptor))
        return False

    def _ask_the_system(self) -> Path | None:
        with suppress(OSError):
            if sys.platform == "darwin":
                found = fcntl.fcntl(self._descriptor, fcntl.F_GETPATH, bytes(1024))
                return Path(os.fsdecode(found.rstrip(b"\0")))
            return Path(f"/proc/self/fd/{self._descriptor}").readlink()
        return None


@contextmanager
def locked(folder: Path) -> Iterator[HeldFolder]:
    """Holds the folder. The system frees the lock when its holder dies, so the file itself never blocks."""
    path = folder / LOCK
    with ExitStack() as stack:
        with writing(path):
            stack.callback(os.close, descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
            stack.callback(os.close, of_folder := os.open(folder, os.O_RDONLY))
        acquire(descriptor, folder)
        with writing(path):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield HeldFolder(folder, of_folder)


def acquire(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            holder = os.read(descriptor, 200).decode(errors="replace") or "another process"
            raise InputError(
                f"{folder} is in use: {holder} is training there.\n"
                "Wait for it, stop it, or give another --out."
            ) from None
        warn(f"{folder} cannot be locked ({error.strerror}), so nothing keeps a second process out of it.")
