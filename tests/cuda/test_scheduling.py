"""What may share memory, and what goes first."""

import numpy as np
import pytest

from nettrain.backends.cuda import recycling
from nettrain.backends.cuda.layout import Aliases
from nettrain.backends.cuda.tasks import Kernel, Routine
from nettrain.backends.fusion.ordering import urgencies
from nettrain.plan import Tensor
from tests.cases import Case, backend_for

LARGE = (4096, 4096)


def owners(*uses):
    """Each task writes the last of its tensors."""
    tasks = [Kernel([Routine("", 1, tensors, frozenset(tensors[-1:]))]) for tensors in uses]
    return recycling.owners_of(tasks, Aliases([]))


def test_a_large_temporary_takes_over_from_one_that_is_finished_with():
    a, b, c, d = (Tensor(LARGE) for _ in range(4))
    assert owners((a,), (a, b), (b, c), (c, d)) == {a: a, b: b, c: a, d: b}
    assert owners((a,), (a, b), (b, c), (a, c, d)) == {a: a, b: b, c: c, d: b}


def test_state_small_tensors_and_other_paddings_keep_their_own_memory():
    tensors = [
        Tensor(LARGE, life="state"),
        Tensor(LARGE),
        Tensor(LARGE, life="state"),
        Tensor(LARGE, "int32"),
    ]
    tensors += [Tensor((4096, 4095)), Tensor((4095, 4096)), Tensor((8, 8)), Tensor((8, 8))]
    assert owners(*zip(tensors)) == {tensor: tensor for tensor in tensors}


@pytest.mark.gpu
@pytest.mark.parametrize(
    "entries",
    [
        "repeat: {times: 3, layers: [conv: 16, tanh, conv: 11, batch_norm, relu]}, max_pool: 2, softmax",
        "repeat: {times: 4, layers: [dense: 1002, glu, dropout: 0.1]}, softmax",
    ],
)
def test_shared_memory_changes_no_bit(entries, monkeypatch):
    def state_after_training():
        trainer = Case(entries, (4, 4, 16), rows=900, batch_size=299).trainer(backend_for("cuda", "bf16"))
        trainer.run(0, 0, [0.01] * 4)
        return trainer.state()

    expected = state_after_training()
    monkeypatch.setattr(recycling, "LEAST_BYTES", 0)
    np.testing.assert_equal(state_after_training(), expected)
    assert all(np.isfinite(values).all() for values in expected.values())


def test_work_is_the_less_urgent_the_longer_it_can_wait():
    # A chain of six, then one that only the chain's first holds up, and one that its fourth does.
    waits = [[], [0], [1], [2], [3], [4], [0], [3]]
    assert urgencies(waits, levels=5) == [4, 4, 4, 4, 4, 4, 0, 3]
    assert urgencies([[]], levels=5) == [4]
