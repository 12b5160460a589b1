"""CTC's forward-backward algorithm, on all the rows of a batch at once."""

import numpy as np

from nettrain.backends.cpu.calls import Calls, Matrix
from nettrain.backends.cpu.operations import lower
from nettrain.backends.cpu.sequences.arrays import shaped
from nettrain.plan.ctc import BLANK, LOG_ZERO, NO_PATH, CtcGradient, CtcLoss


class _Lattice:
    """Its tables are (steps, batch, states), and hold logarithms."""

    def __init__(self, x: Matrix, picks: Matrix) -> None:
        self.columns = np.full((len(x), 2 * picks.shape[1] + 1), BLANK)
        self.columns[:, 1::2] = picks
        self.states, self.last = np.arange(self.columns.shape[1]), 2 * (picks != BLANK).sum(1, keepdims=True)
        own = np.take_along_axis(x, np.maximum(self.columns, 0)[:, None], 2).swapaxes(0, 1)
        self.own = np.where((self.columns < 0) | (self.states > self.last), LOG_ZERO, own.astype(np.float64))
        self.forward = _sweep(self.own, self.columns, self.states < 2)
        self.ends = self.states >= self.last - 1
        self.total = np.logaddexp.reduce(np.where(self.ends, self.forward[-1], LOG_ZERO), 1, keepdims=True)

    def shares(self) -> Matrix:
        """The share of the likelihood that the paths through each state have."""
        backward = _sweep(self.own[::-1, :, ::-1], self.columns[:, ::-1], self.ends[:, ::-1])[::-1, :, ::-1]
        total = np.where(self.total < -NO_PATH, -LOG_ZERO, self.total)
        return np.asarray(np.exp(self.forward + backward - self.own - total))


def _sweep(own: Matrix, columns: Matrix, starts: Matrix) -> Matrix:
    """A path stays in its state, takes the next, or skips the blank between two different tokens."""
    table = np.full((*own.shape[:2], own.shape[2] + 2), LOG_ZERO)  # Two states of padding come first.
    skips = np.where(columns != np.roll(columns, 2, axis=1), 0, LOG_ZERO)
    table[0, :, 2:] = np.where(starts, own[0], LOG_ZERO)
    for before, now, gained in zip(table, table[1:], own[1:], strict=False):
        now[:, 2:] = gained + np.logaddexp(
            np.logaddexp(before[:, 2:], before[:, 1:-1]), before[:, :-2] + skips
        )
    return table[:, :, 2:]


@lower.register
def _loss(loss: CtcLoss, calls: Calls) -> None:
    out, x, picks = shaped(calls, loss.out, loss.x, loss.picks)
    calls.add(lambda: np.copyto(out, -_Lattice(x, picks).total))


@lower.register
def _gradient(gradient: CtcGradient, calls: Calls) -> None:
    out, x, picks, dy = shaped(calls, gradient.out, gradient.x, gradient.picks, gradient.dy)

    def run() -> None:
        lattice, rows = _Lattice(x, picks), np.arange(len(x))
        out[...] = 0
        for columns, shares in zip(lattice.columns.T, lattice.shares().T, strict=True):
            out[rows, :, np.maximum(columns, 0)] -= shares * dy

    calls.add(run)
