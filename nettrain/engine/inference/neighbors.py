"""Nearest neighbours by cosine, for scoring features that were learnt without labels."""

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.plan import Plan, Tensor


class NeighborSearch:
    """A search for nearest neighbours, for so many queries and candidates of one width."""

    def __init__(self, backend: Backend, queries: int, candidates: int, width: int) -> None:
        self._backend, plan = backend, Plan()
        self._queries, self._candidates = (
            Tensor((min(rows, backend.traits.product_rows), width), life="state")
            for rows in (queries, candidates)
        )
        similarities = plan.matmul(self._queries, self._candidates, transpose_b=True)
        highest = plan.row_max(similarities)
        column = plan.row_argmax(similarities, highest)
        self._found = [plan.assign(Tensor(value.shape, life="state"), value) for value in (highest, column)]
        self._program = backend.compile(plan)

    def nearest(self, queries: NDArray[np.float32], candidates: NDArray[np.float32]) -> NDArray[np.int64]:
        """Returns for each query the candidate at the smallest angle. Ties go to the earlier one."""
        best = np.full(len(queries), -np.inf, np.float32)
        chosen = np.zeros(len(queries), np.int64)
        for first in range(0, len(candidates), self._candidates.rows):
            # A query's own length scales all its similarities alike, so only the candidates need scaling.
            block = unit_length(candidates[first : first + self._candidates.rows])
            self._write(self._candidates, block)
            for start in range(0, len(queries), self._queries.rows):
                rows = slice(start, start + self._queries.rows)
                self._write(self._queries, queries[rows])
                self._program.run(1, {})
                highest, columns = (
                    each[: len(best[rows]), 0] for each in self._backend.read_all(self._found)
                )
                found = first + columns.astype(np.int64) % len(block)
                chosen[rows] = np.where(highest > best[rows], found, chosen[rows])
                best[rows] = np.maximum(highest, best[rows])
        return chosen

    def _write(self, tensor: Tensor, rows: NDArray[np.float32]) -> None:
        """A short last block is filled up by starting it again."""
        self._backend.write(tensor, rows if rows.shape == tensor.shape else np.resize(rows, tensor.shape))


def unit_length(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return np.asarray(rows / np.maximum(lengths, 1e-12).astype(np.float32)[:, None])
