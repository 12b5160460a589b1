"""The order of the rows in each epoch: a pure function of the seed and the epoch."""

import numpy as np
from numpy.typing import NDArray

from nettrain.plan import random

EPOCHS_A_DRAW = 64


class Shuffles:
    """Drawing a permutation takes about as long as a small network's epoch on a GPU, so one serves many.

    An epoch takes the permutation, rotates it by its own amount, and reads that in the permutation's order.
    Which rows meet in a batch then changes from epoch to epoch as it would with fresh draws.
    """

    def __init__(self, key: random.Words | None, rows: int) -> None:
        self._key, self._rows = key, rows
        self._epoch = self._draw = -1
        self._order = self._drawn = np.arange(rows, dtype=np.int32)

    def order(self, epoch: int) -> NDArray[np.int32]:
        """Without a key, that of the file."""
        if self._key is None or epoch == self._epoch:
            return self._order
        draw, turn = divmod(epoch, EPOCHS_A_DRAW)
        if draw != self._draw:
            self._draw, self._drawn = draw, random.permutation(random.derive(self._key, draw), self._rows)
            self._places = self._drawn.astype(np.intp)  # Or `take` would convert them every time.
        self._epoch = epoch
        self._order = np.roll(self._drawn, turn).take(self._places) if turn else self._drawn
        return self._order
