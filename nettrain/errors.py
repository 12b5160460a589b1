"""The faults that nettrain reports. A message names the place, what was found and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class NettrainError(Exception):
    """Anything the command line reports without a traceback."""

    exit_status = 1


class InputError(NettrainError):
    """Something that the user gave is wrong."""

    exit_status = 2


class ConfigError(InputError):
    """The config or an override is wrong."""


class DataError(InputError):
    """A data file cannot be read, or does not suit the model."""


class ModelError(InputError):
    """A run folder, checkpoint or weights file is damaged, or belongs to another network."""


class RunError(NettrainError):
    """The work failed on good input: it diverged, or the disk or the GPU gave out."""


class DivergedError(RunError):
    """A network's weights or outputs are no longer finite."""


def suggestion(found: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
    names = list(known)
    if close := get_close_matches(found, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Known: {', '.join(names[:40])}{', …' if len(names) > 40 else ''}."
