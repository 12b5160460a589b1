"""Which of a training column's values are only other spellings of one category, class or tag."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal

from nettrain.errors import DataError
from nettrain.notes import note, warn
from nettrain.vocabulary import as_typed, by_value, has_word, in_order, one_yes_and_one_no

Counts = Mapping[str, int]  # how often each value occurs


def category_values(place: str, column: str, counts: Counts) -> tuple[str, ...]:
    """Returns a column's categories in order, with the spellings of one value joined.

    Only the usual letter cases are joined, since an ONNX graph must list every spelling of a value.
    """
    what = f"{place}: some values of column {column!r}"
    values = _one_of_each(what, _two_answers(counts), _in_usual_case, "If they differ, rename one.")
    _warn_of_twins(what, values, "If they are one, spell them alike.")
    return in_order(values)


def label_values(place: str, counts: Counts, verbatim: bool, declared: bool) -> tuple[str, ...]:
    """`verbatim` labels are never numbers, nor a yes or a no. The file itself lists `declared` ones."""
    if not verbatim:
        counts = _two_answers(_by_number(place, counts, declared))
    return in_order(counts) if declared else _names(f"{place}: some labels", counts)


def tag_values(place: str, counts: Counts) -> tuple[str, ...]:
    return _names(f"{place}: some tags", _by_number(place, counts))


def _names(what: str, counts: Counts) -> tuple[str, ...]:
    values = _one_of_each(what, counts, _typed, "To keep them apart, list them all under `data.classes`.")
    _warn_of_twins(what, values, "If they are one, join them with `data.label_map`.")
    return in_order(values)


def _two_answers(counts: Counts) -> Counts:
    return {value: counts[value] for value in one_yes_and_one_no(counts)}


def _by_number(place: str, counts: Counts, declared: bool = False) -> Counts:
    """`1`, `+1` and `1.0` are one, and the shortest names it. But `1.1` and `1.10` may be two versions."""
    names: dict[Decimal | str, str] = {}
    for value in sorted(counts, key=lambda value: (len(value), value)):
        name = names.setdefault(by_value(value), value)
        if not declared and _digits(name) != _digits(value) and "e" not in (name + value).lower():
            raise DataError(
                f"{place}: the labels {name!r} and {value!r} are the same number, but may be different "
                f"codes. To join them, set `data.label_map: {{{value!r}: {name!r}}}`. To keep them apart, "
                "list all labels in quotes under `data.classes`."
            )
    return {name: counts[name] for name in names.values()}


def _digits(number: str) -> str:
    """Returns a number's text without what programs add to it, or leave out."""
    return re.sub(r"^[+-]?(0(?=\.\d*[1-9]))?|\.0*$", "", number)


def _typed(spellings: list[str]) -> bool:
    return True


def _in_usual_case(spellings: list[str]) -> bool:
    lower = spellings[0].lower()
    return set(spellings) <= {lower, lower.upper(), lower.title(), lower.capitalize()}


def _twins(values: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return [group for group in groups.values() if len(group) > 1]


def _one_of_each(what: str, counts: Counts, may_join: Callable[[list[str]], bool], remedy: str) -> list[str]:
    """The commonest spelling stands for the others. Short codes, such as `a` and `A`, stay apart."""
    twins = _twins(counts, as_typed)
    if not (twins and any(map(has_word, counts))):
        return list(counts)
    joined = [
        sorted(group, key=lambda value: (-counts[value], value))
        for group in twins
        if may_join(group) and (all(map(has_word, group)) or _in_usual_case(group))
    ]
    if joined:
        note(f"{what} are spelt in several ways, and are joined: {_examples(joined)}. {remedy}")
    dropped = {value for group in joined for value in group[1:]}
    return [value for value in counts if value not in dropped]


def _warn_of_twins(what: str, values: list[str], remedy: str) -> None:
    if twins := _twins(values, lambda value: as_typed(value).rstrip(".")):
        warn(
            f"{what} differ only in letter case, spacing, style of quotes or a last dot, and are kept apart: "
            f"{_examples(twins)}. {remedy}"
        )


def _examples(groups: list[list[str]]) -> str:
    return "; ".join(" and ".join(map(repr, group[:3])) for group in groups[:3])
