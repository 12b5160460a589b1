"""The checks must be able to fail, and must not fail a sound network."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.engine.checking import check_backend, check_gradients, failures
from nettrain.layers.elementwise import FUNCTIONS
from nettrain.plan.operations import ColumnSum
from tests.cases import ADAMW, CASES, Case
from tests.cuda.emulation import emulated_backend


def failed_gradients(case):
    return [finding.name for finding in failures(check_gradients(case.network(), case.examples()))]


def failed_on(backend, case):
    findings = check_backend(case.network(), case.examples(), case.full_hparams(), backend, case.rate)
    return [finding.name for finding in failures(findings)]


@pytest.mark.parametrize("head", ["softmax", "mse", "index_learner", "index_learner: {normalize: false}"])
@pytest.mark.parametrize("factor", [1.001, 0, np.nan])
def test_a_wrong_gradient_fails_in_the_layers_below_it(head, factor, monkeypatch):
    wrong = replace(FUNCTIONS["tanh"], gradients=lambda dy, y, x: (factor * dy * (1 - y * y),))
    monkeypatch.setitem(FUNCTIONS, "tanh", wrong)
    case = Case(f"repeat: {{times: 2, layers: [dense: 7]}}, tanh, dense: 4, {head}")
    assert failed_gradients(case) == ["0.*.0.weight", "0.*.0.bias"]


@pytest.mark.parametrize(
    "entries",
    [
        "repeat: {times: 3, layers: [dense: 700, relu, abs]}, softmax",  # Some unit is always near its kink.
        "repeat: {times: 30, layers: [dense: 4, sigmoid]}, softmax",  # The first gradients vanish.
        "dense: 7, batch_norm, softmax",  # The first bias has no gradient.
        "dense: 7, expr: floor(50 * x), softmax",
    ],
)
def test_a_sound_network_passes(entries):
    case = Case(entries, hparams=ADAMW, rate=0.001)
    assert failed_gradients(case) == failed_on(CpuBackend(np.float64), case) == []


def test_only_the_checked_rows_have_a_vector_in_the_index_table():
    case = Case("dense: 1000, index_learner")
    network = replace(case, rows=10**9).network()
    assert not failures(check_gradients(network, case.examples()))


@pytest.mark.parametrize(("precision", "factor"), [("float32", 1.001), ("tf32", 1.05), ("bf16", 1.2)])
def test_a_back_end_with_wrong_sums_fails(precision, factor):
    class Wrong(CpuBackend):
        def compile(self, plan, tune=False):
            for operation in plan.operations():
                if isinstance(operation, ColumnSum):
                    object.__setattr__(operation, "value", operation.value * factor)
            return super().compile(plan, tune)

    right, wrong = CpuBackend(), Wrong()
    right.precision = wrong.precision = precision
    assert failed_on(right, CASES["head alone"]) == []
    assert "0.bias" in failed_on(wrong, CASES["head alone"])


def test_rounding_in_a_gradient_that_should_be_zero_is_no_fault():
    case = Case("dense: 12, batch_norm, relu, softmax", shape=(2,), hparams=ADAMW)
    assert failed_on(emulated_backend("bf16"), case) == []


def test_a_network_too_sensitive_to_judge_is_neither_passed_nor_failed():
    class Rounding(CpuBackend):
        precision = "bf16"

        def write(self, tensor, values):
            is_weight = tensor.life == "state" and tensor.dtype == "bf16"
            super().write(tensor, values.astype(ml_dtypes.bfloat16) if is_weight else values)

    case = Case("dense: 33, expr: sin(300 * x), softmax")
    findings = check_backend(case.network(), case.examples(), case.full_hparams(), Rounding(), rate=1e-6)
    assert all(finding.limit <= 0.15 for finding in findings)
    assert failures(findings) and all(finding.undecided for finding in failures(findings))
