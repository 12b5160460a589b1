"""Remarks for the user that are not results. The command line sends them to standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("nettrain")

note = logger.info
warn = logger.warning


@contextmanager
def each_note_once() -> Iterator[None]:
    """Passes over repeated notes, for work that is done several times over."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


@contextmanager
def without_notes() -> Iterator[None]:
    """Silences notes, for work that was done before and whose notes have been given."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(is_wanted)
    try:
        yield
    finally:
        logger.removeFilter(is_wanted)


def plural(count: int, noun: str) -> str:
    """Returns a count with its noun, as in "1 epoch" or "1,000 epochs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
