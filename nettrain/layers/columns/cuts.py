"""Where a column's ramps lie. A ramp is a low and a high end: it is flat outside them, and rises between."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.layers.base import Sample

Floats = NDArray[np.floating[Any]]
Ramps = list[list[tuple[float, float]]]  # for each column

LEAST_LEAF = 16  # rows, or a 64th of them if that is fewer
LEAVES_A_CUT = 8  # of the tree on all columns, for each cut that one column may have


def between_quantiles(sample: Sample, count: int) -> Ramps:
    edges = np.quantile(sample.inputs, np.linspace(0, 1, count + 1), axis=0)
    return [[(low, high) for low, high in pairwise(each) if low < high] for each in edges.T]


def steps_of_each(sample: Sample, count: int) -> Ramps:
    """Where a regression tree on that column alone would cut."""
    trees = (_tree(column[None], sample.labels, count) for column in sample.inputs.T)
    return [[split.step for split in tree] for tree in trees]


def steps_of_all(sample: Sample, count: int) -> Ramps:
    """Where one tree on all the columns would cut, which finds limits that matter only for some rows."""
    ramps: Ramps = [[] for _ in sample.inputs.T]
    for split in sorted(_tree(np.ascontiguousarray(sample.inputs.T), sample.labels, LEAVES_A_CUT * count)):
        if split.step not in ramps[split.column]:
            ramps[split.column].append(split.step)
    return [each[:count] for each in ramps]


FITTERS: dict[str, Callable[[Sample, int], Ramps]] = {
    "bins": between_quantiles,
    "steps": steps_of_each,
    "splits": steps_of_all,
}


@dataclass(order=True)
class _Split:
    change: float  # in the squared error, so the best is the lowest
    column: int = field(compare=False)
    step: tuple[float, float] = field(compare=False)
    order: NDArray[np.intp] = field(compare=False)  # the node's rows, sorted by each column
    left: int = field(compare=False)  # how many of them lie below the step


def _tree(columns: Floats, labels: Floats, splits: int) -> Iterator[_Split]:
    """Always splits the leaf that gains most."""
    least = int(np.clip(len(labels) // 64, 1, LEAST_LEAF))
    leaves = list(_best_split(columns, labels, np.argsort(columns, axis=1, kind="stable"), least))
    while leaves and splits:
        yield (split := heapq.heappop(leaves))
        splits -= 1
        is_left = np.zeros(len(labels), bool)
        is_left[split.order[split.column, : split.left]] = True
        sides = is_left[split.order]
        for side in (sides, ~sides) if splits else ():
            for found in _best_split(columns, labels, split.order[side].reshape(len(columns), -1), least):
                heapq.heappush(leaves, found)


def _best_split(columns: Floats, labels: Floats, order: NDArray[np.intp], least: int) -> Iterator[_Split]:
    """Nothing where no split gains."""
    rows = order.shape[1]
    if rows < 2 * least:
        return
    values, lefts = np.take_along_axis(columns, order, axis=1), np.arange(least, rows - least + 1)
    squares = np.zeros((len(columns), len(lefts)))
    for label in labels.T:
        squares += np.cumsum(label[order] - label[order[0]].mean(), axis=1)[:, least - 1 : -least] ** 2
    differs = values[:, least - 1 : -least] < values[:, least : rows - least + 1]
    gains = squares * (rows / (lefts * (rows - lefts))) * differs
    column, at = divmod(int(gains.argmax()), len(lefts))
    if gains[column, at] > 1e-9:
        below, above = values[column, lefts[at] - 1 : lefts[at] + 1].tolist()
        # Only the middle of the gap rises, so that rounding cannot move a value that was seen.
        step = 0.75 * below + 0.25 * above, 0.25 * below + 0.75 * above
        yield _Split(-gains[column, at], column, step, order, int(lefts[at]))
