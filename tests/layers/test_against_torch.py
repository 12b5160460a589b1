import numpy as np
import pytest

from nettrain.engine.checking import random_weights
from tests.cases import CASES, backend_for

pytest.importorskip("torch")

from tests.oracle import Oracle

norm = np.linalg.norm


@pytest.mark.parametrize("name", CASES)
def test_twenty_steps_match_torch(name, device):
    case = CASES[name]
    losses, weights = case.train(backend_for(device), steps=20)
    right_losses, right = Oracle(case).train(steps=20)
    np.testing.assert_allclose(losses, right_losses, rtol=1e-4, atol=1e-7)
    for tensor, start in random_weights(case.network(), seed=0).items():
        gap = norm(weights[tensor] - right[tensor])
        assert gap <= 1e-4 * norm(right[tensor]), tensor
        # A weight that has hardly moved would pass that whatever its gradient.
        assert gap <= 1e-3 * norm(right[tensor] - start) + 1e-6 * norm(start), tensor
