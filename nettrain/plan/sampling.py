"""Choosing the next token in the plan, so that the logits never leave the device."""

import numpy as np

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import Array

HALVINGS = 32  # of a range of logits, after which float32 has no digits left
LOWEST = -3.4e38  # in float32
LEAST_DRAW, MOST_DRAW = 1e-37, 1 - 2**-24  # Their Gumbel noise is finite in float32.


def likeliest(plan: Plan, scores: Array, allowed: Array) -> Array:
    """The first of the `allowed` columns that has the highest score among them."""
    scores = plan.compute(np.where(allowed, scores, LOWEST))
    return plan.row_argmax(scores, plan.row_max(scores))


def gumbel(draws: Array) -> Array:
    """Noise from numbers in [0, 1), as NumPy makes it. With it, the highest logit is a softmax's draw."""
    return -np.log(-np.log1p(-np.minimum(np.maximum(draws, LEAST_DRAW), MOST_DRAW)))


def among_top_k(plan: Plan, logits: Array, allowed: Array, k: Array) -> Array:
    """Which of the `allowed` are among the k likeliest. Ties for the last place all are."""
    return allowed & _leading(plan, logits, plan.compute(allowed), k)


def among_top_p(plan: Plan, logits: Array, allowed: Array, p: Array, temperature: Array) -> Array:
    """Which of the `allowed` are among the fewest whose probabilities add up to p."""
    highest = plan.row_max(np.where(allowed, logits, LOWEST))
    weights = plan.compute(np.where(allowed, np.exp((logits - highest) / temperature), 0))
    return allowed & _leading(plan, logits, weights, p * plan.row_sum(weights))


def _leading(plan: Plan, logits: Array, weights: Array, wanted: Array) -> Array:
    """Which logits are the fewest whose weights reach `wanted`. A bisection finds the cut with no sorting."""
    low: Array = plan.compute(-plan.row_max(-logits))
    high: Array = plan.compute(plan.row_max(logits) + 1)
    for _ in range(HALVINGS):
        middle = 0.5 * low + 0.5 * high
        reaches = plan.row_sum(np.where(logits >= middle, weights, 0)) >= wanted
        low, high = (
            plan.compute(np.where(reaches, middle, low)),
            plan.compute(np.where(reaches, high, middle)),
        )
    return logits >= low
