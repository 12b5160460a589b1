"""Connectionist temporal classification (Graves and others, 2006): the likelihood of a label, over all the
ways in which its tokens can be laid along the steps.

A path has a column for each step. It spells what is left once repeats are merged and blanks are dropped.
Back ends add paths up by their *states*: the label's tokens, with a blank before, between and after them.
"""

from dataclasses import dataclass

from nettrain.plan.builder import Plan
from nettrain.plan.expressions import Tensor
from nettrain.plan.operations import Operation

BLANK = 0
LOG_ZERO = -1e30  # It stands for ln 0, and is finite so that no difference of two is NaN.
NO_PATH = 1e29  # A loss above this is that of a label which no path spells.


@dataclass(frozen=True, eq=False)
class CtcLoss(Operation):
    """(batch, 1): −ln Σ e^(the sum of x along a path), over the paths that spell each row's label.

    x is (batch, steps, columns). A row of `picks` has the columns of a label's tokens, and then blanks.
    No path spells a negative one. Both x and the loss are float32.
    """

    out: Tensor
    x: Tensor
    picks: Tensor

    @property
    def states(self) -> int:
        """The number of states of the longest label that a row can hold."""
        return 2 * self.picks.columns + 1


@dataclass(frozen=True, eq=False)
class CtcGradient(CtcLoss):
    """The gradient of x. It is zero in a row whose label no path spells."""

    dy: Tensor


def ctc_loss(plan: Plan, x: Tensor, picks: Tensor) -> Tensor:
    return plan.append(CtcLoss(plan.temporary((x.shape[0], 1), "float32"), x, picks))
