"""The weights that training starts from: random ones, and those that layers fit to the training rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.engine import Arrays
from nettrain.examples import Examples
from nettrain.layers.base import Sample
from nettrain.network import Network
from nettrain.spec import INPUT, Signature, label_owner

MOST_ROWS, MOST_CELLS, MOST_CLASSES = 1 << 15, 1 << 21, 16  # of a sample


Sampler = Callable[[str, int], Sample]  # of an input, from that one of its numbers on


def starting_weights(network: Network, seed: int, sample: Sampler, given: Arrays | None = None) -> Arrays:
    """Returns the weights to start from.

    Those that are `given` are not drawn, which for a published network would take seconds.
    """
    weights = network.initial_weights(seed, given or ())
    for node in (node for member in network.members for node in member.nodes if node.entry.layer.reads_data):
        if (name := node.inputs[0]) not in network.steps.at:  # No layer of sequences starts from the rows.
            first = network.spans[0].start if network.spans and name == INPUT else 0
            fitted = node.entry.layer.fitted(sample(name, first))
            weights |= {node.named_parameters[own].name: values for own, values in fitted.items()}
    return weights | (given or {})


def sampler(examples: Examples, signature: Signature, rows: NDArray[np.int32] | None = None) -> Sampler:
    """Samples these rows, or all."""

    @cache
    def sample(name: str, first: int) -> Sample:
        taken, spec = np.arange(len(examples)) if rows is None else rows, signature.inputs[name]
        if "weights" in examples and (counted := examples["weights"][taken].ravel() > 0).any():
            taken = taken[counted]
        if len(taken) > (most := min(MOST_ROWS, max(MOST_CELLS // max(spec.continuous, 1), 256))):
            taken = np.sort(np.random.default_rng(0).choice(taken, most, replace=False))
        numbers = examples.of(name).take(taken).scaled()[:, first : first + spec.continuous]
        return Sample(numbers, _all_labels(examples.labels_only.take(taken), signature), spec.shape)

    return sample


def _all_labels(examples: Examples, signature: Signature) -> NDArray[np.float64]:
    """Returns all the heads' labels side by side.

    A row that lacks one has its mean, which favours no column.
    """
    each = [_labels(examples)]
    for own in (examples.of(label_owner(name)) for name in signature.target.parts):
        if (known := own["known"] > 0).any():
            labels = _labels(own.take(np.flatnonzero(known)))
            each.append(np.tile(labels.mean(axis=0), (len(own), 1)))
            each[-1][known] = labels
    return np.hstack(each)


def _labels(examples: Examples) -> NDArray[np.float64]:
    """The targets, or else an indicator for each of the commonest classes."""
    if "targets" in examples:
        return np.asarray(examples["targets"], np.float64)
    if "labels" not in examples:
        return np.zeros((len(examples), 0))
    classes, counts = np.unique(examples["labels"], return_counts=True)
    commonest = classes[np.argsort(-counts, kind="stable")[: 1 if len(classes) == 2 else MOST_CLASSES]]
    return np.asarray(examples["labels"][:, None] == commonest, np.float64)
