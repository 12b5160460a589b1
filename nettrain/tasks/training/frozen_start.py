"""Computes a network's frozen start once for each row, so that the epochs need only the layers after it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nettrain.backends import Backend
from nettrain.data import Split
from nettrain.data.disk.cache import Cache, digest, root
from nettrain.data.disk.residency import memory_for_rows
from nettrain.data.readers.rows import Array
from nettrain.engine import Engine, Predictor
from nettrain.engine.training.starts import sampler, starting_weights
from nettrain.examples import COMPUTED, Examples
from nettrain.layers import Supervised
from nettrain.network import Network
from nettrain.network.frozen_start import first_part, frozen_starts
from nettrain.network.pretrained import Pretrained
from nettrain.notes import note
from nettrain.spec import INPUT
from nettrain.storage.formats import Weights
from nettrain.storage.tensor_file import checksum
from nettrain.tasks.models.matching import meaning
from nettrain.tasks.training.job import Job, layout_of
from nettrain.version import VERSION

LEAST_ROWS = 32  # between two moves of the progress bar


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
    path = first.nodes[count - 1].path
    note(f"The network is frozen up to entry {path}, so that part is computed once, for {rows:,} rows.")
    outputs = _Outputs(part, weights, backend)
    computed: dict[str, Any] = {
        name: replace(split, examples=split.examples.with_fields(**{COMPUTED + path: outputs.of(split)}))
        for name, split in splits.items()
    }
    dataset = replace(job.dataset, **computed)
    return replace(job, dataset=dataset, layout=layout_of(config, dataset)[0])


class _Outputs:
    def __init__(self, part: Network, weights: Weights, backend: Backend) -> None:
        self._part, self._weights, self._backend = part, weights, backend

    def of(self, split: Split) -> Array:
        """Those that are small beside their rows, as a photo's features are, are kept for later runs."""
        *nodes, _ = self._part.nodes
        if 4 * math.prod(nodes[-1].shape) > math.prod(self._part.input_shapes[INPUT]):
            return self._compute(split.examples)
        made_by = VERSION, type(self._backend).__name__, list(map(meaning, nodes))
        key = digest(
            split.fingerprint, self._part.input_shapes[INPUT], checksum(repr(made_by), self._weights)
        )
        cache = Cache(str(root() / "frozen starts"), files=list)
        return cache.arrays(key, lambda: [self._compute(split.examples)])[0]

    @cached_property
    def _predictor(self) -> Predictor:
        engine = Engine(self._part, self._backend)
        engine.load(self._weights)
        return Predictor(engine, Predictor.HEAD_INPUT)

    def _compute(self, examples: Examples) -> Array:
        from tqdm import tqdm

        count, pieces = len(examples), []
        size = max(1 << (count // 100).bit_length(), LEAST_ROWS)
        with tqdm(total=count, unit="row", leave=False, disable=None, delay=1) as bar:
            for first in range(0, count, size):
                pieces.append(self._predictor.outputs(examples.take(slice(first, first + size))))
                bar.update(len(pieces[-1]))
        return np.concatenate(pieces)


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
