"""`data.window` on sounds. Rows are padded to the longest, so a few long ones would slow all training."""

import numpy as np

from nettrain.examples import Examples
from nettrain.notes import note


def loudest_stretches(examples: Examples, window: int, stepwise: bool, place: str) -> Examples:
    """Of each longer row, the `window` steps whose channels add up to most."""
    rows, steps, lengths = len(examples), examples.steps, examples.lengths
    if steps <= window:
        return examples
    note(
        f"{place}: {(lengths > window).sum():,} training sound(s) are cut to their loudest {window:,} steps, "
        "as `data.window` says. Scores and predictions take whole sounds."
    )
    totals = np.pad(examples["numbers"].reshape(rows, steps, -1).sum(2).cumsum(1), [(0, 0), (1, 0)])
    fits = np.arange(steps - window + 1) <= np.maximum(lengths - window, 0)[:, None]
    firsts = np.where(fits, totals[:, window:] - totals[:, :-window], -np.inf).argmax(1)
    kept = np.arange(rows)[:, None], firsts[:, None] + np.arange(window)
    by_step = examples.fields.keys() - {"lengths", "weights"} if stepwise else {"numbers"}
    fields = {
        name: examples[name].reshape(rows, steps, -1)[kept].reshape(rows, -1) for name in sorted(by_step)
    }
    fields |= {"lengths": np.minimum(lengths, window)} if "lengths" in examples else {}
    return Examples({**examples.fields, **fields}, examples.scaling, examples.residency, window)
