"""Which buckets training can bear. A batch of like lengths must still be a fair sample of the labels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Traits
from nettrain.engine.buckets import Bucket, Indices, Split, buckets_of
from nettrain.engine.costs import row_cost
from nettrain.examples import UNKNOWN_LABEL, Examples, is_input
from nettrain.network import Network

# The share of a label's variance that may lie between the buckets
MOST_EXPLAINED, MOST_EXPLAINED_IF_MIXING = 0.5, 0.1
# A layer that mixes rows, as batch norm does, takes away what a batch's rows have in common, but only in
# training. On spoken digits, buckets then made half as many mistakes again. So such a network sets apart
# only a small share of the rows, where that saves much of the work, and gives them its running statistics.
MOST_SET_APART, LEAST_SAVED = 0.05, 0.15
SAMPLE_ROWS = 20_000


def training_buckets(network: Network, examples: Examples, traits: Traits) -> list[Bucket]:
    mixes = any(node.entry.layer.mixes_rows(node.entry.frozen) for node in network.nodes)

    def allows(split: Split) -> bool:
        buckets = [*split.others, *split.halves]
        set_apart = len(examples) - max(len(bucket.rows) for bucket in buckets)
        if mixes and (set_apart > math.ceil(MOST_SET_APART * len(examples)) or split.saved < LEAST_SAVED):
            return False
        return explained(examples, buckets) <= (MOST_EXPLAINED_IF_MIXING if mixes else MOST_EXPLAINED)

    # Whether features are cached goes by the machine's memory, which must not change the batches.
    return buckets_of(examples, row_cost(network), traits, allows=allows)


def explained(examples: Examples, buckets: list[Bucket]) -> float:
    """The largest share of the variance of any class, target or tag that lies between the buckets."""
    stride = 1 + len(examples) // SAMPLE_ROWS
    # A single row is no sample of anything, and must not keep a very long one among the others.
    groups = [bucket.rows[::stride] for bucket in buckets if len(bucket.rows) > 1]
    if len(groups) < 2:
        return 0.0
    counts, shares = np.array(list(map(len, groups)))[:, None], [0.0]
    for name, values in examples.fields.items():
        if is_input(name) or not isinstance(values, np.ndarray):
            continue
        sums, squares = map(np.array, zip(*(_sums(values, rows) for rows in groups), strict=True))
        mean = sums.sum(axis=0) / counts.sum()
        between = (counts * (sums / counts - mean) ** 2).sum(axis=0)
        variance = squares.sum(axis=0) - counts.sum() * mean**2
        shares.append(float(np.max(between / np.maximum(variance, 1e-6 * counts.sum()), initial=0)))
    return max(shares)


def _sums(values: NDArray[Any], rows: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sum and the sum of squares of each column, or of each class's indicator, in those rows."""
    if values.dtype != np.int32:
        numbers = values[rows].reshape(len(rows), -1).astype(np.float64)
        return numbers.sum(axis=0), np.square(numbers).sum(axis=0)
    if values.ndim > 1:  # Transcripts grow with their rows, and say nothing by their lengths alone.
        return np.zeros(0), np.zeros(0)
    counts = np.bincount(values[rows] - UNKNOWN_LABEL, minlength=values.max() + 1 - UNKNOWN_LABEL)
    return counts, counts
