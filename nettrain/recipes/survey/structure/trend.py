"""The smooth part of how a signal goes with time, which a network can learn from the time as an input."""

import numpy as np
from numpy.polynomial.legendre import legvander

from nettrain.data.columns.dates import DAY, WEEK, YEAR
from nettrain.data.readers.rows import Array
from nettrain.recipes.survey.structure.sample import Column


class Trend:
    """A polynomial in the time, the cycles that a network is given, and a few steps, as at an age limit.

    The rows must be in the order of the time.
    """

    def __init__(self, time: Column, degree: int, steps: int) -> None:
        self._cuts = np.flatnonzero(np.diff(time.values))
        self._steps = min(steps, len(self._cuts) // 12)
        degree = min(degree, len(self._cuts) // 5)
        terms = [polynomials(time, degree), time.standardized[:, None]]
        for period in (YEAR, WEEK, DAY) if time.kind == "date" else ():
            if np.ptp(time.values) > 2 * period:
                angles = 2 * np.pi * (time.values % period / period)[:, None] * [1, 2, 3]
                terms += [np.sin(angles), np.cos(angles)]
        directions, lengths, _ = np.linalg.svd(np.hstack(terms), full_matrices=False)
        self._basis = directions[:, lengths > 1e-6 * lengths[0]]
        self.parameters = 1 + degree + self._steps

    def removed_from(self, signals: Array) -> Array:
        return np.column_stack([self._residual(signal) for signal in signals.T])

    def _residual(self, signal: Array) -> Array:
        basis, cuts = self._basis, self._cuts
        signal = signal - basis @ (signal @ basis)
        # For a step at each cut, the squared length of its part outside the basis
        lengths = cuts + 1 - (basis.cumsum(axis=0)[cuts] ** 2).sum(axis=1)
        for _ in range(self._steps):
            best = cuts[np.argmax(signal.cumsum()[cuts] ** 2 / np.maximum(lengths, 1e-6))]
            step = (np.arange(len(signal)) <= best).astype(float)
            step -= basis @ (step @ basis)
            step /= max(np.linalg.norm(step), 1e-3)
            signal, basis = signal - step * (signal @ step), np.column_stack([basis, step])
            lengths -= step.cumsum()[cuts] ** 2
        return np.asarray(signal)


def polynomials(time: Column, degree: int) -> Array:
    """Returns polynomials of the times' ranks, which a stray date cannot bend."""
    return np.asarray(legvander(2 * time.bins(len(time.values)) / len(time.values) - 1, degree))
