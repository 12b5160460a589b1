"""A cheap model of the label: a piecewise-linear curve for each number, plus a mean for each category."""

import numpy as np

from nettrain.data.keys import ColumnKey
from nettrain.data.readers.rows import Array
from nettrain.recipes.survey.structure.sample import Column
from nettrain.recipes.survey.structure.variance import shared, sums_by

MOST_COLUMNS, MOST_PIECES = 24, 8
ROWS_PER_PARAMETER = 8
ROUNDS = 3


class Additive:
    """Fitted by backfitting, on the columns that say most alone. Dates get a straight line."""

    def __init__(self, columns: list[Column], targets: Array) -> None:
        columns = sorted(columns, key=lambda column: -_strength(column, targets))
        pieces = int(np.clip(len(targets) // 100, 1, MOST_PIECES))
        affordable = min(len(targets) // (ROWS_PER_PARAMETER * pieces), MOST_COLUMNS)
        self.numbers = [column for column in columns if column.kind != "category"][:affordable]
        self.categories = [column for column in columns if column.kind == "category"][:MOST_COLUMNS]
        self._ramps = [_ramps(each, 1 if each.kind == "date" else pieces) for each in self.numbers]
        design = np.vstack([np.ones((1, len(targets))), *self._ramps])
        inverse = np.linalg.inv(design @ design.T + 1e-3 * np.eye(len(design)))
        self.residuals, self._slopes = targets.copy(), np.zeros((len(design), targets.shape[1]))
        self._means: dict[ColumnKey, Array] = {}
        self._leverages: dict[ColumnKey, Array] = {}
        for _ in range(ROUNDS):
            for column in self.categories:
                self.fit_as_category(column)
            step = inverse @ (design @ self.residuals)
            self._slopes += step
            self.residuals -= design.T @ step

    def fit_as_category(self, column: Column) -> None:
        """The mean of a rare value is drawn toward 0."""
        self.residuals += self._means.get(column.key, 0)
        share = np.clip(shared(self.residuals, column.codes).share, 1e-6, 0.99)
        leverages = 1 / (np.bincount(column.codes)[column.codes, None] + (1 - share) / share)
        self._means[column.key] = sums_by(column.codes, self.residuals)[column.codes] * leverages
        self._leverages[column.key] = leverages
        self.residuals -= self._means[column.key]

    @property
    def held_out_residuals(self) -> Array:
        """Roughly as if each row had no part in its categories' means."""
        return np.asarray(self.residuals / np.prod([1 - each for each in self._leverages.values()], axis=0))

    def without(self, column: Column) -> Array:
        """The residuals, with that number's curve put back."""
        if column not in self.numbers:
            return self.residuals
        at = self.numbers.index(column)
        slopes = self._slopes[1 + sum(map(len, self._ramps[:at])) :][: len(self._ramps[at])]
        return np.asarray(self.residuals + self._ramps[at].T @ slopes)


def _strength(column: Column, targets: Array) -> float:
    return shared(targets, column.codes if column.kind == "category" else column.bins(MOST_PIECES)).z


def _ramps(column: Column, pieces: int) -> Array:
    """A row for each piece between two quantiles, and one for the missing cells."""
    values = column.standardized
    knots = np.unique(np.quantile(values, np.linspace(0, 1, pieces + 1)))[:, None]
    ramps = ((values - knots[:-1]) / np.diff(knots, axis=0)).clip(0, 1)
    if len(column.present) < len(values):
        ramps = np.vstack([ramps, np.isnan(column.values)])
    return np.asarray(ramps - ramps.mean(axis=1, keepdims=True))
