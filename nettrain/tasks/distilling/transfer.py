"""The transfer set: rows that are mixed from the training rows' cells, with the teacher's outputs."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.data import Encoding
from nettrain.engine import Engine, Scorer
from nettrain.engine.inference.outputs import Outputs
from nettrain.engine.inference.scorer import OVERFLOW
from nettrain.errors import DivergedError
from nettrain.examples import Examples
from nettrain.network import Ensemble
from nettrain.plan import Array, Plan, Tensor
from nettrain.spec import INPUT
from nettrain.storage.model import Model
from nettrain.tasks.models.matching import layers_of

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


def outputs_of(model: Model, examples: Examples, backend: Backend) -> Outputs:
    """Member by member, so that those with the same layers share one compiled plan."""
    network, alike = model.network, defaultdict(list)
    shares = network.shares if isinstance(network, Ensemble) else [1.0]
    for member, share in zip(network.members, shares, strict=True):
        alike[repr(layers_of(member))].append((member, share))
    mean = Tensor((len(examples), network.supervised.width(network.target)), life="state")
    part: Array = Tensor((1,), life="feed")  # of the mean so far that is the latest member's
    total = 0.0
    for members in alike.values():
        engine, plan = Engine(members[0][0], backend), Plan()
        scorer = Scorer(engine, examples, (1,), keep=lambda plan, outputs: outputs)
        new: Array = scorer.stored_outputs
        mixed = network.supervised.average(plan, [mean, new], [1 - part, part])
        plan.assign(mean, plan.compute(np.where(part < 1, mixed, new)))
        add_to_mean = backend.compile(plan)
        for member, share in members:
            pairs = zip(engine.network.parameters, member.parameters, strict=True)
            engine.load({ours.name: model.weights[theirs.name] for ours, theirs in pairs})
            scorer.start()
            total += share
            add_to_mean.run(1, {part: np.array([share / total], np.float32)})
    if not np.isfinite(outputs := backend.read(mean)).all():
        raise DivergedError(OVERFLOW)
    return outputs
