"""Scores: summed on the back end, step by step, and read when they are wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Readable
from nettrain.layers import Head
from nettrain.layers.heads.base import BatchResult, Targets, Totals
from nettrain.layers.heads.scores import Score
from nettrain.layers.heads.stepwise import as_scored
from nettrain.plan import Array, Expr, Plan, Tensor

WEIGHTED = "weighted "  # and a metric's name


class Accumulator:
    """Running sums of a head's metrics. Each place in the batch has its own, so no step sums over rows."""

    def __init__(self, plan: Plan, row_metrics: Mapping[str, Expr], rows: int) -> None:
        ends = list(accumulate((metric.columns for metric in row_metrics.values()), initial=0))
        self.columns = dict(zip(row_metrics, pairwise(ends), strict=True))
        self.tensor = Tensor((rows, ends[-1]), "float64", "state")
        own = plan.own_rows(self.tensor)
        for name, metric in row_metrics.items():
            sums = own.part(*self.columns[name])
            plan.assign(sums, sums + metric)

    def named(self, sums: NDArray[Any]) -> Totals:
        """Returns the sums by their metric's name, given a number for each of the tensor's columns."""
        return {name: sums[start:stop] for name, (start, stop) in self.columns.items()}


def take_totals(reader: Readable, accumulators: Sequence[Accumulator]) -> Totals:
    """The sums start again from zero."""
    sums = reader.read_all([accumulator.tensor for accumulator in accumulators], clear=True)
    return accumulators[0].named(np.concatenate(sums).sum(axis=0))


def batch_sums(plan: Plan, result: BatchResult, targets: Targets, counted: Array = None) -> dict[str, Array]:
    """Sums each metric over the rows that are `counted`, and again by their weights if they have any."""
    row_metrics = result.row_metrics
    if "weights" in targets.batch:
        row_metrics = row_metrics | {
            WEIGHTED + name: each * targets.batch["weights"] for name, each in row_metrics.items()
        }
    return {
        name: plan.column_sum(each if counted is None else each * counted, "float64")
        for name, each in row_metrics.items()
    }


def score_of(head: Head, totals: Totals, targets: Targets) -> Score:
    """Leaves out what these rows cannot tell, such as the AUC of one class alone.

    Where the totals have weighted sums, the score has their own under `weighted`.
    """
    sequences = {"sequences": len(targets.examples)} if targets.target.stepwise else {}
    totals, targets = as_scored(totals, targets)

    def score(totals: Totals, targets: Targets) -> Score:
        values = {name: value for name, value in head.score(totals, targets).items() if value is not None}
        return {"rows": len(targets.examples), **sequences, **values}

    sums = {name.removeprefix(WEIGHTED): each for name, each in totals.items() if name.startswith(WEIGHTED)}
    if not sums:
        return score(totals, targets)
    weights = np.asarray(targets.examples["weights"], np.float64)
    weighted = {**totals, **{name: each / (weights.mean() or 1) for name, each in sums.items()}}
    return score(totals, targets) | {"weighted": score(weighted, replace(targets, weights=weights))}
