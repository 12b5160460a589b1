"""Labels and categories as examples in a message."""

from collections.abc import Iterable


def some_of(values: Iterable[str], most: int = 5) -> str:
    listed = list(values)
    return ", ".join(repr(value[:40]) for value in listed[:most]) + (", …" if len(listed) > most else "")
