"""Picks rows on the host, in the background."""

import functools
import os
from collections.abc import Iterator, Mapping
from concurrent import futures
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends.base import Picked
from nettrain.plan import Tensor

PIECE_BYTES = 1 << 20
THREADS = min(os.cpu_count() or 1, 8)  # One alone cannot gather rows as fast as a card uses them.

Piece = tuple[Any, NDArray[np.int32], NDArray[Any]]  # an array, some of its row numbers, and where they go


class Gathering:
    """Starts at once. Each place has room for at least as many steps as are picked."""

    def __init__(self, picked: Mapping[Tensor, Picked], places: Mapping[Tensor, NDArray[Any]]) -> None:
        self._picked, pieces = picked, list[Piece]()
        for tensor, feed in picked.items():
            out = places[tensor][: len(feed.rows)]
            pieces += _pieces(
                feed.values, feed.rows, out.reshape(len(out), tensor.members * tensor.rows, tensor.columns)
            )
        self._jobs = [_pool().submit(_gather, pieces[at::THREADS]) for at in range(min(THREADS, len(pieces)))]

    def starts_with(self, picked: Mapping[Tensor, Picked]) -> bool:
        return self._picked.keys() == picked.keys() and all(
            own.values is picked[tensor].values
            and np.array_equal(own.rows[: len(picked[tensor].rows)], picked[tensor].rows)
            for tensor, own in self._picked.items()
        )

    def finish(self) -> None:
        for job in self._jobs:
            job.result()


@functools.cache
def _pool() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(THREADS)


def _pieces(values: Any, rows: NDArray[np.int32], out: NDArray[Any]) -> Iterator[Piece]:
    """Yields pieces of about PIECE_BYTES each: several small batches, or a part of a large one."""
    (steps, batch), count = rows.shape, max(PIECE_BYTES // max(out.shape[2] * out.itemsize, 1), 1)
    together, part = max(count // batch, 1), -(-batch // max(batch // count, 1))
    for step in range(0, steps, together):
        for start in range(0, batch, part):
            place = slice(step, step + together), slice(start, start + part)
            yield values, rows[place], out[place]


def _gather(pieces: list[Piece]) -> None:
    for values, rows, out in pieces:
        if isinstance(values, np.ndarray) and values.dtype == out.dtype and values.size:
            # As bytes, since NumPy would keep Python's lock for bf16. Mode "raise" would copy twice.
            values.view(np.uint8).take(rows, axis=0, out=out.view(np.uint8), mode="clip")
        else:
            out[...] = values[rows.ravel()].reshape(out.shape)
