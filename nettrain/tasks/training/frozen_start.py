"""Computes a network's frozen start once for each row, so that the epochs need only the layers after it."""

import math
from dataclasses import replace

import numpy as np

from nettrain.backends import Backend
from nettrain.data import Split
from nettrain.data.disk.residency import memory_for_rows
from nettrain.engine import Engine, Predictor
from nettrain.engine.starts import sampler, starting_weights
from nettrain.examples import COMPUTED
from nettrain.layers import Supervised
from nettrain.network import Network
from nettrain.network.frozen_start import first_part, frozen_starts
from nettrain.network.pretrained import Pretrained
from nettrain.notes import note
from nettrain.storage.formats import Weights
from nettrain.tasks.models.matching import meaning
from nettrain.tasks.training.job import Job, layout_of


def with_frozen_start(job: Job, backend: Backend) -> Job:
    """The same job, with those outputs as one more field of its rows, where they fit in memory."""
    config, network, splits = job.blueprint.config, job.blueprint.network, _unchanging_splits(job)
    rows, first = sum(split.rows for split in splits.values()), network.members[0]
    for count in frozen_starts(first) if rows else ():
        if 4 * rows * math.prod(first.nodes[count - 1].shape) > memory_for_rows() / 2:
            continue
        part = first_part(first, count)
        if weights := _shared_weights(job, part):
            break
    else:
        return job
    last = first.nodes[count - 1]
    note(f"The network is frozen up to entry {last.path}, so that part is computed once, for {rows:,} rows.")
    engine = Engine(part, backend)
    engine.load(weights)
    predictor = Predictor(engine, Predictor.HEAD_INPUT)

    def computed(split: Split) -> Split:
        outputs = {COMPUTED + last.path: predictor.outputs(split.examples)}
        return replace(split, examples=split.examples.with_fields(**outputs))

    dataset = replace(job.dataset, **{name: computed(split) for name, split in splits.items()})  # type: ignore[arg-type]
    return replace(job, dataset=dataset, layout=layout_of(config, dataset)[0])


def _unchanging_splits(job: Job) -> dict[str, Split]:
    """Those that are gone through in every epoch, and always as they are."""
    config, dataset = job.blueprint.config, job.dataset
    is_viewed = config.train.views and job.layout and not dataset.valid  # Folds score the training rows.
    splits = {} if config.data.augment or is_viewed else {"train": dataset.train}
    if dataset.valid and isinstance(config.head, Supervised) and not config.train.views:
        splits["valid"] = dataset.valid
    return splits


def _shared_weights(job: Job, part: Network) -> Weights | None:
    """Those of the first member's `part`, unless another member has other layers or weights there."""
    config, network, count = job.blueprint.config, job.blueprint.network, len(part.nodes) - 1
    names = [parameter.name.removeprefix(part.prefix) for parameter in part.parameters]
    if len(network.members) > 1:
        init, ours = config.train.init, list(map(meaning, part.nodes[:count]))
        given = {at for at, entry in enumerate(part.entries) if isinstance(entry.layer, Pretrained)}
        given |= set(range(-1, init.layers or len(part.entries))) if init else set()
        if not all(parameter.position in given for parameter in part.parameters):
            return None
        if any(
            count not in frozen_starts(m) or list(map(meaning, m.nodes[:count])) != ours
            for m in network.members
        ):
            return None
    weights = job.given_weights
    if job.previous:
        network, weights = job.previous.model.network, job.previous.model.weights
    elif any(parameter.name not in weights for parameter in part.parameters):
        sample = sampler(job.dataset.train.examples, network.signature)
        weights = starting_weights(network, config.train.seed, sample) | weights
    own, *others = ([weights[member.prefix + name] for name in names] for member in network.members)
    if not all(a is b or np.array_equal(a, b) for other in others for a, b in zip(own, other, strict=True)):
        return None
    return {parameter.name: values for parameter, values in zip(part.parameters, own, strict=True)}
