"""Scores: summed on the back end, step by step, and read when they are wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Readable
from nettrain.layers import Head
from nettrain.layers.heads.base import Totals, Truth, Verdict
from nettrain.layers.heads.scores import Score
from nettrain.layers.heads.stepwise import as_scored
from nettrain.plan import Array, Expr, Plan, Tensor

WEIGHTED = "weighted "  # and a measure's name


class Tally:
    """Running sums of a head's measures. Each place in the batch has its own, so no step sums over rows."""

    def __init__(self, plan: Plan, measures: Mapping[str, Expr], rows: int) -> None:
        ends = list(accumulate((measure.columns for measure in measures.values()), initial=0))
        self.columns = dict(zip(measures, pairwise(ends), strict=True))
        self.tensor = Tensor((rows, ends[-1]), "float64", "state")
        own = plan.own_rows(self.tensor)
        for name, measure in measures.items():
            sums = own.part(*self.columns[name])
            plan.assign(sums, sums + measure)

    def named(self, sums: NDArray[Any]) -> Totals:
        """From a number for each of the tensor's columns."""
        return {name: sums[start:stop] for name, (start, stop) in self.columns.items()}


def take_totals(reader: Readable, tallies: Sequence[Tally]) -> Totals:
    """The sums start again from zero."""
    sums = reader.read_all([tally.tensor for tally in tallies], clear=True)
    return tallies[0].named(np.concatenate(sums).sum(axis=0))


def batch_sums(plan: Plan, verdict: Verdict, truth: Truth, counted: Array = None) -> dict[str, Array]:
    """Of each measure over the rows that are `counted`, and again by their weights if they have any."""
    measures = verdict.measures
    if "weights" in truth.batch:
        measures = measures | {
            WEIGHTED + name: each * truth.batch["weights"] for name, each in measures.items()
        }
    return {
        name: plan.column_sum(each if counted is None else each * counted, "float64")
        for name, each in measures.items()
    }


def score_of(head: Head, totals: Totals, truth: Truth) -> Score:
    """Leaves out what these rows cannot tell, such as the AUC of one class alone.

    Where the totals have weighted sums, the score has their own under `weighted`.
    """
    sequences = {"sequences": len(truth.examples)} if truth.target.stepwise else {}
    totals, truth = as_scored(totals, truth)

    def score(totals: Totals, truth: Truth) -> Score:
        values = {name: value for name, value in head.score(totals, truth).items() if value is not None}
        return {"rows": len(truth.examples), **sequences, **values}

    sums = {name.removeprefix(WEIGHTED): each for name, each in totals.items() if name.startswith(WEIGHTED)}
    if not sums:
        return score(totals, truth)
    weights = np.asarray(truth.examples["weights"], np.float64)
    weighted = {**totals, **{name: each / (weights.mean() or 1) for name, each in sums.items()}}
    return score(totals, truth) | {"weighted": score(weighted, replace(truth, weights=weights))}
