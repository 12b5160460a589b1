"""Nearest neighbours by cosine, for scoring features that were learnt without labels."""

import numpy as np
from numpy.typing import NDArray

BLOCK = 2048  # Rows of each side in one product: 16 MB of similarities, however many rows there are.


def nearest(queries: NDArray[np.float32], candidates: NDArray[np.float32]) -> NDArray[np.int64]:
    """For each query, the candidate at the smallest angle. Ties go to the earlier one."""
    best = np.full(len(queries), -np.inf, np.float32)
    chosen = np.zeros(len(queries), np.int64)
    for first in range(0, len(candidates), BLOCK):
        # A query's own length scales all its similarities alike, so only the candidates need scaling.
        block = unit_length(candidates[first : first + BLOCK])
        for start in range(0, len(queries), BLOCK):
            rows = slice(start, start + BLOCK)
            similarities = queries[rows] @ block.T
            columns = similarities.argmax(axis=1)
            highest = similarities[np.arange(len(columns)), columns]
            chosen[rows] = np.where(highest > best[rows], first + columns, chosen[rows])
            best[rows] = np.maximum(highest, best[rows])
    return chosen


def unit_length(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return np.asarray(rows / np.maximum(lengths, 1e-12).astype(np.float32)[:, None])
