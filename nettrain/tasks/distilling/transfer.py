"""The transfer set: rows that are mixed from the training rows' cells."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from nettrain.data import Encoding
from nettrain.examples import Examples
from nettrain.spec import INPUT

SWAPPED_SHARES = (0.05, 0.15, 0.3)  # of a row's cells. The higher ones reach further from the real rows.
LATER_SHARE, LATER_REACH = 0.1, 0.25  # of the rows, and of the span of the training rows' times


def mixed_rows(
    examples: Examples, bases: NDArray[np.intp], encoding: Encoding, count: int, random: np.random.Generator
) -> Examples:
    """Each of the `bases` as it is, then copies of them in which some cells come from other `examples`.

    All the inputs that one cell makes, such as a category's indicators, are swapped together.
    """
    weights = examples["weights"].ravel().astype(float) if "weights" in examples else np.ones(len(examples))
    real = random.permutation(bases)[: count // 2]
    rows = np.r_[real, random.choice(bases, count - len(real), p=weights[bases] / weights[bases].sum())]
    shares = np.r_[np.zeros(len(real)), random.choice(SWAPPED_SHARES, count - len(real))]
    sources, donors = encoding.source_columns()[INPUT], np.flatnonzero(weights > 0)
    assert not isinstance(sources, str)
    columns = dict.fromkeys(chain(*sources.values()))
    places: dict[str, dict[str, list[int]]] = {field: defaultdict(list) for field in sources}
    for field, own in sources.items():
        for place, column in enumerate(own):
            places[field][column].append(place)
    cells = {field: np.asarray(examples[field][:]) for field in sources}
    mixed = {field: values[rows] for field, values in cells.items()}
    for column in columns:
        # Of few columns, a small share would leave most rows as they are.
        swapped = np.flatnonzero(random.random(count) < shares * max(1, 10 / len(columns)) ** 0.5)
        taken = random.choice(donors, len(swapped))
        for field, values in cells.items():
            own_places = np.array(places[field][column], np.intp)
            mixed[field][swapped[:, None], own_places] = values[taken[:, None], own_places]
    return replace(examples, fields={**examples.labels_only.take(rows).fields, **mixed})


def with_later_times(
    examples: Examples, encoding: Encoding, time: object, random: np.random.Generator
) -> Examples:
    """Moves some rows past the latest `time`, and past the latest of each date. New rows mostly lie there."""
    numbers, columns = examples["numbers"], {time, *encoding.features.dates} - {None}
    for place, each in enumerate(encoding.input.arithmetic()):
        if each["op"] == "scale" and each["column"] in columns and numbers.dtype == np.float32:
            times, moved = numbers[:, place], np.flatnonzero(random.random(len(numbers)) < LATER_SHARE)
            times[moved] = times.max() + LATER_REACH * np.ptp(times) * random.random(len(moved))
    return examples
