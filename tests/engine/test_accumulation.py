"""A batch in parts gives the weights and the scores of the whole batch."""

from dataclasses import replace

import numpy as np
import pytest

from nettrain.engine import Engine, Trainer, training_bytes
from nettrain.engine.checking import random_weights
from nettrain.errors import ConfigError
from nettrain.examples import Examples
from nettrain.layers import Supervised
from nettrain.layers.heads.scores import figures
from tests.cases import CASES, Case, backend_for


def can_be_compared(case):
    """Parts draw other random numbers than the whole batch does."""
    network = case.network()
    mixes = any(node.entry.layer.mixes_rows(node.entry.frozen) for node in network.nodes)
    is_random = "dropout" in case.entries or "augment" in case.hparams
    return isinstance(network.head, Supervised) and not (mixes or is_random)


SPLIT = {name: case for name, case in CASES.items() if can_be_compared(case)} | {
    "row and class weights": Case("dense: 7, tanh, softmax: {class_weights: balanced}", weighted=True),
    "clipped": Case("dense: 7, tanh, mse", hparams={"clip_norm": 0.1, "average": 0.5, "weight_decay": 0.1}),
    "weighted lookups": replace(CASES["sparse embeddings"], weighted=True),
    "frozen batch norm": Case("dense: 7, batch_norm: {frozen: true}, tanh, softmax"),
}


def in_parts(case, parts):
    return replace(case, hparams=case.hparams | {"accumulate": parts})


def outcome(case, backend, examples=None):
    engine = Engine(case.network(), backend)
    engine.load(random_weights(engine.network, seed=0))
    trainer = Trainer(engine, examples or case.examples(), case.full_hparams())
    trainer.run(0, 0, [case.rate] * trainer.steps_per_epoch)
    assert trainer.finite()
    scores = [figure.value for figure in figures(trainer.finish_epoch())]
    return engine.weights() | {"scores": np.array(scores)}


def assert_same(found, right):
    for name, values in right.items():
        assert np.linalg.norm(found[name] - values) <= 1e-4 * (np.linalg.norm(values) + 1e-3), name


@pytest.mark.parametrize("name", SPLIT)
def test_three_uneven_parts_train_as_the_whole_batch(name, device):
    case = SPLIT[name]
    assert_same(outcome(in_parts(case, 3), backend_for(device)), outcome(case, backend_for(device)))


@pytest.mark.parametrize("path", ["compiled", "emulated"])
@pytest.mark.parametrize("name", ["row and class weights", "weighted lookups"])
def test_generated_code_agrees(name, path, request):
    right = outcome(SPLIT[name], backend_for("cpu"))
    if path == "compiled":
        request.getfixturevalue("compiling")
    backend = backend_for("cpu" if path == "compiled" else path)
    case = in_parts(SPLIT[name], 3)
    assert_same(outcome(case, backend), right)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["tf32", "bf16"])
@pytest.mark.parametrize("name", ["row and class weights", "weighted lookups"])
def test_the_gpu_matches_the_cpu(name, precision):
    assert not in_parts(SPLIT[name], 3).disagreements(backend_for("cuda", precision))


@pytest.mark.parametrize("parts", [2, 5, 16])
def test_parts_and_batches_whose_rows_all_weigh_nothing(parts):
    case = Case("dense: 7, tanh, softmax", weighted=True, hparams={"shuffle": False})
    examples = case.examples().with_fields(weights=np.float32(np.arange(case.rows) >= 24))
    found, right = (outcome(each, backend_for("cpu"), examples) for each in (in_parts(case, parts), case))
    assert_same(found, right)


def test_each_part_drops_units_of_its_own():
    """Four parts of the same row. With one mask for them all, half the inputs' weights would not move."""
    case = Case("dropout: 0.5, mse", shape=(400,), rows=4, batch_size=4, hparams={"accumulate": 4})
    examples = Examples({"numbers": np.ones((4, 400), np.float32), "targets": np.ones((4, 2), np.float32)})
    start = random_weights(case.network(), seed=0)["1.weight"]
    unmoved = outcome(case, backend_for("cpu"), examples)["1.weight"] == start
    assert unmoved.mean() == pytest.approx(0.5**4, abs=0.04)


def test_batch_norm_is_refused_by_name():
    with pytest.raises(ConfigError, match=r"train\.accumulate .* batch_norm needs all its rows"):
        outcome(Case("dense: 7, batch_norm, softmax", hparams={"accumulate": 2}), backend_for("cpu"))


def test_the_estimate_counts_one_part_and_the_sums():
    case = Case("dense: 7, tanh, softmax", rows=64, batch_size=64)
    network, part = case.network(), replace(case, batch_size=16)
    sums = 4 * sum(parameter.tensor.size for parameter in network.parameters)
    found = training_bytes(network, in_parts(case, 4).full_hparams())
    assert found == training_bytes(network, part.full_hparams()) + sums
