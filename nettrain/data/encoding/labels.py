"""The output half of the record: classes, or numbers to predict."""

import re
from dataclasses import dataclass

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.matching import some_of, warn_of_case_twins
from nettrain.data.columns.numbers import is_plain_number, looks_numeric
from nettrain.data.encoding.scaling import fit_scaler
from nettrain.data.readers.rows import Array, Indices, Words, composed
from nettrain.data.settings import DataSettings
from nettrain.errors import DataError
from nettrain.examples import UNKNOWN_LABEL, Examples, Goal
from nettrain.notes import warn
from nettrain.vocabulary import UNKNOWN, Vocabulary, by_value, in_order, one_yes_and_one_no

Labels = Words | Array  # classes with "" for none, or rows × targets with NaN for none


def read_labels(
    sheet: Sheet,
    positions: tuple[int, ...],
    goal: Goal,
    label_map: dict[str, str],
    known: tuple[str, ...] = (),
) -> Labels:
    """`NA` is missing among numbers, but a class among words, be they the file's or the `known` classes."""
    if goal == "numbers":
        return _targets(sheet, positions, label_map)
    words = sheet.words(positions[0]) if len(positions) == 1 else _from_one_hot(sheet, positions)
    words = _mapped(words, label_map)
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


def _mapped(words: Words, label_map: dict[str, str]) -> Words:
    words = words.renamed(composed)
    found = (
        Vocabulary([composed(old.strip()) for old in label_map], yes_and_no=False).find(words.values).tolist()
    )
    new = [composed(label) for label in label_map.values()]
    renamed = {value: new[at] for value, at in zip(words.values, found, strict=True) if at != UNKNOWN}
    return words.renamed(lambda value: renamed.get(value, value))


def _targets(sheet: Sheet, positions: tuple[int, ...], label_map: dict[str, str]) -> Array:
    return np.stack([_target(sheet, at, label_map) for at in positions], axis=1, dtype=np.float64)


def _target(sheet: Sheet, at: int, label_map: dict[str, str]) -> Array:
    if label_map or isinstance(sheet.rows.columns[at], Words):
        remedy = "a number for it under `data.label_map`. To predict classes, end the network with softmax"
        return sheet.parse_numbers(at, _mapped(sheet.words(at), label_map), remedy)
    column = sheet.numbers(at)
    return column if isinstance(column, np.ndarray) else column.dense()


def is_one_hot(sheet: Sheet, positions: tuple[int, ...]) -> bool:
    """Only a file of labels may be one-hot; several columns of a table are several targets."""
    if positions != sheet.reader.labels:
        return False
    hot = _targets(sheet, positions, {})
    return bool(np.isin(hot, (0, 1)).all() and (hot.sum(axis=1) == 1).all())


def _from_one_hot(sheet: Sheet, positions: tuple[int, ...]) -> Words:
    if is_one_hot(sheet, positions):
        return Words([str(at) for at in range(len(positions))], _targets(sheet, positions, {}).argmax(axis=1))
    raise DataError(
        f"{sheet.reader.labels_name or sheet.reader.name} has {len(positions):,} labels a row, but classes "
        "need one, or a single 1 among 0s. "
        "Give one label, or end the network with mse to predict several numbers."
    )


def labelled(labels: Labels) -> Array:
    """Which rows have a label."""
    if isinstance(labels, Words):
        return np.array([bool(value) for value in labels.values])[labels.codes]
    return np.asarray(~np.isnan(labels).any(axis=1))


def class_codes(labels: Words) -> Array:
    """A number for each row that is the same within a class."""
    found: dict[object, int] = {}
    return np.array([found.setdefault(by_value(value), len(found)) for value in labels.values])[labels.codes]


@dataclass(frozen=True)
class Target:
    goal: Goal
    classes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    def attach(self, examples: Examples, labels: Labels, rows: Indices, place: str) -> Examples:
        if not isinstance(labels, Words):
            if labels.shape[1] != len(self.names):
                raise DataError(
                    f"{place} has {labels.shape[1]} target(s) a row, but the model predicts "
                    f"{len(self.names)}: "
                    f"{some_of(self.names)}. Give those."
                )
            targets = (labels[rows] - self.center) / self.scale
            return examples.with_fields(targets=targets.astype(np.float32))
        found = Vocabulary(self.classes).find(labels.values)
        self._report_unknown(labels, found, rows, place)
        codes = np.where(found == UNKNOWN, UNKNOWN_LABEL, found).astype(np.int32)
        return examples.with_fields(labels=codes[labels.codes[rows]])

    def _report_unknown(self, labels: Words, found: Array, rows: Indices, place: str) -> None:
        counted = zip(labels.values, labels.counts(rows).tolist(), found, strict=True)
        counts = {value: (count, at) for value, count, at in counted if value and count}
        unknown = {value: count for value, (count, at) in counts.items() if at == UNKNOWN}
        if not unknown:
            return
        total, strangers = sum(count for count, _ in counts.values()), sum(unknown.values())
        fault = (
            f"{place}: {strangers:,} of {total:,} rows have a label that the model does not know: "
            f"{some_of(unknown)}."
        )
        if 2 * strangers > total:
            raise DataError(
                f"{fault} Its classes are {some_of(self.classes)}. If these are the same under other names, "
                "rename them with `data.label_map`, as in {OLD: NEW}."
            )
        warn(f"{fault} They count as mistakes, and are left out of the NLL.")

    def check_training_labels(self, sheet: Sheet, labels: Labels | None, rows: Indices) -> None:
        """A class that the head has no output for cannot be trained on."""
        if not isinstance(labels, Words):
            return
        strangers = (Vocabulary(self.classes).find(labels.values) == UNKNOWN)[labels.codes] & labelled(labels)
        if len(faults := rows[strangers[rows]]):
            raise DataError(
                f"{sheet.row_place(faults[0])}: the label "
                f"{labels.values[labels.codes[faults[0]]]!r} is not among the "
                f"classes, {some_of(self.classes)}. Rename it with `data.label_map`, or add it to "
                "`data.classes`; "
                "a head from `train.init` keeps the classes that it had."
            )


def fixed_classes(settings: DataSettings) -> tuple[str, ...] | None:
    if isinstance(settings.classes, int):
        return tuple(map(str, range(settings.classes)))
    return None if settings.classes is None else tuple(composed(name.strip()) for name in settings.classes)


def fit_target(
    sheet: Sheet,
    labels: Labels | None,
    names: tuple[str, ...],
    goal: Goal,
    settings: DataSettings,
    rows: Indices,
    verbatim: bool = False,
) -> Target:
    """Labels are `verbatim` where the file declares them to be text, as the names of folders are."""
    place = sheet.reader.labels_name or sheet.reader.name
    if labels is None:
        return Target(goal)
    if isinstance(labels, Words):
        present = labels.present(rows)  # A count means 0 to N-1, which words cannot be.
        counted = settings.classes == len(present) and not any(map(is_plain_number, present))
        classes = (not counted and fixed_classes(settings)) or _classes(place, labels, rows, goal, verbatim)
        if goal == "classes" and len(classes) < 2:
            raise DataError(
                f"{place}: every training row has the label {some_of(classes)}, so there is "
                "nothing to tell apart. "
                "Check `data.label`, or give rows of at least two classes."
            )
        return Target(goal, classes)
    if settings.classes is not None:
        raise DataError(
            "`data.classes` is set, but mse predicts numbers. Remove it, or end the network with softmax."
        )
    scaler, _ = fit_scaler(labels, rows, "none" if settings.scale == "none" else "standard", None)
    scale = np.divide(1, scaler.factor, np.ones(len(names)), where=scaler.factor > 0)
    return Target(goal, (), names, tuple(scaler.center.tolist()), tuple(scale.tolist()))


def _classes(place: str, labels: Words, rows: Indices, goal: Goal, verbatim: bool) -> tuple[str, ...]:
    """Of several spellings of one number, the shortest names the class."""
    spellings = sorted(labels.present(rows), key=lambda value: (len(value), value), reverse=True)
    shortest = {by_value(value): value for value in spellings}
    classes = in_order(spellings if verbatim else one_yes_and_one_no(shortest.values()))
    joined = (value for value in spellings if shortest[by_value(value)] != re.sub(r"^\+|\.0*$", "", value))
    if not verbatim and (twin := next((each for each in joined if each != shortest[by_value(each)]), None)):
        warn(
            f"{place}: labels such as {twin!r} and {shortest[by_value(twin)]!r} are the same number, so they "
            "are one class. To keep them apart, list every class in quotes under `data.classes`."
        )
    warn_of_case_twins(
        f"{place}: some labels", classes, "If they are one class, join them with `data.label_map`."
    )
    if goal == "classes" and len(classes) > max(len(rows) / 4, 20):
        warn(
            f"{place}: {len(rows):,} training rows have {len(classes):,} different labels. "
            "If the label is a quantity and not a class, end the network with mse."
        )
    return classes
