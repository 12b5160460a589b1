"""One set of rows after another, in whichever form they are held."""

from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from nettrain.data.disk.cache import spill
from nettrain.data.readers.rows import Words, row_blocks
from nettrain.examples import Examples
from nettrain.rows import RaggedRows, SparseRows

Held = TypeVar("Held")


def concatenated(first: Held, second: Held) -> Held:
    """Lists and dicts are of columns. A class of another module takes part by having `followed_by`."""
    return cast(Held, _concatenated(first, second))


def _concatenated(first: Any, second: Any) -> Any:
    match first:
        case None:
            return None
        case list():
            return list(map(_concatenated, first, second))
        case dict():
            return {name: _concatenated(each, second[name]) for name, each in first.items()}
        case Examples():
            return replace(first, fields=_concatenated(dict(first.fields), second.fields))
        case Words():
            both = Words.of([*first.values, *second.values])
            codes = both.codes[first.codes], both.codes[len(first.values) :][second.codes]
            return Words(both.values, np.concatenate(codes))
        case RaggedRows():
            return RaggedRows.of(np.r_[first.values, second.values], np.r_[first.lengths, second.lengths])
        case SparseRows():
            starts = np.r_[first.starts, first.starts[-1] + second.starts[1:]]
            indices, values = np.r_[first.indices, second.indices], np.r_[first.values, second.values]
            return SparseRows(starts, indices, values, first.width)
        case np.memmap():
            dtype = np.result_type(first, second)
            blocks = (
                (each[rows] for rows in row_blocks(len(each), each[0].size)) for each in (first, second)
            )
            return spill(block.astype(dtype) for block in chain.from_iterable(blocks))
        case np.ndarray():
            return np.concatenate([first, second])
    return first.followed_by(second)
