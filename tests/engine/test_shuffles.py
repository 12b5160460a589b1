from unittest.mock import patch

import numpy as np
import pytest

from nettrain.backends import open_backend
from nettrain.backends.cuda.runtime.shuffling import Shuffler
from nettrain.engine.training import group
from nettrain.engine.training.shuffles import EPOCHS_A_DRAW, Shuffles
from nettrain.plan import random
from tests.cases import Case
from tests.cuda.emulation import emulated_backend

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


@pytest.mark.parametrize("card", ["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def test_rows_dealt_on_the_card_train_the_same_bits(card):
    def state_after_training():
        backend = emulated_backend() if card == "emulated" else open_backend("cuda", "bf16")
        trainer = Case("dropout: 0.2, softmax", rows=67).trainer(backend)
        for epoch in (0, 1, 50, EPOCHS_A_DRAW + 3):
            trainer.run(epoch, 0, [0.1])
            trainer.run(epoch, 1, [0.2, 0.3, 0.4, 0.5])
        return trainer.state()

    expected = state_after_training()
    with (
        patch.object(group, "LEAST_ROWS_SHUFFLED", 67),
        patch.object(Shuffler, "send", autospec=True, side_effect=Shuffler.send) as send,
    ):
        np.testing.assert_equal(state_after_training(), expected)
    assert send.call_count == 12
