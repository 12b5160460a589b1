"""What kind of thing a training file's column holds, judged from its cells."""

import re
from collections import Counter
from typing import Literal

import numpy as np

from nettrain.data.columns.dates import DateStyle, likeliest_styles, with_century
from nettrain.data.columns.durations import parse_duration, proves_duration
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.numbers import looks_numeric, says_no_value, unit_of
from nettrain.data.columns.roles import Roles
from nettrain.data.readers.rows import SparseColumn, Words
from nettrain.errors import DataError
from nettrain.notes import note
from nettrain.vocabulary import is_yes_or_no

Kind = Literal["empty", "number", "duration", "amount", "category"] | DateStyle
Cells = dict[str, int]  # how often each value occurs, but for the missing ones

TYPED_SHARE = 0.9  # A column is numbers, or dates, if this share of its cells are.
_SAMPLE, _MOST_DATES = 200, 5000
_FEW_VALUES, _FEW_WORDS = 12, 3
_FRACTION = re.compile(r"[.,][0-9]")
_TWO_DIGITS = re.compile(r"[0-9]{2}")  # as every date and time has
_PADDED_CODE = re.compile(r"0[0-9]+")


def column_kind(sheet: Sheet, roles: Roles, at: int) -> Kind:
    reader, column = sheet.reader, sheet.rows.columns[at]
    if at in roles.dates:
        return _in_century(sheet, at, DateStyle(roles.dates[at]))
    if at in roles.categorical or at in reader.nominal:
        return "category"
    if isinstance(column, SparseColumn):
        return "number"
    if isinstance(column, Words):
        return _kind_of_words(sheet, at, column)
    if np.isnan(column[0]) and np.isnan(column).all():
        return "empty"
    return "duration" if at in reader.durations else "number"


def _kind_of_words(sheet: Sheet, at: int, column: Words) -> Kind:
    cells = {value: count for value, count in column.tally().items() if not sheet.is_missing_number(value)}
    if not cells:
        return "category" if sheet.is_verbatim(at) and any(column.values) else "empty"
    gaps = [value for value in cells if sheet.is_gap(value)]
    # A few values beside `unknown` are as well learnt as categories.
    rest = {value: count for value, count in cells.items() if value not in gaps}
    kind = _kind_of_cells(sheet, at, rest if _are_many(rest) else cells)
    if gaps and kind != "category":
        count = sum(cells[value] for value in gaps)
        note(
            f"{sheet.reader.name}: {count:,} cell(s) of column {sheet.reader.title(at)!r}, such as "
            f"{gaps[0]!r}, count as missing."
        )
    return kind


def _kind_of_cells(sheet: Sheet, at: int, cells: Cells) -> Kind:
    reader, total = sheet.reader, sum(cells.values())
    place = f"{reader.name}: column {reader.title(at)!r}"
    numbers = sum(count for value, count in cells.items() if looks_numeric(value))
    if numbers < total and at not in reader.numeric and is_yes_or_no(cells):
        return "category"
    if numbers >= TYPED_SHARE * total or at in reader.numeric:
        return _kind_of_stored_text(place, cells) if at in reader.textual else "number"
    if _are_durations(cells):
        return "duration"
    if style := _date_style(sheet, at, cells):
        return _in_century(sheet, at, style)
    if are_quantities(cells):
        return "number"  # Reading its words then says what to do about them.
    if _have_one_unit(place, cells):
        return "amount"
    if numbers:
        word = next(value for value in cells if not looks_numeric(value))
        note(
            f"{place} is read as categories, though {numbers:,} of its {total:,} cells are numbers. "
            f"If cells such as {word[:40]!r} stand for no value, list them under `data.missing`."
        )
    return "category"


def are_quantities(cells: Cells) -> bool:
    """Many different numbers, however common the words beside them. Whole numbers may be codes, so their
    words must be such as `unknown`."""
    numbers = {value: count for value, count in cells.items() if looks_numeric(value)}
    words = [value for value in cells if value not in numbers and not says_no_value(value)]
    return _are_many(numbers) and len(words) <= _FEW_WORDS * any(map(_FRACTION.search, numbers))


def _are_many(cells: Cells) -> bool:
    return len(cells) > _FEW_VALUES and not any(map(_PADDED_CODE.fullmatch, cells))


def _kind_of_stored_text(place: str, cells: Cells) -> Kind:
    """Programs often store quantities as text, but none pads them with zeros."""
    if any(map(_PADDED_CODE.fullmatch, cells)):
        return "category"
    note(f"{place} is stored as text, but is read as numbers. If they are codes, use `data.categorical`.")
    return "number"


def _are_durations(cells: Cells) -> bool:
    sample = list(cells)[:_SAMPLE]
    if 2 * sum(parse_duration(value) is not None for value in sample) < len(sample):
        return False
    lengths = sum(count for value, count in cells.items() if parse_duration(value) is not None)
    return lengths >= TYPED_SHARE * sum(cells.values()) and any(map(proves_duration, cells))


def _date_style(sheet: Sheet, at: int, cells: Cells) -> DateStyle | None:
    sample = list(cells)[:_SAMPLE]
    if not any(map(_TWO_DIGITS.search, sample)):
        return None
    style = likeliest_styles(sample)[0]
    if 2 * sum(style.days(value) is not None for value in sample) < len(sample):
        return None
    style, *rivals = likeliest_styles(list(cells))
    strays = [value for value in cells if style.days(value) is None]
    total = sum(cells.values())
    few_words = len(cells) - len(strays) > _FEW_VALUES and len(strays) <= _FEW_WORDS
    if (dated := total - sum(cells[value] for value in strays)) < TYPED_SHARE * total and not few_words:
        note(
            f"{sheet.reader.name}: column {sheet.reader.title(at)!r} is read as categories, though "
            f"{dated:,} of its {total:,} cells are dates. Spell cells such as {strays[0][:40]!r} "
            "like the others, or list them under `data.missing` if they stand for no value."
        )
        return None
    if rivals:
        raise sheet.ambiguous_dates(at, list(cells), style, rivals[0])
    return style


def _in_century(sheet: Sheet, at: int, style: DateStyle) -> DateStyle:
    if sheet.reader.reading.first_year:
        return style
    values = sheet.words(at).values
    if placed := with_century(style, values[:: 1 + len(values) // _MOST_DATES]):
        return placed
    raise DataError(
        f"{sheet.reader.name}: column {sheet.reader.title(at)!r} has two-digit years, spread so widely that "
        "their centuries are unclear. Set `data.first_year` to the earliest year that they can mean, such as "
        "1930."
    )


def _have_one_unit(place: str, cells: Cells) -> bool:
    """Tells whether the cells are amounts of one unit, as `12.5 kg` is.

    Ids end in many letters, seats such as `12A` in a few, and amounts in one.
    """
    units = {value: unit for value in cells if (unit := unit_of(value))}
    common = Counter(units.values()).most_common(_FEW_WORDS)
    if len(cells) <= _FEW_VALUES or sum(count for _, count in common) < TYPED_SHARE * len(cells):
        return False
    if len(common) == 1:
        return not any(re.match("0[0-9]", value) for value in units)
    if sum(" " in value or bool(_FRACTION.search(value)) for value in units) > len(units) / 2:
        first, second = (next(cell for cell in units if units[cell] == unit) for unit, _ in common[:2])
        raise DataError(
            f"{place} has numbers in different units, such as {first!r} and {second!r}. Give them in one "
            "unit, or list the column under `data.categorical` or `data.ignore`."
        )
    return False
