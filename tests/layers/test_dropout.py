import numpy as np
import pytest

from nettrain.network import Pass
from nettrain.plan import Plan, Tensor
from tests.cases import Case, backend_for

ROWS, WIDTH = 100, 1001
ENTRIES = (
    "{dropout: 0.25, name: a}, {dropout: 0.25, from: input, name: b},"
    "{dropout: {rate: 0.25, batchwise: true}, from: input, name: c}, concat: [a, b, c], softmax"
)


def masks(device, precision="float32"):
    """What the three layers make of ones, under two keys: (key, row, layer, column)."""
    backend = backend_for(device, precision)
    plan, key = Plan(backend.precision), Tensor((1,), "uint32", "feed")
    ones = {"numbers": plan.constant(np.ones((ROWS, WIDTH), np.float32))}
    features = Pass(Case(ENTRIES, (WIDTH,)).network(), plan, ones, key).features
    out, found = plan.assign(Tensor(features.shape, life="state"), features), []
    program = backend.compile(plan)
    for value in (1, 2**32 - 1):
        program.run(1, {key: np.uint32([value])})
        found.append(backend.read(out).reshape(ROWS, 3, WIDTH))
    return np.array(found)


def test_masks_keep_the_mean_and_are_independent():
    found = masks("cpu")
    np.testing.assert_allclose(np.unique(found), [0, 4 / 3])
    first = found[0, :, 0]
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in (found[1, :, 0], found[0, :, 1], np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


def test_a_batchwise_mask_serves_every_row():
    one, other = masks("cpu")[:, :, 2]
    assert (one == one[0]).all() and (one != other).any()
    assert one.mean() == pytest.approx(1, abs=0.06)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_the_gpu_draws_the_same_masks(precision):
    assert np.array_equal(masks("cuda", precision) == 0, masks("cpu") == 0)


def test_each_step_and_seed_has_masks_of_its_own():
    def losses(seed):
        hparams = {"seed": seed, "shuffle": False}
        case = Case("dropout: 0.5, softmax", rows=16, rate=0.0, hparams=hparams)
        return case.train(backend_for("cpu"), steps=3)[0].tolist()

    assert losses(0) == losses(0)
    assert len({*losses(0), *losses(1)}) == 6
