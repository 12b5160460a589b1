"""Warnings of data that is read rightly, but whose scores would mislead."""

from collections.abc import Mapping

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.dataset import Split
from nettrain.data.readers.rows import Array
from nettrain.data.splits.copies import COPIED_SHARE
from nettrain.data.splits.hashing import hash_matrix, mix
from nettrain.examples import INPUT_FIELDS, Examples
from nettrain.notes import warn

_DWARFING = 20  # times the spread of the other targets


def warn_of_dwarfing_targets(sheet: Sheet, positions: tuple[int, ...], targets: Array) -> None:
    """Such as 9999999 for "unknown". Squared, a few such errors outweigh all the others."""
    for at, column in zip(positions, targets.T, strict=True):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) < 20:
            continue
        distances = np.abs(column[rows] - np.median(column[rows]))
        usual = np.quantile(distances[distances > 0], 0.95, method="lower") if distances.any() else 0
        if (far := distances > _DWARFING * usual).any():
            worst, others = rows[distances.argmax()], column[rows[~far]]
            warn(
                f"{sheet.row_place(worst)}: the target {sheet.reader.title(at)!r} is {column[worst]:.10g} "
                f"here. {far.sum():,} such outlier(s) dwarf the rest, which lie between {others.min():.6g} "
                f"and {others.max():.6g}, and will rule the training and the scores. If they stand for no "
                "value, list them under `data.missing`; if they are real, set `data.target: log`."
            )


def warn_of_copies(train: Split, held_out: Mapping[str, Split]) -> None:
    """In a file of the user's, or among the last rows. A random split keeps copies together by itself."""
    if not held_out or not train.origins:
        return
    trained = _hashes(train.examples)
    for name, split in held_out.items():
        count = int(np.isin(_hashes(split.examples), trained).sum())
        if count >= max((COPIED_SHARE + train.origins.by_chance) * split.rows, 2):
            warn(
                f"{count:,} of the {split.rows:,} {name} rows are copies of training rows, so their scores "
                "will flatter the model. Remove them from one of the two."
            )


def _hashes(examples: Examples) -> Array:
    hashes = np.zeros(len(examples), np.uint64)
    for name in (name for name in INPUT_FIELDS if name in examples):
        hashes = mix(hashes) + hash_matrix(examples[name])
    return hashes
