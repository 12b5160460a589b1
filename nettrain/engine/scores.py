"""Scores: summed on the back end, step by step, and read when they are wanted."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from nettrain.backends.base import Readable
from nettrain.layers import Head
from nettrain.layers.heads.base import Totals, Truth
from nettrain.layers.heads.scores import Score
from nettrain.layers.heads.stepwise import as_scored
from nettrain.plan import Expr, Plan, Tensor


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


def take_totals(reader: Readable, tallies: Sequence[Tally]) -> Totals:
    """The sums start again from zero."""
    totals = np.concatenate(reader.read_all([tally.tensor for tally in tallies], clear=True)).sum(axis=0)
    return {name: totals[start:stop] for name, (start, stop) in tallies[0].columns.items()}


def score_of(head: Head, totals: Totals, truth: Truth) -> Score:
    """Leaves out what these rows cannot tell, such as the AUC of one class alone."""
    sequences = {"sequences": len(truth.examples)} if truth.signature.stepwise else {}
    totals, truth = as_scored(totals, truth)
    values = head.score(totals, truth).items()
    return {"rows": len(truth.examples), **sequences} | {
        name: value for name, value in values if value is not None
    }
