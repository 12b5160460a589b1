"""Attention's widest head, on cards whose shared memory cannot hold the usual tiles of it."""

from functools import partial

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.backends.cuda.card import CARDS
from nettrain.backends.cuda.ready import Ready
from nettrain.backends.cuda.sequences import attention, with_sequences
from nettrain.layers.sequences.attention import LARGEST_HEAD
from nettrain.plan import Plan, Tensor
from nettrain.plan.gradients import backpropagate
from tests.backends.operations import OPERATIONS, run
from tests.backends.sequence_operations import attended
from tests.cases import backend_for
from tests.cuda.emulation import emulated_backend

TOLERANCES = {"float32": 1e-5, "tf32": 2**-8}


@pytest.fixture
def assert_agrees(monkeypatch):
    def check(backend, heads, size, causal, lengths):
        compute = partial(attended, heads=heads, causal=causal, lengths=lengths)
        monkeypatch.setitem(OPERATIONS, "it", (compute, [(len(lengths), max(lengths) + 2, 3 * heads * size)]))
        found, right = (run(each, names=["it"])["it"] for each in (backend, CpuBackend(np.float64)))
        for ours, theirs in zip(found, right, strict=True):
            assert np.linalg.norm(ours - theirs) <= TOLERANCES[backend.precision] * np.linalg.norm(theirs)

    return check


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
def test_the_widest_head_fits_every_card(card):
    plan = Plan()
    qkv = plan.compute(Tensor((2, 200, 3 * LARGEST_HEAD), life="state"))
    y = attended(plan, qkv, 1, False, None)
    dict(backpropagate(plan, y, [qkv], plan.constant(np.ones(y.shape))))
    kernels = [each for each in with_sequences(plan.written, "float32", card) if isinstance(each, Ready)]
    assert len(kernels) == 3 and all(each.task.shared_bytes <= card.shared_bytes for each in kernels)


def test_the_widest_head_agrees_on_a_t4(assert_agrees):
    assert_agrees(emulated_backend(card=CARDS["sm_75"]), 1, LARGEST_HEAD, False, [19])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_lean_layout_agrees_at_awkward_sizes(device, precision, assert_agrees, monkeypatch):
    for tiles in ("FORWARD_TILES", "BACKWARD_TILES"):
        monkeypatch.setattr(attention, tiles, ())
    assert_agrees(backend_for(device, precision), 2, 5, True, [133, 1])
    assert_agrees(backend_for(device, precision), 1, 24, False, [35, 16])


@pytest.mark.gpu
@pytest.mark.parametrize("precision", TOLERANCES)
def test_the_widest_head_agrees_on_this_card(precision, assert_agrees):
    assert_agrees(backend_for("cuda", precision), 2, LARGEST_HEAD, True, [150, 7])
