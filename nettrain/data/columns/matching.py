"""Labels and categories in messages: a few as examples, and those that nearly match each other."""

from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from nettrain.notes import warn

# Curly quotes and dashes as a keyboard types them, and no characters of zero width
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\u200b\ufeff\u00ad")


def warn_of_case_twins(what: str, values: Iterable[str], remedy: str) -> None:
    groups = defaultdict(list)
    for value in values:
        plain = normalize("NFKC", value).translate(_TYPED).casefold()
        groups[" ".join(plain.rstrip(".").split())].append(value)
    if twins := [group for group in groups.values() if len(group) > 1]:
        examples = "; ".join(" and ".join(map(repr, group[:3])) for group in twins[:3])
        warn(
            f"{what} differ only in letter case, spacing, style of quotes or a last dot, and are kept apart: "
            f"{examples}. {remedy}"
        )


def some_of(values: Iterable[str], most: int = 5) -> str:
    listed = list(values)
    return ", ".join(repr(value[:40]) for value in listed[:most]) + ", …" * (len(listed) > most)
