"""What the CUDA back end does with images that needs no card to check."""

import pytest

from nettrain.backends.cuda.card import CARDS
from nettrain.backends.cuda.images import with_images
from nettrain.engine.checking import check_backend, failures
from nettrain.network import Pass
from nettrain.plan import Plan, Tensor
from nettrain.plan.operations import Assign
from tests.cases import CASES, Case
from tests.cuda.emulation import EmulatedGpu, emulated_backend

SHAPE = (7, 6, 3)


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
    findings = check_backend(
        case.network(), case.examples(), case.full_recipe(), emulated_backend(), case.rate
    )
    assert not failures(findings)


@pytest.mark.parametrize("shape", [(4096, 8), (64, 64, 3)])
def test_narrow_convolutions_write_out_no_patches_in_either_direction(shape, monkeypatch):
    monkeypatch.setattr(EmulatedGpu, "compile", lambda *_, **__: lambda *_, **__: None)
    case = Case("conv: 32, relu, conv: 64, global_pool, softmax", shape, rows=2, batch_size=2)
    tasks = case.trainer(emulated_backend("bf16")).steps[0].program.launches
    code = "".join(routine.body for task in tasks for routine in task.routines)
    assert (code.count("::weight_gradient<"), code.count("::arrange<true>"), "fold<" in code) == (2, 1, False)


@pytest.mark.parametrize("name", ["conv", "conv strides", "conv and norms"])
def test_a_card_that_cudnn_has_dropped_convolves_by_patches(name):
    case, backend = CASES[name], emulated_backend(card=CARDS["sm_70"])
    backend.cudnn = None
    assert not failures(
        check_backend(case.network(), case.examples(), case.full_recipe(), backend, case.rate)
    )
