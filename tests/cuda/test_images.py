"""What the CUDA back end does with images that needs no card to check."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nettrain.backends.cuda.card import CARDS
from nettrain.backends.cuda.codegen import groups
from nettrain.backends.cuda.images import CudnnCall, narrow, with_images
from nettrain.backends.cuda.images.geometry import Geometry
from nettrain.backends.cuda.sequences import convolutions
from nettrain.backends.cuda.tasks import Kernel
from nettrain.network import Network, Pass
from nettrain.plan import Plan, Tensor
from nettrain.plan.images import WeightGradient
from nettrain.plan.operations import Assign
from tests.cases import CASES, Case, backend_for
from tests.cuda.emulation import EmulatedGpu, emulated_backend

SHAPE = (7, 6, 3)
in_bf16 = pytest.mark.parametrize(
    "device",
    ["emulated", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.card("has_tensor_cores")])],
)


def test_a_bias_and_relu_wait_until_after_a_max_pool():
    plan, network = Plan(), Case("conv: 5, relu, max_pool: 2, softmax", shape=SHAPE).network()
    features = Pass(network, plan, {"numbers": Tensor((4, 7 * 6 * 3), life="feed")}).features
    plan.assign(Tensor(features.shape, life="state"), features)

    def passes(operations):
        return sum(isinstance(each, Assign) and each.out.shape == (4, 7, 6, 5) for each in operations)

    assert (passes(plan.operations()), passes(with_images(plan.operations(), "float32"))) == (2, 0)


@pytest.mark.parametrize(
    "entries",
    [
        # Another entry needs the relu's output, the convolution's, or the gradient of either.
        "conv: 5, {relu: {}, name: h}, max_pool: 2, {global_pool: {}, name: a},"
        " {global_pool: {}, from: h, name: b}, concat: [a, b]",
        "{conv: 5, name: h}, relu, max_pool: {size: 3, stride: 1}, {global_pool: {}, name: a},"
        " {max_pool: 2, from: h}, {global_pool: {}, name: b}, concat: [a, b]",
        # Formulas that look like a bias or a relu, but pass gradients on in their own way.
        "conv: 5, expr: 'max(x, 0)', max_pool: 2, expr: {formula: x + a, params: {a: 0}}, max_pool: 2",
        "{conv: 5, frozen: true}, relu, max_pool: 2, conv: 3, max_pool: 2",
    ],
)
def test_pooling_first_changes_no_result(entries):
    case = Case(f"{entries}, softmax", shape=SHAPE, rows=8, batch_size=4)
    assert not case.disagreements(emulated_backend())


@in_bf16
@pytest.mark.parametrize(
    "entries",
    [
        "batch_norm, relu, max_pool: {size: 3, stride: 2, padding: 1}",
        "batch_norm, max_pool: {size: 5, stride: 4, padding: 2}",
        # A slope below zero makes the least x the greatest.
        "expr: {formula: (x - b) * a, params: {a: -1.5, b: 0.25}}, relu, max_pool: 2",
    ],
)
def test_a_norm_waits_until_after_a_max_pool_in_bf16(entries, device):
    case = Case(f"conv: {{filters: 5, bias: false}}, {entries}, softmax", shape=SHAPE, rows=8, batch_size=4)
    backend = backend_for(device, "bf16")
    assert not case.disagreements(backend)
    kernels = (task for task in case.trainer(backend).programs[0].launches if isinstance(task, Kernel))
    pools = [routine for kernel in kernels for routine in kernel.routines if "max_pool<" in routine.body]
    # It has a slope, and keeps the x that it chose.
    assert len(pools) == 1 and "nullptr" not in pools[0].body


@in_bf16
def test_a_slope_of_zero_makes_a_tie_that_the_first_pixel_wins(device, monkeypatch):
    monkeypatch.setattr("tests.cases.random_weights", Network.initial_weights)
    entries = "conv: {filters: 5, bias: false}, expr: {formula: (x - b) * a, params: {a: 0, b: 0.25}}"
    case = Case(
        f"{entries}, max_pool: {{size: 3, stride: 2, padding: 1}}, softmax", SHAPE, rows=8, batch_size=4
    )
    found, right = (
        next(value for name, value in case.train(backend, steps=1)[1].items() if name.endswith(".a"))
        for backend in (backend_for(device, "bf16"), backend_for("cpu"))
    )
    assert np.linalg.norm(found - right) < 0.03 * np.linalg.norm(right)


@in_bf16
def test_cudnn_gives_the_inputs_gradient_of_a_wide_convolution_along_the_steps(device, monkeypatch):
    monkeypatch.setattr(convolutions, "LEAST_PATCH_NUMBERS", 0)
    entries = (
        "conv: 9, conv: {filters: 22, kernel: 4, dilation: 2, padding: causal}, glu, global_pool, softmax"
    )
    case = Case(entries, shape=(13, 8), rows=8, batch_size=4)
    backend = backend_for(device, "bf16")
    assert not case.disagreements(backend)
    assert any(isinstance(task, CudnnCall) for task in case.trainer(backend).programs[0].launches)


@pytest.mark.parametrize("shape", [(4096, 8), (64, 64, 3)])
def test_narrow_convolutions_write_out_no_patches_in_either_direction(shape, monkeypatch):
    monkeypatch.setattr(EmulatedGpu, "compile", lambda *_, **__: lambda *_, **__: None)
    case = Case("conv: 32, relu, conv: 64, global_pool, softmax", shape, rows=2, batch_size=2)
    tasks = case.trainer(emulated_backend("bf16")).programs[0].launches
    code = "".join(routine.body for task in tasks for routine in task.routines)
    assert (code.count("::weight_gradient<"), code.count("::arrange<true>"), "fold<" in code) == (2, 1, False)


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@given(pairs(5, 40), pairs(1, 5), pairs(1, 3), pairs(0, 4), pairs(0, 4), st.sampled_from([64, 128, 256]))
def test_a_band_and_a_strip_hold_every_tap_of_any_run_of_places(image, size, stride, before, after, count):
    geometry = Geometry((count + 1, *image), size, stride, before, after)
    high, wide = np.subtract(geometry.places, 1) * stride + size
    pixels = np.arange((count + 1) * high * wide).reshape(-1, high, wide)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, size, (1, 2))[:, :: stride[0], :: stride[1]]
    firsts, lasts = windows[..., 0, 0].ravel(), windows[..., -1, -1].ravel()
    assert (lasts[count - 1 :] - firsts[: 1 - count]).max() < geometry.band(count)
    lines = np.arange((count + 1) * wide).reshape(-1, wide)
    windows = np.lib.stride_tricks.sliding_window_view(lines, size[1], 1)[:, :: stride[1]]
    firsts, lasts = windows[..., 0].ravel(), windows[..., -1].ravel()
    assert (lasts[count - 1 :] - firsts[: 1 - count]).max() < geometry.strip(count)


def test_the_weights_gradient_reads_a_wide_image_from_strips_and_a_small_one_from_a_band():
    def layout(side):
        x = Tensor((16, side, side, 32), "bf16")
        geometry = Geometry(x.shape[:3], (3, 3), (1, 1), (1, 1), (1, 1))
        first, _ = narrow.operations(WeightGradient, geometry, x, Tensor((3, 3, 32, 32)), x)
        return first.task.routines[0].body

    assert "::Strips<" in layout(256) and "::Band" in layout(28)


@in_bf16
def test_a_thread_takes_a_batch_norm_through_several_rows(device, monkeypatch):
    monkeypatch.setattr(groups, "PLENTY", 0)
    case = Case("conv: 9, batch_norm, gelu, global_pool, softmax", shape=SHAPE, rows=10, batch_size=5)
    assert not case.disagreements(backend_for(device, "bf16"))


@pytest.mark.parametrize("name", ["conv", "conv strides", "conv and norms"])
def test_a_card_that_cudnn_has_dropped_convolves_by_patches(name):
    case, backend = CASES[name], emulated_backend(card=CARDS["sm_70"])
    backend.cudnn = None
    assert not case.disagreements(backend)
