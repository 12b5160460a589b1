"""A file's label columns, read as what the head needs them to be: classes, tags or numbers."""

import numpy as np

from nettrain.data.columns.durations import parse_duration, proves_duration
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.numbers import looks_numeric
from nettrain.data.readers.rows import Array, Words, composed
from nettrain.data.targets.tag_lists import Tags
from nettrain.errors import DataError
from nettrain.vocabulary import UNKNOWN, Vocabulary, by_value

Labels = Words | Tags | Array  # classes with "" for none, tags, or rows × targets with NaN for none


def text_labels(sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Words:
    words = sheet.words(positions[0]) if len(positions) == 1 else _from_one_hot(sheet, positions)
    return mapped(words, label_map)


def class_labels(
    sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str], known: tuple[str, ...] = ()
) -> Words:
    """`NA` is missing among numbers, but a class among words, be they the file's or the `known` classes."""
    words = text_labels(sheet, positions, label_map)
    if sheet.is_verbatim(positions[0]):
        return words
    numbers = (looks_numeric(value) or sheet.is_missing_number(value) for value in words.values)
    if all(map(looks_numeric, known)) and all(numbers):
        return words.renamed(lambda value: _number_label(sheet, value))
    return words.renamed(lambda value: "" if value == "?" and "?" in sheet.reader.missing else value)


def _number_label(sheet: Sheet, value: str) -> str:
    if sheet.is_missing_number(value) or by_value(value) in map(by_value, sheet.reader.missing):
        return ""
    return sheet.with_point(value)


def mapped(words: Words, label_map: dict[str, str]) -> Words:
    words = words.renamed(composed)
    found = (
        Vocabulary([composed(old.strip()) for old in label_map], yes_and_no=False).find(words.values).tolist()
    )
    new = [composed(label) for label in label_map.values()]
    renamed = {value: new[at] for value, at in zip(words.values, found, strict=True) if at != UNKNOWN}
    return words.renamed(lambda value: renamed.get(value, value))


def number_labels(sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Array:
    for at in positions if len(positions) > 1 and not label_map else ():
        if isinstance(cells := sheet.rows.columns[at], Words) and _are_classes(sheet, cells):
            raise DataError(
                f"{sheet.reader.name}: the label {sheet.reader.title(at)!r} holds classes, such as "
                f"{some_of(filter(None, cells.values), 3)}, but several labels must be all numbers, or all "
                "yes or no. Give it a head of its own, as in `softmax: {label: COLUMN}`."
            )
    return np.stack([_target(sheet, at, label_map) for at in positions], axis=1, dtype=np.float64)


def _are_classes(sheet: Sheet, cells: Words) -> bool:
    values = [value for value in cells.values if not sheet.is_missing_number(value)]
    return 2 * sum(map(looks_numeric, values)) < len(values) and not are_durations(cells)


def _target(sheet: Sheet, at: int, label_map: dict[str, str]) -> Array:
    if isinstance(cells := sheet.rows.columns[at], Words) and not label_map and are_durations(cells):
        return np.asarray(sheet.seconds(at))
    if label_map or isinstance(cells, Words):
        remedy = "a number for it under `data.label_map`. To predict classes, end the network with softmax"
        return sheet.parse_numbers(at, mapped(sheet.words(at), label_map), remedy)
    column = sheet.numbers(at)
    return column if isinstance(column, np.ndarray) else column.dense()


def are_durations(cells: Words) -> bool:
    """Targets have no use for a time of day, so 0:30:00 is a length of time too."""
    first = next((cell for cell in cells.values if any(map(str.isdigit, cell))), "")
    return proves_duration(first) or (first.count(":") == 2 and parse_duration(first) is not None)


def is_one_hot(sheet: Sheet, positions: tuple[int, ...]) -> bool:
    """Tells whether the labels are one-hot rows.

    Only a file of labels may be one-hot; several columns of a table are several targets.
    """
    if positions != sheet.reader.labels:
        return False
    hot = number_labels(sheet, positions, {})
    return bool(np.isin(hot, (0, 1)).all() and (hot.sum(axis=1) == 1).all())


def _from_one_hot(sheet: Sheet, positions: tuple[int, ...]) -> Words:
    if is_one_hot(sheet, positions):
        return Words(
            [str(at) for at in range(len(positions))], number_labels(sheet, positions, {}).argmax(axis=1)
        )
    raise DataError(
        f"{sheet.reader.labels_name or sheet.reader.name} has {len(positions):,} labels a row, but classes "
        "need one, or a single 1 among 0s. "
        "Give one label, or end the network with mse for several numbers or multilabel for several tags."
    )


def labelled(labels: Labels) -> Array:
    """Tells which rows have a label."""
    if isinstance(labels, Words):
        return np.array([bool(value) for value in labels.values])[labels.codes]
    if isinstance(labels, Tags):
        return labels.labelled
    return np.asarray(~np.isnan(labels).any(axis=1))


def class_codes(labels: Words) -> Array:
    """A number for each row that is the same within a class."""
    found: dict[object, int] = {}
    return np.array([found.setdefault(by_value(value), len(found)) for value in labels.values])[labels.codes]
