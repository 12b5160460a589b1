"""How much of some signals' variance is shared by rows with the same code: the intraclass correlation."""

from dataclasses import dataclass

import numpy as np

from nettrain.data.readers.rows import Array, Indices

SURE = 4  # standard errors. Many columns are tried, so the usual 2 would often be met by chance.


@dataclass(frozen=True, order=True)
class Shared:
    share: float = 0.0  # of the variance: near 0 by chance, and 1 where the code settles the signals
    z: float = 0.0  # the share, in standard errors

    def exceeds(self, share: float) -> bool:
        return self.share > share and self.z > SURE


def sums_by(codes: Indices, signals: Array) -> Array:
    return np.column_stack([np.bincount(codes, signal) for signal in signals.T])


def shared(signals: Array, codes: Indices, fitted: int = 0) -> Shared:
    """`signals` are rows × columns of mean 0. Only products of different rows count, as in a held-out score.

    `fitted` is the number of parameters by which differences between the codes have been taken out.
    """
    sizes, squares = np.maximum(np.bincount(codes), 1)[:, None], signals**2
    own, variance = sums_by(codes, squares), squares.sum() / len(codes)
    products = ((sums_by(codes, signals) ** 2 - own) / sizes).sum() + fitted * variance
    noise = 2 * ((own**2 - sums_by(codes, squares**2)) / sizes**2).sum()
    if variance < 1e-12 or noise < 1e-9 * variance**2:
        return Shared()
    return Shared(products / (sizes - 1).sum() / variance, products / np.sqrt(noise))


def is_unordered(signals: Array, codes: Indices) -> bool:
    """Whether rows of one code share over twice as much as rows of neighbouring codes do."""
    sizes = np.bincount(codes)
    means, weights = sums_by(codes, signals) / sizes[:, None], np.minimum(sizes[1:], sizes[:-1])
    between_neighbours = weights @ (means[1:] * means[:-1]).sum(axis=1) / max(weights.sum(), 1)
    within = shared(signals, codes)
    return bool(within.z > 2 and within.share * signals.var(axis=0).sum() > 2 * between_neighbours)
