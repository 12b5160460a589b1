from dataclasses import replace

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.engine import Engine, Scorer, Trainer
from nettrain.engine.checking import random_weights
from nettrain.optimizers import SGD
from nettrain.plan.operations import ColumnSum, MatMul
from tests.cases import CASES, Case, backend_for

RATES = [0.01, 0.02, 0.03]


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("name", ["residual", "batch norm", "embeddings", "sparse", "index learner"])
def test_blocks_and_restores_change_no_bit(name, precision, device):
    backend = backend_for(device, precision)
    whole = CASES[name].trainer(backend)
    state, pieces = whole.state(), CASES[name].trainer(backend)
    for epoch in range(2):
        whole.run(epoch, 0, RATES)
        for step, rate in enumerate(RATES):
            pieces.engine.load(random_weights(pieces.engine.network, seed=9))
            pieces.restore(state)
            pieces.run(epoch, step, [rate])
            state = pieces.state()
        np.testing.assert_equal(state, whole.state())
        assert pieces.finish_epoch() == whole.finish_epoch()
        state = pieces.state()


@pytest.mark.parametrize("name", ["residual", "batch norm", "index learner"])
def test_a_new_trainer_goes_on_from_a_state(name, device):
    backend = backend_for(device)
    first, second = (CASES[name].trainer(backend) for _ in range(2))
    first.run(1, 0, RATES[:1])
    second.restore(first.state())
    for trainer in (first, second):
        trainer.run(1, 1, RATES[1:])
    np.testing.assert_equal(second.state(), first.state())


@pytest.mark.parametrize("batch_size", [1, 16, 43, 100])
def test_every_row_is_scored_once_an_epoch(batch_size):
    trainer = replace(CASES["relu"], batch_size=batch_size).trainer(backend_for("cpu"))
    right = Scorer(trainer.engine, trainer.examples, (1, 2)).score()
    trainer.run(0, 0, [0.0] * trainer.steps_per_epoch)
    found = trainer.finish_epoch()
    assert (found["rows"], found["mistakes"], found["nll"]) == (
        43,
        right["mistakes"],
        pytest.approx(right["nll"]),
    )


def test_frozen_layers_stay_as_they_are(device):
    case = CASES["frozen"]
    start, (_, weights) = random_weights(case.network(), seed=0), case.train(backend_for(device), steps=3)
    assert [name for name in start if (weights[name] != start[name]).any()] == ["2.weight", "2.bias"]


def test_frozen_layers_cost_no_gradient_work():
    class Recording(CpuBackend):
        def compile(self, plan, tune=False):
            self.kinds = [type(operation) for operation in plan.operations()]
            return super().compile(plan, tune)

    backend = Recording()
    case = Case("{repeat: {times: 3, layers: [dense: 4, batch_norm]}, frozen: true}, softmax")
    assert [name for name in case.trainer(backend).state() if name.startswith("optimizer/0")] == []
    # Four products forward, and the head's two gradients.
    assert (backend.kinds.count(MatMul), backend.kinds.count(ColumnSum)) == (4 + 1, 1)


@pytest.mark.parametrize(("rate", "poison"), [(1e30, 0.0), (0.0, np.nan)])
def test_divergence_is_noticed_and_remembered(rate, poison, device):
    case = Case("dense: 64, relu, mse", shape=(16,), rows=64)
    trainer = case.trainer(backend_for(device))
    healthy = trainer.state()
    trainer.run(0, 0, [0.01])
    assert trainer.finite()
    trainer.engine.load(healthy | {"0.bias": healthy["0.bias"] + poison})
    trainer.run(0, 0, [rate] * 3)
    trainer.restore(healthy)
    trainer.run(0, 0, [0.01])
    assert not trainer.finite()


def test_a_batch_whose_classes_all_weigh_nothing_moves_nothing():
    case = Case("softmax: {class_weights: {0: 0}}", hparams={"optimizer": SGD()})
    engine = Engine(case.network(), backend_for("cpu"))
    engine.load(start := random_weights(engine.network, seed=0))
    trainer = Trainer(engine, case.examples().with_fields(labels=np.zeros(43, np.int32)), case.full_hparams())
    trainer.run(0, 0, RATES)
    assert trainer.finite()
    np.testing.assert_equal(engine.weights(), start)
