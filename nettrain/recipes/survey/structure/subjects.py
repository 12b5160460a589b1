"""Finds the column that names a subject, whose rows would give one another's label away across folds."""

import numpy as np

from nettrain.data.readers.rows import Array, Indices
from nettrain.recipes.survey.structure.sample import Column, Sample, standardized
from nettrain.recipes.survey.structure.variance import is_unordered, shared

LEAST_SUBJECTS = 10
SUBJECTS_PER_CLASS = 3  # With fewer, the column is the label by another name.
ONE_LABEL = 0.9  # how often two rows of a subject agree, beyond chance
NEAR_COPIES = 0.8  # the share of an input's variance that lies between subjects
MOST_INPUTS = 32


def sharing_one_label(sample: Sample) -> Column | None:
    return _likeliest(
        [
            column
            for column in _candidates(sample)
            if len(column.counts) >= SUBJECTS_PER_CLASS * sample.classes
            and _agreement(sample.labels, column.codes) > ONE_LABEL
            and (_is_a_name(sample, column) or is_unordered(sample.targets, column.codes))
        ]
    )


def of_near_copies(sample: Sample) -> Column | None:
    """Where rows of one subject have like labels too. Otherwise there is nothing to give away."""
    return _likeliest(
        [
            column
            for column in _candidates(sample)
            if shared(sample.targets, column.codes).exceeds(0)
            and _are_near_copies(sample, column)
            and _is_a_name(sample, column)
        ]
    )


def is_also_a_quantity(sample: Sample, subject: Column) -> bool:
    """An income can tell subjects apart as a code does, but it is spread thinly, and its size matters."""
    if subject.kind != "number" or np.ptp(subject.present) < 2 * len(subject.counts):
        return False
    firsts = np.unique(subject.codes, return_index=True)[1]
    values, targets = standardized(subject.values[firsts]), sample.targets[firsts]
    return bool((np.abs(values @ targets) > 3 * np.linalg.norm(targets, axis=0)).any())


def _candidates(sample: Sample) -> list[Column]:
    """A text may repeat on a tenth of the rows. A number must on most, since quantities tie by chance."""

    def repeats(column: Column, share: float) -> bool:
        repeated = column.counts[column.counts > 1]
        return len(repeated) >= LEAST_SUBJECTS and repeated.sum() >= share * column.counts.sum()

    return [
        column
        for column in sample.columns
        if (repeats(column, 0.1) if column.kind == "category" else column.is_whole and repeats(column, 0.5))
        and 2 * column.counts.max() < column.counts.sum()
    ]


def _likeliest(columns: list[Column]) -> Column | None:
    """The largest groups, as a family holds its members. Of equal ones a text, or the densest numbers."""
    return min(
        columns,
        key=lambda column: (len(column.counts), column.kind != "category", np.ptp(column.present)),
        default=None,
    )


def _agreement(labels: Indices, codes: Indices) -> float:
    """Cohen's kappa, between each row and the next of the same code."""
    order = np.argsort(codes, kind="stable")
    same_label = (np.diff(labels[order]) == 0)[np.diff(codes[order]) == 0]
    by_chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    # A few pairs, or a rare class, could all agree by luck.
    if len(same_label) * (1 - by_chance) < LEAST_SUBJECTS:
        return 0.0
    return float((same_label.mean() - by_chance) / (1 - by_chance))


def _other_numbers(sample: Sample, column: Column) -> list[Array]:
    others = [each for each in sample.inputs if each.kind == "number" and each is not column]
    return [each.standardized for each in others[:MOST_INPUTS]]


def _is_a_name(sample: Sample, column: Column) -> bool:
    """Numbers are names if the other inputs go with each value, and not with its neighbours."""
    if column.kind == "category":
        return True
    others = _other_numbers(sample, column)
    if not others:
        return False
    inputs = np.column_stack(others)
    return shared(inputs, column.codes).exceeds(0) and is_unordered(inputs, column.codes)


def _are_near_copies(sample: Sample, column: Column) -> bool:
    """Inputs that never vary within a code, as a shop's size does not, are no sign either way."""
    order = np.argsort(column.codes, kind="stable")
    same_code = np.diff(column.codes[order]) == 0
    differences = (np.diff(values[order])[same_code] for values in _other_numbers(sample, column))
    shares = [1 - np.mean(each**2) / 2 for each in differences if each.any()]
    return len(shares) >= 2 and bool(np.median(shares) > NEAR_COPIES)
