"""Replacing a file so that a kill or a full disk leaves either the old one or the new one, whole."""

import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
        # A whole folder, because some libraries put temporary files of their own beside their output.
        with tempfile.TemporaryDirectory(".partial", f".{target.name}.", target.parent) as folder:
            temporary = Path(folder, path.name)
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


def remove_leftovers(path: Path) -> None:
    """Removes what processes left behind that were killed while replacing `path`."""
    for folder in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        shutil.rmtree(folder, ignore_errors=True)
