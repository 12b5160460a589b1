"""Predicting for sequences: rows of like length go together, so that little of the work is padding."""

from collections.abc import Callable, Container

import numpy as np
from numpy.typing import NDArray

from nettrain.examples import Examples

LEAST_STEPS = 16

Outputs = NDArray[np.float32]


def by_length(
    examples: Examples,
    predict: Callable[[Examples], Outputs],
    out_lengths: NDArray[np.int32] | None,
    fixed: Container[str],
) -> Outputs:
    """Each group is padded to a power of two, so that a few plans serve all lengths. `fixed` inputs are not.

    Where `predict` gives sequences, which have `out_lengths`, the result has a row for each real step.
    """
    lengths = np.stack([each.lengths for each in examples.sequences.values()], axis=1)
    sizes = np.maximum(1 << np.ceil(np.log2(lengths)).astype(int), LEAST_STEPS)
    for place, (name, each) in enumerate(examples.sequences.items()):
        if name in fixed:
            sizes[:, place] = each.steps
    counts = np.ones(len(examples), int) if out_lengths is None else out_lengths
    starts, places, parts = np.cumsum(counts) - counts, [], []
    for steps in np.unique(sizes, axis=0).tolist():
        rows = np.flatnonzero((sizes == steps).all(axis=1))
        outputs = predict(examples.take(rows).padded_to(dict(zip(examples.sequences, steps, strict=True))))
        outputs = outputs.reshape(len(rows), -1, outputs.shape[-1])
        real = np.arange(outputs.shape[1]) < counts[rows, None]
        places.append((starts[rows, None] + np.arange(outputs.shape[1]))[real])
        parts.append(outputs[real])
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]
