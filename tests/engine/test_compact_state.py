import numpy as np
import pytest

from nettrain.optimizers import AdamW, Muon
from nettrain.optimizers.adamw import largest_ratio
from nettrain.plan import ColumnNumber, Plan, Tensor
from nettrain.plan.packing import MOST_RATIO, pack, unpack
from tests.cases import WORDS, Case, backend_for

RATIOS = np.float32([0, 0.01, -0.3, 1.7, -50, 230])
SQUARES = np.float32([0, 3e-20, 1e-9, 0.77, 1234, 2e14])


def round_trip(backend, ratios, squares, copies=4096):
    """Each pair in a row of copies, which are rounded with one draw of noise."""
    plan, shape = Plan(), (len(ratios), copies)
    packed, results = Tensor(shape, "uint16", "state"), [Tensor(shape, life="state") for _ in range(2)]
    given = [plan.constant(np.repeat(np.c_[each], copies, 1)) for each in (ratios, squares)]
    plan.assign(packed, pack(*given, plan.constant(np.float32([0.25])), ColumnNumber((copies,))))
    for result, value in zip(results, unpack(packed), strict=True):
        plan.assign(result, value)
    backend.compile(plan).run(1, {})
    return [backend.read(result) for result in results]


def test_rounding_is_close_and_leans_neither_way():
    ratios, squares = round_trip(backend_for("cpu"), RATIOS, SQUARES)
    assert (abs(ratios - np.c_[RATIOS]) <= np.c_[abs(RATIOS) + 1] / 8).all()
    assert (abs(squares - np.c_[SQUARES]) <= np.c_[SQUARES] / 4).all()
    np.testing.assert_allclose(ratios.mean(1, np.float64), RATIOS, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(squares.mean(1, np.float64), SQUARES, rtol=1e-3)


def test_what_is_too_large_is_kept_as_the_largest():
    ratios, squares = round_trip(backend_for("cpu"), np.float32([-1e9, np.inf]), np.float32([1e30, np.inf]))
    assert (
        (abs(ratios) == MOST_RATIO).all() and (squares == squares.max()).all() and 2e14 < squares.max() < 3e14
    )


@pytest.mark.parametrize("kind", ["compiled", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_back_end_rounds_to_the_same_bits(kind, request):
    right = round_trip(backend_for("cpu"), RATIOS, SQUARES, 200)
    if kind == "compiled":
        request.getfixturevalue("compiling")
    backend = backend_for("cpu" if kind == "compiled" else kind)
    np.testing.assert_array_equal(round_trip(backend, RATIOS, SQUARES, 200), right)


@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.5, 0.5), (0, 0.9)])
def test_the_worst_gradients_just_reach_the_largest_ratio(betas):
    first, second = betas
    mean = square = 0
    for age in range(300, -1, -1):
        gradient = (first / second) ** age
        mean, square = first * mean + (1 - first) * gradient, second * square + (1 - second) * gradient**2
    assert mean / np.sqrt(square) == pytest.approx(largest_ratio(*betas))


@pytest.mark.parametrize(("optimizer", "sparse"), [(AdamW, False), (AdamW, True), (Muon, False)])
def test_it_learns_as_the_full_state_does(optimizer, sparse, device):
    """It has no row in the table of cases, since a last bit can decide which way a moment is rounded."""

    def losses(state):
        hparams = {"optimizer": optimizer(state=state), "sparse_embeddings": sparse}
        case = Case("dense: 30, tanh, softmax", rate=0.002, hparams=hparams, embeddings=WORDS)
        return case.train(backend_for(device), steps=60)[0]

    full, compact = losses("full"), losses("compact")
    assert compact[-3:].sum() < 0.8 * compact[:3].sum()
    np.testing.assert_allclose(compact, full, rtol=0.03)


def test_betas_that_fall_are_refused():
    with pytest.raises(ValueError, match="betas that do not fall"):
        AdamW(betas=(0.99, 0.9), state="compact")
