"""What a file's labels are, and so which head `nettrain init` writes."""

import numpy as np

from nettrain.data.columns.inference import TYPED_SHARE, are_quantities
from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.numbers import looks_numeric, parse_number
from nettrain.data.readers.rows import Rows, Words
from nettrain.data.readers.sequences.steps import SoundSteps
from nettrain.data.settings import DataSettings
from nettrain.data.targets.labels import are_durations, class_labels, is_one_hot, labelled
from nettrain.data.targets.tag_lists import listed_labels
from nettrain.errors import DataError
from nettrain.recipes import sounds
from nettrain.spec import Goal
from nettrain.vocabulary import truth_of

_FEW_CLASSES = 20
_SAMPLE_ROWS = 20_000
_SEVERAL_NUMBERS: tuple[Goal, str] = "numbers", "there are several labels a row"
_ENOUGH_ROWS = 10  # of each value, for whole numbers from 0 or 1 to be classes however many they are


def choose_goals(
    sheet: Sheet, positions: tuple[int, ...], settings: DataSettings, asked: Goal | None
) -> dict[tuple[int, ...], tuple[Goal, str]]:
    """The label columns of each head, with its goal and the reason. Labels of one kind share a head."""
    together = (asked, "you asked for it") if asked else _choose_goal(sheet, positions, settings)
    if len(positions) < 2 or not settings.label_keys or not sheet.reader.is_table:
        return {positions: together}
    if asked == "classes" and settings.classes is None:
        return {(at,): together for at in positions}
    if asked or together != _SEVERAL_NUMBERS:
        return {positions: together}
    alone: dict[tuple[int, ...], tuple[Goal, str]] = {
        (at,): _choose_goal(sheet, (at,), settings) for at in positions
    }
    goals = {goal for goal, _ in alone.values()}
    # Several ratings or counts are numbers too, though each alone would be a few classes.
    are_ratings = goals == {"classes"} and all(_are_numerals(sheet, at) for at in positions)
    return {positions: together} if goals == {"numbers"} or are_ratings else alone


def _are_numerals(sheet: Sheet, at: int) -> bool:
    values = sheet.words(at).values
    return at not in sheet.reader.nominal and all(
        sheet.is_gap(each) or looks_numeric(each) for each in values
    )


def _choose_goal(sheet: Sheet, positions: tuple[int, ...], settings: DataSettings) -> tuple[Goal, str]:
    """Returns the goal, and the reason for it."""
    if settings.tags:
        return "tags", "`data.tags` is set"
    if settings.label_tokens:
        return "transcripts", "`data.label_tokens` is set"
    if settings.target:
        return "numbers", "`data.target` is set"
    if settings.classes is not None:
        return "classes", "`data.classes` is set"
    if len(positions) > 1:
        if is_one_hot(sheet, positions):
            return "classes", "the labels are one-hot"
        cells = (value for at in positions for value in sheet.words(at).values)
        if all(sheet.is_missing_number(value) or truth_of(value) is not None for value in cells):
            return "tags", "there are several labels a row, each 0 or 1"
        return _SEVERAL_NUMBERS
    sheet = _sample(sheet, positions[0])
    if lists := listed_labels(sheet, positions[0]):
        if lists.are_tags:
            return "tags", "each row's label is a list of tags"
        if lists.of_numbers and len(example := next(iter(lists.items.values()))) > 1:
            raise DataError(
                f"{sheet.reader.name}: each label is a list of {len(example)} numbers, which could be tags, "
                "one class or several numbers to predict. Give `--head multilabel` or `--head softmax`, or "
                "save the numbers as a column each."
            )
    labels = class_labels(sheet, positions, settings.label_map or {})
    assert isinstance(labels, Words)
    if (sheet.reader.ids and not sheet.reader.is_table) or positions[0] in sheet.reader.nominal:
        return "classes", "the data lists its classes"
    has_sounds = isinstance(sheet.reader, SoundSteps) or any(each.sound for each in settings.inputs.values())
    if has_sounds and sounds.are_transcripts(labels):
        return "transcripts", "the sounds' labels are many different texts"
    if len(labels.values) > _FEW_CLASSES and are_durations(labels) and not settings.label_map:
        return "numbers", "the label is a duration"
    numbers = np.array(
        [
            parse_number(value, sheet.reader.decimal or ".") or parse_number(value, ".")
            for value in labels.values
        ],
        float,
    )
    numbers = numbers[labels.codes][labelled(labels)]
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if not len(values) or (counts.sum() < TYPED_SHARE * len(numbers) and not are_quantities(labels.tally())):
        return "classes", "the label is text"
    if len(values) <= 2:
        return "classes", "the label takes no more than two values"
    if (values % 1).any():
        return "numbers", "the label is a number with fractions"
    numbered = (
        values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values) and counts.min() >= _ENOUGH_ROWS
    )
    if numbered or len(values) <= min(_FEW_CLASSES, len(numbers) / 2):
        return "classes", f"the label takes just {len(values):,} whole numbers"
    return "numbers", "the label is a number with many different values"


def _sample(sheet: Sheet, at: int) -> Sheet:
    """Labels that seldom repeat are slow to parse, and some of them show their kind as well as all."""
    labels, rows = sheet.words(at), sheet.rows.count
    if len(labels.values) <= max(_SAMPLE_ROWS, rows / 5):
        return sheet
    sample = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
    return Sheet(sheet.reader, Rows(_SAMPLE_ROWS, {at: labels.part(sample)}))
