"""What the known columns add to a series, by a ridge regression within each window."""

import numpy as np

from nettrain.layers.forecasting.past import Past, standardised
from nettrain.plan import Array, Plan, Tensor

RIDGE = 2.0
MOST_ITERATIONS = 6


def known_channels(past: Past) -> Array:
    """(batch × known, steps + horizon), each standardised within its window."""
    plan, window = past.plan, past.window
    seen = past.channels(window.columns, 1) + plan.constant(np.arange(window.length) >= window.steps)
    channels = past.by_channel(past.channels(1, window.known), window.known)
    return plan.compute(standardised(plan, channels, past.repeated(seen, window.known)))


def known_effects(past: Past, known: Array) -> Tensor:
    """(batch, steps + horizon). It is fitted to the changes over a season, which are free of the season."""
    plan, window, season = past.plan, past.window, past.window.seasons[0]
    rows, count, steps = past.rows, window.known, window.steps
    changes, seen = past.changes(season)
    causes = (known.part(season, steps) - known.part(0, steps - season)) * past.repeated(seen, count)
    causes = plan.reshape(plan.compute(causes), (rows, count, steps - season))
    gram = plan.matmul(causes, causes, transpose_b=True)
    moments = plan.matmul(plan.reshape(changes, (rows, 1, steps - season)), causes, transpose_b=True)
    slopes = _solved(plan, gram, moments)
    return plan.flatten(plan.matmul(slopes, plan.reshape(known, (rows, count, window.length))))


def _solved(plan: Plan, gram: Tensor, moments: Tensor) -> Tensor:
    """(gram + RIDGE)⁻¹ moments, by conjugate gradients, which are exact after one step for each column."""
    solution: Array = 0.0
    residual: Array = moments
    direction, size = residual, plan.row_sum(residual * residual)
    for _ in range(min(moments.columns, MOST_ITERATIONS)):
        image = plan.matmul(direction, gram) + RIDGE * direction
        step = size / (plan.row_sum(direction * image) + 1e-12)
        solution, residual = plan.compute(solution + step * direction), plan.compute(residual - step * image)
        size, before = plan.row_sum(residual * residual), size
        direction = plan.compute(residual + size / (before + 1e-12) * direction)
    return plan.compute(solution)
