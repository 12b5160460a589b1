"""Convolution and pooling against PyTorch, one layer at a time, on every back end."""

import numpy as np
import pytest

from nettrain.errors import ConfigError
from nettrain.layers.base import Context
from nettrain.plan import Plan, Tensor
from nettrain.plan.gradients import backpropagate
from tests.cases import Case, backend_for, entries_of

torch = pytest.importorskip("torch")

from tests.oracle import apply  # noqa: E402

gpu = pytest.mark.gpu
TOLERANCES = {"float32": 3e-6, "tf32": 2e-3, "bf16": 1e-2}  # So float32 cannot be tf32 in disguise.
BACKENDS = [
    ("cpu", "float32"),
    ("emulated", "float32"),
    *(pytest.param("cuda", precision, marks=gpu) for precision in TOLERANCES),
]
LAYERS = [
    ("conv: 5", (7, 9, 1)),
    ("conv: {filters: 9, kernel: 5, stride: 2}", (8, 11, 3)),
    ("conv: {filters: 3, kernel: 4, stride: 3, padding: valid}", (9, 10, 3)),
    ("conv: {filters: 2, kernel: 7, stride: 99}", (3, 2, 2)),
    ("conv: {filters: 32, bias: false}", (12, 12, 32)),
    ("conv: {filters: 13, stride: 2}", (7, 9, 11)),
    ("conv: {filters: 16, stride: 2}", (8, 7, 16)),
    ("conv: {filters: 1, kernel: 2, stride: 3, padding: valid}", (10, 7, 8)),
    ("conv: {filters: 24, kernel: 1, stride: 2}", (6, 5, 9)),
    ("conv: {filters: 4, kernel: 7, stride: 2, padding: 3}", (8, 10, 3)),
    ("conv: {filters: 9, stride: 2, padding: 1}", (8, 6, 16)),
    ("conv: {filters: 6, groups: 3}", (5, 4, 9)),
    ("max_pool: {size: 3, stride: 2, padding: 1}", (8, 7, 9)),
    ("avg_pool: {size: 4, stride: 3, padding: 2}", (3, 8, 2)),
    ("max_pool: 2", (7, 9, 3)),
    ("max_pool: {size: 3, stride: 2}", (8, 7, 17)),
    ("max_pool: {size: 2, stride: 3}", (7, 9, 1)),
    ("max_pool: {size: 17, stride: 1}", (18, 17, 2)),
    ("avg_pool: 3", (7, 11, 9)),
    ("avg_pool: {size: 3, stride: 1}", (5, 6, 1)),
    ("global_pool", (5, 7, 11)),
]


def both_ways(text, x, backend, precision="float32"):
    """Pairs of our result and PyTorch's in float64: the output, then each gradient."""
    backend = backend_for(backend, precision)
    (entry,), plan, generator = entries_of(text), Plan(precision), np.random.default_rng(0)
    layer, image = entry.layer, x.shape[1:]

    def given(values, dtype=plan.dtype):
        backend.write(tensor := Tensor(values.shape, dtype, "state"), values.astype(np.float32))
        return tensor, torch.tensor(backend.read(tensor), dtype=torch.float64, requires_grad=True)

    weights, their_weights = {}, {}
    for name, weight in layer.weights(image).items():
        dtype = plan.dtype if weight.multiplied else "float32"
        weights[name], their_weights[name] = given(generator.standard_normal(weight.shape), dtype)
    (x, their_x), context = given(x), Context(plan, weights)
    y = layer.forward(context, plan.compute(x))
    dy, their_dy = given(generator.standard_normal(y.shape))
    gradients = dict(backpropagate(plan, y, [x, *weights.values()], dy))
    ours = [y, *(gradients[tensor] for tensor in (x, *weights.values()))]
    kept = [plan.assign(Tensor(value.shape, life="state"), value) for value in ours]
    backend.compile(plan).run(1, {})
    their_y = apply(entry, their_weights, [their_x], None)
    theirs = [their_y, *torch.autograd.grad(their_y, [their_x, *their_weights.values()], their_dy)]
    return [(backend.read(our), their.detach().numpy()) for our, their in zip(kept, theirs, strict=True)]


@pytest.mark.parametrize(("backend", "precision"), BACKENDS)
@pytest.mark.parametrize(("text", "image"), LAYERS)
def test_value_and_gradients_match_torch(text, image, backend, precision):
    x = np.random.default_rng(1).standard_normal((5, *image))
    for ours, theirs in both_ways(text, x, backend, precision):
        assert ours.shape == theirs.shape
        assert np.linalg.norm(ours - theirs) <= TOLERANCES[precision] * np.linalg.norm(theirs)


@pytest.mark.parametrize("text", ["conv: 4", "max_pool: 2"])
def test_the_cpu_takes_a_large_batch_in_pieces(text):
    for ours, theirs in both_ways(text, np.random.default_rng(1).standard_normal((37, 40, 41, 5)), "cpu"):
        assert np.linalg.norm(ours - theirs) <= TOLERANCES["float32"] * np.linalg.norm(theirs)


@pytest.mark.parametrize("backend", ["cpu", "emulated", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("padding", [0, 1])
def test_ties_nan_and_infinity_in_a_maximum_go_as_in_torch(padding, backend):
    values, shares = [0, 1, -np.inf, np.nan], [0.3, 0.2, 0.42, 0.08]
    x = np.random.default_rng(1).choice(values, (9, 7, 8, 3), p=shares)
    x[0] = -np.inf
    for ours, theirs in both_ways(f"max_pool: {{size: 3, stride: 2, padding: {padding}}}", x, backend):
        np.testing.assert_allclose(ours, theirs, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("conv: 4", (64,), "conv needs an image, but the data gives 64.\n.*data.shape"),
        ("dense: 4, max_pool: 2", (8, 8, 1), "max_pool needs an image, but the dense layer"),
        ("global_pool, global_pool", (8, 8, 3), "global_pool needs an image"),
        ("avg_pool: 3", (2, 8, 1), "at least 3 × 3 pixels, but the data gives 2 × 8 × 1"),
        ("conv: {filters: 4, kernel: 5, padding: valid}", (8, 4, 1), "at least 5 × 5 pixels"),
        ("conv: {filters: 4, kernel: 5, padding: 1}", (8, 2, 1), "at least 3 × 3 pixels"),
        ("conv: {filters: 4, padding: 3}", (8, 8, 1), "only zeros at the border. Give it at most 2"),
        ("conv: {filters: 4, groups: 3}", (8, 8, 3), "4 filters cannot be split into 3 equal groups"),
        (
            "conv: {filters: 4, groups: 2}",
            (8, 8, 3),
            "split into 2 equal groups, but the data gives 8 × 8 × 3",
        ),
        ("max_pool: {size: 3, padding: 2}", (8, 8, 1), "padding is 2, but can be at most half"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(text, shape, message):
    with pytest.raises(ConfigError, match=message):
        Case(f"{text}, softmax", shape=shape).network()


def test_filters_that_start_as_the_identity_pass_their_channels_on():
    plain, identity = (
        Case(f"conv: {{filters: 5, start: {start}}}, softmax", shape=(4, 4, 3))
        .network()
        .initial_weights(0)["0.weight"]
        for start in ("glorot", "identity")
    )
    expected = torch.nn.init.dirac_(torch.empty(3, 3, 3, 3)).permute(2, 3, 1, 0)
    np.testing.assert_array_equal(identity, np.concatenate([expected, plain[..., 3:]], axis=-1))
