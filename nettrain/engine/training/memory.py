"""How much memory training takes."""

import math

import numpy as np

from nettrain.backends.base import Traits
from nettrain.backends.cpu import CpuBackend
from nettrain.engine.costs import row_cost
from nettrain.engine.training.accumulation import check_parts
from nettrain.engine.training.hyperparameters import Hyperparameters
from nettrain.engine.training.mixing import training_buckets
from nettrain.examples import Examples
from nettrain.layers.heads.slices import MOST_LOGITS, is_sliced
from nettrain.network import Network, Parameter
from nettrain.network.cached_features import numbers_in_training
from nettrain.ranks import world


def training_bytes(
    network: Network,
    hparams: Hyperparameters,
    examples: Examples | None = None,
    traits: Traits = CpuBackend.traits,
) -> int:
    """Estimates the memory that training takes in float32, without the data.

    Without the `examples`, every sequence is taken to be as long as the longest.
    Raises ConfigError if `accumulate` splits a batch, and the network needs it whole.
    """
    check_parts(network, hparams.accumulate)

    def bytes_each(parameter: Parameter) -> int:
        """Returns the bytes of a weight, its gradient and what the rules remember of it."""
        types = (dtype for rule in hparams.rules for dtype in rule.remembers(parameter.weight).values())
        copies = 3 if hparams.accumulate > 1 else 2  # The third sums the gradients of a batch's parts.
        return 4 * copies + sum(np.dtype(dtype).itemsize for dtype in types) if parameter.optimized else 4

    weights = sum(parameter.tensor.size * bytes_each(parameter) for parameter in network.parameters)
    numbers, ranks = numbers_in_training(network, hparams.augments), world()
    sharing = ranks.count if ranks and len(network.members) == 1 else 1

    def batch_bytes(rows: int, factor: float = 1) -> int:
        rows = hparams.part_size(min(hparams.batch_size, rows))
        scores = rows if network.head.mixes_rows(frozen=False) else 0  # Each row against each
        rows = math.ceil(rows / sharing)
        return weights + int(
            4 * 2 * (rows * (numbers * factor + scores) - _unheld_logits(network, rows * factor))
        )

    if examples is None or not examples.ragged:
        return batch_bytes(network.target.rows or hparams.batch_size)
    cost = row_cost(first := network.members[0])
    buckets = training_buckets(first, examples, traits)
    return max(batch_bytes(len(bucket.rows), cost.factor(bucket.steps)) for bucket in buckets)


def _unheld_logits(network: Network, rows: float) -> int:
    """Counts a batch's logits that are past one slice, and so are never held at once."""
    *steps, classes = network.nodes[-1].shape
    count = int(rows * math.prod(steps))
    sliced = is_sliced(network.head, network.target, count)
    return len(network.members) * (count * classes - MOST_LOGITS) if sliced else 0
