"""The weights that training starts from: random ones, and those that layers fit to the training rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nettrain.engine.engine import Arrays
from nettrain.examples import Examples, Signature
from nettrain.layers.base import Sample
from nettrain.network import Network

MOST_ROWS, MOST_CELLS, MOST_CLASSES = 1 << 15, 1 << 21, 16  # of a sample


def starting_weights(network: Network, seed: int, sample: Callable[[int], Sample]) -> Arrays:
    weights = network.initial_weights(seed)
    if network.signature.is_sequence:  # No layer of theirs starts from the rows.
        return weights
    for node in (node for member in network.members for node in member.nodes if node.entry.layer.reads_data):
        fitted = node.entry.layer.fitted(sample(network.spans[0].start if network.spans else 0))
        weights |= {node.named_parameters[name].name: values for name, values in fitted.items()}
    return weights


def sampler(
    examples: Examples, signature: Signature, rows: NDArray[np.int32] | None = None
) -> Callable[[int], Sample]:
    """Gives a sample of these rows, or of all, whose numbers start at the input that is asked for."""

    @cache
    def sample(first: int) -> Sample:
        taken = np.arange(len(examples)) if rows is None else rows
        if "weights" in examples and (counted := examples["weights"][taken].ravel() > 0).any():
            taken = taken[counted]
        if len(taken) > (most := min(MOST_ROWS, max(MOST_CELLS // max(signature.continuous, 1), 256))):
            taken = np.sort(np.random.default_rng(0).choice(taken, most, replace=False))
        part = examples.take(taken)
        numbers = part.scaling.apply(part["numbers"]) if part.scaling else part["numbers"]
        return Sample(numbers[:, first : first + signature.continuous], _labels(part), signature.shape)

    return sample


def _labels(examples: Examples) -> NDArray[np.float64]:
    """The targets, or else an indicator for each of the commonest classes."""
    if "targets" in examples:
        return np.asarray(examples["targets"], np.float64)
    if "labels" not in examples:
        return np.zeros((len(examples), 0))
    classes, counts = np.unique(examples["labels"], return_counts=True)
    commonest = classes[np.argsort(-counts, kind="stable")[: 1 if len(classes) == 2 else MOST_CLASSES]]
    return np.asarray(examples["labels"][:, None] == commonest, np.float64)
