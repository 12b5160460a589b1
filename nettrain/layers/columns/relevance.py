"""How much each column says about the label, by a forest of extremely randomised trees."""

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.base import Sample

DEPTH, MOST_ROWS, SHUFFLED = 6, 2048, 64
NOISE, SURE = 2, 6  # times the mean gain of a shuffled column


def relevance(sample: Sample, trees: int) -> NDArray[np.float64]:
    """Rates each column, from 0 where its splits gain no more than a shuffled one's, up to 1.

    Unlike a correlation, it sees columns that matter only together.
    """
    rng, count = np.random.default_rng(0), sample.inputs.shape[1]
    rows = rng.permutation(len(sample.inputs))[:MOST_ROWS]
    real = sample.inputs[rows].T
    columns = np.vstack([real, rng.permuted(real[rng.integers(count, size=SHUFFLED)], axis=1)])
    gains = np.zeros(len(columns))
    for _ in range(trees):
        # A tree costs the same for any number of labels, since it fits a random mix of them.
        label = sample.labels[rows] @ rng.normal(size=sample.labels.shape[1])
        if deviation := label.std():
            gains += _gains_of_a_tree(columns, label / deviation, rng)
    if not gains.any():
        return np.ones(count)
    chance = max(gains[count:].mean(), 1e-9 * gains.max())
    return np.asarray(np.interp(gains[:count] / chance, (NOISE, SURE), (0, 1)))


def _gains_of_a_tree(
    columns: NDArray[np.float32], label: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """The nodes of a level choose among the same random cuts, so two products score them all."""
    gains, rows, nodes = np.zeros(len(columns)), np.arange(len(label)), np.zeros(len(label), np.intp)
    for _ in range(DEPTH):
        tried = rng.choice(len(columns), (len(columns) + 1) // 2, replace=False)
        cuts = columns[tried, rng.choice(rows, len(tried))][:, None]
        # Either test alone would seldom cut a column that is mostly at its least, or at its greatest.
        above = (columns[tried] > cuts if rng.random() < 0.5 else columns[tried] >= cuts).astype(np.float32)
        _, nodes, sizes = np.unique(nodes, return_inverse=True, return_counts=True)
        residuals = (label - (np.bincount(nodes, label) / sizes)[nodes]).astype(np.float32)
        in_node = np.eye(len(sizes), dtype=np.float32)[nodes]
        counts, sums = above @ in_node, above @ (in_node * residuals[:, None])
        by_cut = sums**2 * sizes / np.maximum(counts * (sizes - counts), 1)
        best = by_cut.argmax(axis=0)
        np.add.at(gains, tried[best], by_cut.max(axis=0))
        nodes = 2 * nodes + (above[best[nodes], rows] > 0)
    return gains
