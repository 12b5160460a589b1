"""One training process for each run folder."""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nettrain.errors import InputError
from nettrain.notes import warn
from nettrain.storage.atomic import writing

LOCK = ".nettrain.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds the folder. The system frees the lock when its holder dies, so the file itself never blocks."""
    path = folder / LOCK
    with writing(path):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        acquire(descriptor, folder)
        with writing(path):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield
    finally:
        os.close(descriptor)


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
