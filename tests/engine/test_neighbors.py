from dataclasses import replace

import numpy as np
import pytest

from nettrain.backends import open_backend
from nettrain.engine.inference import neighbors
from tests.cuda.emulation import emulated_backend


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def nearest(request, monkeypatch):
    def search(queries, candidates, block):
        backend = emulated_backend() if request.param == "emulated" else open_backend(request.param, "bf16")
        backend.traits = replace(backend.traits, product_rows=block)
        built = neighbors.NeighborSearch(backend, len(queries), *np.shape(candidates))
        return built.nearest(np.float32(queries), np.float32(candidates)).tolist()

    return search


@pytest.mark.parametrize("block", [1, 16, 200])
def test_blocks_find_what_one_product_finds(nearest, block):
    random = np.random.default_rng(0)
    queries, candidates = (
        random.normal(size=(rows, 9)) * random.lognormal(size=(rows, 1)) for rows in (37, 101)
    )
    cosines = queries @ candidates.T / np.outer(*(np.linalg.norm(x, axis=1) for x in (queries, candidates)))
    assert nearest(queries, candidates, block) == cosines.argmax(axis=1).tolist()


@pytest.mark.parametrize("block", [2, 5])
def test_ties_go_to_the_earlier_row_and_zero_rows_do_no_harm(nearest, block):
    candidates = [[0, 0], [2, 0], [4, 0], [0, 1e30], [0, 1]]
    assert nearest([[1, 0], [0, 3], [0, 0]], candidates, block) == [1, 3, 0]


def test_what_fills_a_short_block_is_never_chosen(nearest):
    assert nearest([[-1, 0]], [[1, 0], [1, 0], [1, 1]], 2) == [2]
