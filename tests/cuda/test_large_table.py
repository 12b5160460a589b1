import numpy as np
import pytest

from nettrain.backends import open_backend
from nettrain.engine import Engine, Hyperparameters, Trainer
from nettrain.examples import Examples
from nettrain.layers import Dense, IndexLearner
from nettrain.network import Entry, Network
from tests.cases import signature_of

BATCH, FEATURES = 256, 4096
STEPS = 2**31 // (BATCH * FEATURES) + 1  # The last batch's vectors lie wholly past number 2³¹.


@pytest.mark.gpu
def test_vectors_past_two_billion_numbers_move_as_the_first_ones_do():
    import cupy

    backend = open_backend("cuda", "bf16")
    if backend.free_memory() < 12e9:
        pytest.skip("needs 12 GB on the GPU")
    batch = np.random.default_rng(0).standard_normal((BATCH, 8), np.float32)
    network = Network((Entry(Dense(FEATURES)), Entry(IndexLearner())), signature_of((8,), rows=STEPS * BATCH))
    weights, (*below, table) = network.initial_weights(seed=0), network.parameters
    for parameter in below:  # The table starts as zeros, and would be slow to send.
        backend.write(parameter.operand("bf16"), weights[parameter.name])
        backend.write(parameter.tensor, weights[parameter.name])
    hparams = Hyperparameters(batch_size=BATCH, shuffle=False)
    trainer = Trainer(Engine(network, backend), Examples({"numbers": np.tile(batch, (STEPS, 1))}), hparams)
    # CuPy's own indexing, so that an offset that wraps round in ours cannot hide.
    vectors = cupy.ndarray((STEPS, BATCH, FEATURES), np.float32, backend.lasting[table.tensor])

    trainer.run(0, STEPS - 1, [0.0])
    assert trainer.finite() and not vectors[0].get().any()
    assert np.linalg.norm(vectors[-1].get(), axis=1) == pytest.approx(1, abs=1e-3)
    trainer.run(0, 0, [0.0])
    assert trainer.finite() and np.array_equal(vectors[0].get(), vectors[-1].get())

    # Scores of zero would give ln 256. Anything lower has read the vectors back.
    trainer.finish_epoch()
    trainer.run(1, STEPS - 1, [0.0])
    assert trainer.finish_epoch()["nll"] * STEPS < np.log(BATCH) - 1
