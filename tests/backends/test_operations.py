"""Each operation against NumPy and finite differences in float64, and then on each back end against that."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.backends.cuda.images import narrow
from nettrain.backends.cuda.sequences import convolutions
from nettrain.plan import Plan, Tensor
from nettrain.plan.stacking import Outline, Stack
from tests.backends.operations import OPERATIONS, Numpy, inputs_of, run, weights_of
from tests.cases import PRECISIONS, backend_for
from tests.cuda.emulation import AMPERE, emulated_backend

TOLERANCES = {"float32": 1e-5, "tf32": 2**-8, "bf16": 2**-6}
norm = np.linalg.norm


@functools.cache
def reference():
    return run(CpuBackend(np.float64), members=3)


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_value_is_numpys_and_the_gradients_are_its_slopes(name):
    compute, inputs = OPERATIONS[name][0], inputs_of(name, member=2)
    y, *gradients = (copies[2] for copies in reference()[name])
    np.testing.assert_allclose(y, compute(Numpy(), *inputs), rtol=1e-12, atol=1e-12)
    for place, gradient in enumerate(gradients):
        direction = np.random.default_rng(place).standard_normal(gradient.shape)
        up, down = (
            compute(Numpy(), *inputs[:place], inputs[place] + step * direction, *inputs[place + 1 :])
            for step in (1e-6, -1e-6)
        )
        slope = np.vdot(up - down, weights_of(y.shape)) / 2e-6
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-6, abs=1e-7)


BACKENDS = [
    ("cpu", "float32", 3),
    ("emulated", "float32", 3),
    ("emulated", "bf16", 1),
    *(
        pytest.param("cuda", each, members, marks=pytest.mark.gpu)
        for each in PRECISIONS
        for members in (1, 3)
    ),
]


@pytest.mark.parametrize(("device", "precision", "members"), BACKENDS)
def test_a_back_end_agrees_on_every_operation(device, precision, members):
    backend = backend_for(device, precision)
    assert not disagreements(backend, members)


def test_scans_and_attention_agree_in_tf32_on_a_card_with_hardly_any_shared_memory():
    backend = emulated_backend("tf32", card=replace(AMPERE, shared_bytes=40 << 10))
    names = [
        name for name in OPERATIONS if name.startswith(("lstm of [(1,", "gru of [(2,", "attend of [(1, 18"))
    ]
    assert not disagreements(backend, 1, names)


@pytest.mark.parametrize("multiprocessors", [6, 1])
def test_a_scan_agrees_where_a_block_takes_more_rows(multiprocessors):
    backend = emulated_backend("bf16", card=replace(AMPERE, multiprocessors=multiprocessors))
    assert not disagreements(backend, 1, [name for name in OPERATIONS if name.startswith("lstm of [(9,")])


@pytest.mark.parametrize("layout", ["Band", "Strips", None])
@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_narrow_convolutions_agree_in_our_own_kernels(device, layout, monkeypatch):
    layouts = narrow._layouts
    monkeypatch.setattr(narrow, "LEAST_PLACES", 0)
    for least in ("LEAST_REPEATS", "LEAST_GRADIENT_REPEATS"):
        monkeypatch.setattr(narrow, least, 0 if layout else 1000)
    monkeypatch.setattr(narrow, "_layouts", lambda *run: [e for e in layouts(*run) if (layout or "") in e[1]])
    monkeypatch.setattr(narrow, "MOST_SPLITS", 2)  # So few places then come in lots of every size.
    backend = backend_for(device, "bf16")
    assert not disagreements(backend, 1, [name for name in OPERATIONS if name.startswith("convolve")])


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_convolutions_along_the_steps_agree_in_cudnn(device, monkeypatch):
    monkeypatch.setattr(convolutions, "LEAST_PATCH_NUMBERS", 0)
    backend = backend_for(device, "bf16")
    assert not disagreements(backend, 1, [name for name in OPERATIONS if name.startswith("convolve")])


def disagreements(backend, members, names=OPERATIONS):
    tolerance = TOLERANCES[backend.precision]
    return [
        (name, place)
        for name, results in run(backend, members, names).items()
        for place, (found, right) in enumerate(zip(results, reference()[name], strict=True))
        if not norm(found - right[:members]) <= tolerance * max(norm(right[:members]), 1)
    ]


@pytest.mark.parametrize(
    "write",
    [
        lambda plan: Tensor((2, 3, 5)) * Tensor((2, 1, 5)),
        lambda plan: Tensor((2, 3, 5)) + Tensor((3, 5)),
        lambda plan: plan.assign(Tensor((2, 3, 5)), Tensor((2, 1, 5))),
        lambda plan: plan.assign(Tensor((3, 1)), Tensor((3, 5))),
        lambda plan: plan.matmul(Tensor((3, 5)), Tensor((4, 7))),
        lambda plan: plan.matmul(Tensor((12, 5)), Tensor((4, 5, 7))),
        lambda plan: plan.matmul(Tensor((2, 6, 5)), Tensor((4, 5, 7))),
        lambda plan: plan.matmul(Tensor((4, 3, 5)), Tensor((12, 7)), transpose_a=True),
        lambda plan: plan.matmul(Tensor((5, 3)), Tensor((7, 5)), transpose_a=True, transpose_b=True),
        lambda plan: plan.matmul(Tensor((3, 5)), Tensor((5, 7)), bias=Tensor((3, 7))),
        lambda plan: plan.reshape(Tensor((3, 5)), (4, 4)),
        lambda plan: plan.permute(Tensor((3, 5)), (1, 1)),
    ],
)
def test_the_plan_refuses_what_a_back_end_cannot_do(write):
    with pytest.raises(ValueError, match=r"\(\d+, "):
        write(Plan())


@pytest.mark.parametrize("device", ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_stacked_plans_keep_their_own_numbers_and_can_share_feeds(device):
    def written(factor, offsets):
        plan, total, fed = Plan(), Tensor((2, 3), life="state"), Tensor((2, 1), life="feed")
        plan.assign(total, total + fed * factor + plan.constant(np.array(offsets)))
        return Outline(plan), total, fed

    (first, total, fed), (second, _, _) = written(2, [0, 1, 2]), written(-1, [0, 0, 7])
    assert first.key == second.key != written(2, [5])[0].key
    backend, stack = backend_for(device), Stack(2, copies=3)
    stack.share(fed)
    values = np.arange(24.0).reshape(4, 3, 2, 1)
    backend.compile(stack.plan([first, second])).run(4, {stack[fed]: values})
    right = [2 * values.sum(0) + [0, 4, 8], -values.sum(0) + [0, 0, 28]]
    np.testing.assert_array_equal(backend.read(stack[total]), np.concatenate(right))
