import numpy as np
import pytest

from nettrain.engine.shuffles import EPOCHS_A_DRAW, Shuffles
from nettrain.plan import random

KEY, EPOCHS = random.key_of(0, 1), range(2 * EPOCHS_A_DRAW + 2)


@pytest.mark.parametrize("rows", [1, 2, 65, 1000])
def test_each_epoch_has_every_row_once_whichever_came_before(rows):
    shuffles = Shuffles(KEY, rows)
    for epoch in EPOCHS:
        assert sorted(shuffles.order(epoch)) == list(range(rows))
        np.testing.assert_array_equal(shuffles.order(epoch), Shuffles(KEY, rows).order(epoch))


def test_rows_meet_in_a_batch_as_often_as_chance_has_it():
    rows, batch = 512, 32
    shuffles = Shuffles(KEY, rows)
    batches = np.array([np.argsort(shuffles.order(epoch)) // batch for epoch in range(EPOCHS_A_DRAW)])
    meetings = (batches[:, :, None] == batches[:, None, :]).sum(axis=0)[np.triu_indices(rows, 1)]
    chance = (batch - 1) / (rows - 1)
    assert meetings.var() == pytest.approx(EPOCHS_A_DRAW * chance * (1 - chance), rel=0.1)
