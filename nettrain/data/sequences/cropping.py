"""`data.window` on sounds. Rows are padded to the longest, so a few long ones would slow all training."""

import numpy as np

from nettrain.examples import Examples
from nettrain.notes import note
from nettrain.rows import RaggedRows
from nettrain.spec import INPUT


def loudest_stretches(examples: Examples, window: int, stepwise: bool, place: str) -> Examples:
    """Of each longer row, the `window` steps whose channels add up to most."""
    rows, steps, lengths = len(examples), examples.sequences[INPUT].steps, examples.sequences[INPUT].lengths
    if steps <= window:
        return examples
    note(
        f"{place}: {(lengths > window).sum():,} training sound(s) are cut to their loudest {window:,} steps, "
        "as `data.window` says. Scores and predictions take whole sounds."
    )
    totals = np.pad(examples["numbers"][:].reshape(rows, steps, -1).sum(2).cumsum(1), [(0, 0), (1, 0)])
    fits = np.arange(steps - window + 1) <= np.maximum(lengths - window, 0)[:, None]
    firsts = np.where(fits, totals[:, window:] - totals[:, :-window], -np.inf).argmax(1)
    places = np.arange(lengths.sum()) - np.repeat(examples["numbers"].starts[:-1] + firsts, lengths)
    kept, shorter = (places >= 0) & (places < window), np.minimum(lengths, window)
    ragged = {name: each for name, each in examples.fields.items() if isinstance(each, RaggedRows)}
    return examples.with_fields(
        **{name: RaggedRows.of(each.values[kept], shorter) for name, each in ragged.items()}
    )
