"""The warning of held-out rows that are read rightly, but whose scores would mislead."""

from collections.abc import Mapping

import numpy as np

from nettrain.data.dataset import Split
from nettrain.data.readers.rows import Array
from nettrain.data.settings import SplitName
from nettrain.data.splits.copies import COPIED_SHARE
from nettrain.data.splits.hashing import hash_matrix, mix
from nettrain.examples import Examples, is_input
from nettrain.notes import warn


def warn_of_copies(train: Split, held_out: Mapping[SplitName, Split]) -> None:
    """Warns of copies of training rows in a held-out file, or among the last rows.

    A random split keeps copies together by itself.
    """
    if not held_out or not train.splitter:
        return
    trained = _hashes(train.examples)
    for name, split in held_out.items():
        count = int(np.isin(_hashes(split.examples), trained).sum())
        if count >= max((COPIED_SHARE + train.splitter.by_chance) * split.rows, 2):
            warn(
                f"{count:,} of the {split.rows:,} {name} rows are copies of training rows, so their scores "
                "will flatter the model. Remove them from one of the two."
            )


def _hashes(examples: Examples) -> Array:
    hashes = np.zeros(len(examples), np.uint64)
    for name in filter(is_input, examples.fields):
        hashes = mix(hashes) + hash_matrix(examples[name])
    return hashes
