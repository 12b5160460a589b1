"""Labels and categories as examples in a message."""

from collections.abc import Iterable

from nettrain.data.columns.spellings import warn_of_twins


def some_of(values: Iterable[str], most: int = 5) -> str:
    listed = list(values)
    return ", ".join(repr(value[:40]) for value in listed[:most]) + ", …" * (len(listed) > most)


def warn_of_case_twins(what: str, values: Iterable[str], remedy: str) -> None:
    warn_of_twins(what, list(values), remedy)
