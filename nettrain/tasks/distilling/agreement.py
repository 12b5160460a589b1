"""Whether a student is so close to its teacher that the teacher's validation score is true of it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nettrain.data import Split
from nettrain.engine.inference.outputs import Outputs, OutputScorer
from nettrain.examples import Examples
from nettrain.layers.heads.scores import Score
from nettrain.network import Network
from nettrain.plan import Tensor
from nettrain.storage.formats import Json

HELD_SHARE, MOST_HELD = 0.1, 500  # of the training rows


@dataclass(frozen=True)
class Comparison:
    """Real rows that the student has not seen, and the outputs for them."""

    examples: Examples
    teacher: Outputs
    student: Outputs
    out_of_fold: Outputs | None  # where those are what the validation score was taken from


def held_rows(train: Split, candidates: NDArray[np.intp], random: np.random.Generator) -> NDArray[np.intp]:
    """Some of the `candidates`, in whole groups, to be kept from the student. One group is always left."""
    groups = np.arange(train.rows)
    if train.splitter and train.splitter.groups is not None:
        groups = train.splitter.groups
    _, group_of, sizes = np.unique(groups[candidates], return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    count = np.searchsorted(sizes[order].cumsum(), min(HELD_SHARE * train.rows, MOST_HELD)) + 1
    return candidates[np.isin(group_of, order[: max(min(count, len(order) - 1), 1)])]


def agreement(network: Network, rows: Comparison, valid: Score, tolerance: float) -> Json:
    """`added_loss` is by what share the student's loss is estimated to exceed the `valid` one, at the worst
    head. The student `is_close` unless that is over the `tolerance` by two standard errors.

    A calibrated teacher's loss rises by the divergence from it. The out-of-fold answers, which gave `valid`,
    diverge from the teacher too, so theirs is taken off. That also cancels whatever the teacher has learnt
    of these rows by heart.
    """
    head, target, examples = network.supervised, network.target, rows.examples
    scorer = OutputScorer(head, target, examples)
    weights = examples["weights"].ravel().astype(float) if "weights" in examples else np.ones(len(examples))
    weights, valid = weights / weights.sum(), valid.get("weighted", valid)
    divergences = scorer.divergences(rows.student, rows.teacher)
    if rows.out_of_fold is not None:
        divergences = list(map(np.subtract, divergences, scorer.divergences(rows.out_of_fold, rows.teacher)))
    added, least = [], []
    heads = head.each_head(Tensor(rows.student.shape), target)
    for (label, own, own_target, _), divergence in zip(heads, divergences, strict=True):
        if len(score := valid["heads"][label] if label else valid) > 1:  # Or no row had this label.
            shares = own.loss_share(divergence.astype(float), score, own_target)
            added.append(mean := float(weights @ shares))
            least.append(mean - 2 * math.sqrt(weights**2 @ (shares - mean) ** 2))
    student, teacher = map(scorer.predict, (rows.student, rows.teacher))
    unexplained, spread = weights @ (student - teacher) ** 2, weights @ (teacher - weights @ teacher) ** 2
    return {
        "rows": len(examples),
        "agreement": float(max(1 - unexplained.sum() / (spread.sum() or 1), 0)),
        "added_loss": max(added, default=0.0),
        "is_close": max(least, default=0.0) <= tolerance,
    }
