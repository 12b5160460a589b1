"""`data.z_normalize`: each step against its own sequence, which shows a shape whatever its level and size."""

import numpy as np

from nettrain.data.readers.rows import Array, Indices

LEAST_DEVIATION = 1e-5  # beside the mean. Less may be all rounding, which must not be magnified.


def z_scores(band: Array, owners: Indices) -> Array:
    """`band` is channels × steps, and `owners` has each step's sequence, in order. A missing cell gives 0."""
    _, firsts, lengths = np.unique(owners, return_index=True, return_counts=True)
    given = ~np.isnan(band)
    counts = np.maximum(np.add.reduceat(given, firsts, axis=1, dtype=int), 1)

    def mean_of(values: Array) -> Array:
        return np.repeat(
            np.add.reduceat(np.where(given, values, 0), firsts, axis=1) / counts, lengths, axis=1
        )

    mean = mean_of(band)
    deviation = np.sqrt(mean_of((band - mean) ** 2) + (LEAST_DEVIATION * mean) ** 2)
    return np.asarray(np.divide(band - mean, deviation, np.zeros(band.shape), where=given & (deviation > 0)))
