"""Labels and categories in messages: a few as examples, and those that nearly match each other."""

from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from nettrain.notes import warn


def warn_of_case_twins(what: str, values: Iterable[str], remedy: str) -> None:
    groups = defaultdict(list)
    for value in values:
        groups[" ".join(normalize("NFKC", value).casefold().rstrip(".").split())].append(value)
    if twins := [group for group in groups.values() if len(group) > 1]:
        examples = "; ".join(" and ".join(map(repr, group[:3])) for group in twins[:3])
        warn(
            f"{what} differ only in letter case, spacing or a last dot, and are kept apart: "
            f"{examples}. {remedy}"
        )


def some_of(values: Iterable[str], most: int = 5) -> str:
    listed = list(values)
    return ", ".join(repr(value[:40]) for value in listed[:most]) + ", …" * (len(listed) > most)
