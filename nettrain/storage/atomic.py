"""Replacing a file so that a kill or a full disk leaves either the old one or the new one, whole."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nettrain.errors import InputError, RunError

OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
WRONG_PLACE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)
NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        fault = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in WRONG_PLACE + NOT_ALLOWED:
            raise InputError(f"{fault}\nChoose a path in a folder that you may write to.") from error
        if error.errno in OUT_OF_SPACE:
            fault += "\nThe disk is full, or a quota is reached. Free some space and try again."
        raise RunError(f"{fault}\nThe files written before are whole.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block ends without an error."""
    target = path.resolve()  # Writes through a link, as `open` would.
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_leftovers(target.parent)
        with _draft_folder(target) as folder:
            temporary = folder / path.name
            temporary.touch()
            mode = (target if target.is_file() else temporary).stat().st_mode
            yield temporary
            temporary.chmod(mode)  # Those libraries' files are private, whatever the umask.
            sync(temporary)
            temporary.replace(target)
        sync(target.parent)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    """Waits until a file's bytes, or a folder's names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some shared file systems have no way to sync a folder.
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _draft_folder(target: Path) -> Iterator[Path]:
    """A whole folder, because some libraries put temporary files of their own beside their output.

    It is locked while in use. The system frees the lock of a killed process, which marks it as a leftover.
    """
    while True:  # Until it is locked, another process may take it for a leftover.
        with (
            tempfile.TemporaryDirectory(".partial", f".{target.name}.", target.parent) as name,
            _lock_on(Path(name), fcntl.LOCK_EX),
        ):
            if os.path.isdir(name):
                yield Path(name)
                return


def remove_leftovers(folder: Path) -> None:
    """Removes what processes left behind that were killed while replacing a file in `folder`."""
    for draft in folder.glob(".*.????????.partial"):
        with _lock_on(draft, fcntl.LOCK_EX | fcntl.LOCK_NB) as abandoned:
            if abandoned:
                shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _lock_on(folder: Path, how: int) -> Iterator[bool]:
    """Whether it was got. Some shared file systems cannot lock a folder."""
    with ExitStack() as stack:
        got = False
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, how)
            got = True
        yield got
