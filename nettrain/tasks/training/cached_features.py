"""Runs frozen layers once for each row, so that the epochs run only the layers after them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nettrain.backends import Backend
from nettrain.data import Split
from nettrain.data.disk.cache import Cache, digest, root
from nettrain.data.disk.residency import memory_for_rows
from nettrain.engine.inference.features import FeatureExtractor, frozen_parts, with_features
from nettrain.engine.training.starts import sampler, starting_weights
from nettrain.examples import Rows
from nettrain.notes import note
from nettrain.storage.formats import Weights
from nettrain.storage.tensor_file import checksum
from nettrain.tasks.models.matching import meaning
from nettrain.tasks.prepare import hparams_of
from nettrain.tasks.training.job import Job, layout_of
from nettrain.version import VERSION


def with_cached_features(job: Job, backend: Backend) -> Job:
    """Returns the job with the frozen layers' outputs as further fields of its rows, where memory allows."""
    if job.blueprint.config.train.distill:  # The student reads the cells themselves.
        return job
    network, splits, unchanging = job.blueprint.network, job.dataset.splits, _unchanging_inputs(job)
    rows_of = {
        source: [splits[name].examples for name, inputs in unchanging.items() if source in inputs]
        for source in network.signature.inputs
    }
    weights = (job.previous.state | job.previous.model.weights) if job.previous else job.given_weights
    is_alone = len(network.members) == 1 and not job.layout  # Otherwise only shared weights are known.
    parts = frozen_parts(
        network,
        rows_of,
        memory_for_rows() / 2,
        lambda each: is_alone or (each.shared and each.name in weights),
    )
    if not parts:
        return job
    if any(parameter.name not in weights for part in parts for parameter in part.parameters):
        sample = sampler(job.dataset.train.examples, network.signature)
        weights = starting_weights(network, job.blueprint.config.train.seed, sample, weights)
    features: dict[str, dict[str, Rows]] = {}  # by split
    for part in parts:
        rows = sum(map(len, rows_of[part.source]))
        note(
            f"The network is frozen up to entry {part.path}, so that part is computed once, "
            f"for {rows:,} rows."
        )
        extractor = FeatureExtractor(part, weights, backend)
        for name in (name for name, inputs in unchanging.items() if part.source in inputs):
            features.setdefault(name, {})[part.field] = _features(extractor, splits[name])
    cached: dict[str, Any] = {
        name: replace(splits[name], examples=with_features(network, splits[name].examples, own))
        for name, own in features.items()
    }
    dataset = replace(job.dataset, **cached)
    return replace(job, dataset=dataset, layout=layout_of(job.blueprint.config, dataset)[0])


def _unchanging_inputs(job: Job) -> dict[str, set[str]]:
    """Returns, for each split that every epoch goes through, the inputs that are neither augmented nor
    viewed."""
    config, specs = job.blueprint.config, job.blueprint.network.signature.inputs
    unviewed = specs.keys() - job.blueprint.network.viewed.keys()
    is_scored = job.layout and not job.dataset.valid  # Folds score the training rows.
    inputs = {"train": (unviewed if is_scored else set(specs)) - hparams_of(config).augments.keys()}
    if job.dataset.valid and not config.head.scored_by_neighbors:
        inputs["valid"] = unviewed
    return inputs


def _features(extractor: FeatureExtractor, split: Split) -> Rows:
    """Computes a split's cached features.

    Those that are small beside the work, as a photo's or a text's are, stay on disk for later runs.
    """
    part, examples = extractor.part, split.examples
    member, shape = part.member, part.member.input_shapes[part.source]
    is_small = part.source in examples.sequences or 4 * math.prod(part.nodes[-1].shape) <= math.prod(shape)
    if part.path in member.steps.at or not is_small:
        return extractor.features(examples)
    made_by = VERSION, type(extractor.backend).__name__, list(map(meaning, part.nodes)), shape, member.spans
    numbers: Weights = {str(at): extractor.weights[each.name] for at, each in enumerate(part.parameters)}
    if scaling := examples.scalings.get(part.source):
        numbers |= vars(scaling)
    key = digest(split.fingerprint, checksum(repr(made_by), numbers))
    cache = Cache(str(root() / "features"), files=list)
    return cache.arrays(key, lambda: [np.asarray(extractor.features(examples))])[0]
