"""The order of the rows in each epoch: a pure function of the seed and the epoch."""

import functools

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Shuffled
from nettrain.plan import random

EPOCHS_A_DRAW = 64


class Shuffles:
    """Drawing a permutation takes about as long as a small network's epoch on a GPU, so one serves many.

    An epoch takes the permutation, rotates it by its own amount, and reads that in the permutation's order.
    Which rows meet in a batch then changes from epoch to epoch as it would with fresh draws.
    """

    def __init__(self, key: random.Words | None, rows: int) -> None:
        self._rows = rows
        self._drawn = functools.lru_cache(maxsize=2)(functools.partial(_draw, key, rows))
        self._shuffles = key is not None

    def order(self, epoch: int) -> NDArray[np.int32]:
        """Returns an epoch's order of the rows. Without a key, it is that of the file."""
        later = self.order_for_gpu(epoch)
        drawn, turn = later.permutation, later.turn
        return np.concatenate([drawn[-turn:], drawn[:-turn]])[drawn] if turn else drawn

    def order_for_gpu(self, epoch: int) -> Shuffled:
        draw, turn = divmod(epoch * self._shuffles, EPOCHS_A_DRAW)
        return Shuffled(self._drawn(draw), turn % self._rows, range(self._rows))


def _draw(key: random.Words | None, rows: int, draw: int) -> NDArray[np.int32]:
    if key is None:
        return np.arange(rows, dtype=np.int32)
    return random.permutation(random.derive(key, draw), rows)
