"""Finds whole numbers that are codes, such as those of users or shops, and not quantities."""

from nettrain.data.readers.rows import Array, Indices
from nettrain.recipes.survey.structure.additive import Additive
from nettrain.recipes.survey.structure.sample import Column, Sample
from nettrain.recipes.survey.structure.time import looks_like_time
from nettrain.recipes.survey.structure.variance import is_unordered, shared

FEW_VALUES = 10  # A network gives each of so few its own effect anyway.
ROWS_PER_VALUE = 3
LEAST_SHARE = 0.03
MOST_CODES = 8


def find_codes(sample: Sample) -> list[Column]:
    """Finds the whole-number columns whose values tell the label more than a curve or their neighbours do."""
    candidates = [
        column
        for column in sample.inputs
        if column.is_whole
        and FEW_VALUES < len(column.counts) <= column.counts.sum() / ROWS_PER_VALUE
        and not looks_like_time(column)
    ]
    if not candidates:
        return []
    model = Additive(sample.inputs, sample.targets)
    codes: list[Column] = []
    while len(codes) < MOST_CODES:
        # One at a time: a user's age tells the label only until the user's own code is known.
        gains = {column: shared(model.residuals, column.codes) for column in candidates}
        candidates = [
            column
            for column in candidates
            if gains[column].exceeds(LEAST_SHARE) and _is_a_code(column, model, sample.targets)
        ]
        if not candidates:
            break
        codes.append(max(candidates, key=gains.__getitem__))
        candidates.remove(codes[-1])
        model.fit_as_category(codes[-1])
    return codes


def _is_a_code(column: Column, model: Additive, targets: Array) -> bool:
    """Its values must tell twice what its order does. That counts even where other columns tell the same."""

    def told(signals: Array, codes: Indices) -> float:
        return float(shared(signals, codes).share * signals.var())

    own = model.without(column)
    by_order = max(told(signals, column.bins(4)) for signals in (own, targets))
    return told(own, column.codes) > 2 * by_order and is_unordered(model.residuals, column.codes)
