import numpy as np

from nettrain.engine import neighbors


def test_blocks_find_what_one_product_finds(monkeypatch):
    monkeypatch.setattr(neighbors, "BLOCK", 16)
    random = np.random.default_rng(0)
    queries, candidates = (
        random.normal(size=(rows, 9)) * random.lognormal(size=(rows, 1)) for rows in (37, 101)
    )
    cosines = queries @ candidates.T / np.outer(*(np.linalg.norm(x, axis=1) for x in (queries, candidates)))
    found = neighbors.nearest(queries.astype(np.float32), candidates.astype(np.float32))
    assert found.tolist() == cosines.argmax(axis=1).tolist()


def test_ties_go_to_the_earlier_row_and_zero_rows_do_no_harm(monkeypatch):
    monkeypatch.setattr(neighbors, "BLOCK", 2)
    candidates = np.float32([[0, 0], [2, 0], [4, 0], [0, 1e30], [0, 1]])
    assert neighbors.nearest(np.float32([[1, 0], [0, 3], [0, 0]]), candidates).tolist() == [1, 3, 0]
