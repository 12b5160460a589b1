"""What a head is: the last entry, which turns features into a loss, scores and predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Signature
from nettrain.layers.base import Context, Layer, Weight
from nettrain.plan import Expr, Plan, Shape, Tensor


@dataclass(frozen=True)
class Truth:
    """What a batch is judged against. Each expression has one row for each example."""

    row_numbers: Expr  # in the data; of the whole batch, even where a plan has only a share of it
    labels: Expr | None = None
    targets: Expr | None = None
    class_counts: NDArray[np.int64] | None = None  # over all the training rows
    top_k: tuple[int, ...] = (1,)


@dataclass(frozen=True)
class Judgement:
    outputs: Expr  # logits or standardised predictions
    measures: dict[str, Expr]  # what a score is summed from, row by row


@dataclass(frozen=True)
class Verdict(Judgement):
    objective: Expr  # training lowers the sum of this

    @property
    def loss(self) -> Expr:
        """The first measure."""
        return next(iter(self.measures.values()))


@dataclass(frozen=True)
class Head(Layer):
    """A head's size comes from the data, so it is handed the signature where other layers have an option."""

    def outputs(self, signature: Signature) -> int | None:
        """How many numbers it predicts for a row. Raises ValueError if it does not suit the data."""
        raise NotImplementedError

    def head_weights(self, features: Shape, signature: Signature) -> dict[str, Weight]:
        raise NotImplementedError

    def predict(self, context: Context, features: Tensor, signature: Signature) -> Expr:
        raise NotImplementedError

    def judge(self, context: Context, features: Tensor, signature: Signature, truth: Truth) -> Verdict:
        raise NotImplementedError

    def judge_mean(self, plan: Plan, outputs: list[Expr], truth: Truth) -> Judgement:
        """Of an ensemble's mean prediction, from the `outputs` of its members' verdicts."""
        raise NotImplementedError
