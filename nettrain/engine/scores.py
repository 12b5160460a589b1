"""Scores: summed on the back end, step by step, and read when they are wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Readable
from nettrain.examples import Examples
from nettrain.plan import Expr, Plan, Tensor


@dataclass(frozen=True)
class Score:
    rows: int
    nll: float | None = None  # the mean over rows whose label is a known class
    mistakes: dict[int, int] | None = None  # by k
    auc: float | None = None
    rmse: float | None = None
    mae: float | None = None

    def to_json(self) -> dict[str, Any]:
        mistakes = {str(k): count for k, count in self.mistakes.items()} if self.mistakes else None
        return {
            name: value for name, value in (vars(self) | {"mistakes": mistakes}).items() if value is not None
        }


class Tally:
    """Running sums of a head's measures. Each place in the batch has its own, so no step sums over rows."""

    def __init__(self, plan: Plan, measures: Mapping[str, Expr], rows: int) -> None:
        ends = list(accumulate((measure.columns for measure in measures.values()), initial=0))
        self.columns = dict(zip(measures, pairwise(ends), strict=True))
        self.mistakes = {int(name.split()[1]): name for name in measures if name.startswith("mistakes")}
        self.tensor = Tensor((rows, ends[-1]), "float64", "state")
        own = plan.own_rows(self.tensor)
        for name, measure in measures.items():
            sums = own.part(*self.columns[name])
            plan.assign(sums, sums + measure)


def take_score(reader: Readable, tallies: Sequence[Tally], examples: Examples, labelled: int) -> Score:
    """The sums start again from zero. `labelled` is the number of rows that added to the NLL."""
    totals = np.concatenate(reader.read_all([tally.tensor for tally in tallies], clear=True)).sum(axis=0)
    sums = {name: totals[start:stop] for name, (start, stop) in tallies[0].columns.items()}
    rows = len(examples)
    if "nll" in sums:
        counts = {k: round(sums[name].item()) for k, name in tallies[0].mistakes.items()}
        return Score(rows, nll=sums["nll"].item() / max(labelled, 1), mistakes=counts)
    units = 1.0 if examples.target_units is None else examples.target_units
    squared, absolute = np.mean(sums["squared error"] * units**2), np.mean(sums["absolute error"] * units)
    return Score(rows, rmse=float(np.sqrt(squared / rows)), mae=float(absolute / rows))


def area_under_curve(margins: NDArray[Any], labels: NDArray[np.int32]) -> float | None:
    """How often a row of class 1 has a higher margin than one of class 0, ties counting half."""
    negatives, positives = np.sort(margins[labels == 0]), np.sort(margins[labels == 1])
    if not len(negatives) or not len(positives):
        return None
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.sum() / (2 * len(negatives) * len(positives)))
