"""Every case against finite differences, and on every back end."""

import pytest

from nettrain.backends.compiled import CompiledBackend
from nettrain.engine.checking import check_gradients, failures
from tests.cases import backend_for
from tests.forecasting.cases import CASES

every_case = pytest.mark.parametrize("name", CASES)


@every_case
def test_gradients_match_finite_differences(name):
    findings = check_gradients(CASES[name].network(), CASES[name].examples())
    assert findings and not failures(findings)


def test_compiled_code_matches_numpy(compiling):
    assert not CASES["lag mix"].disagreements(CompiledBackend(2))


def test_the_emulated_gpu_matches_the_cpu():
    assert not CASES["no season"].disagreements(backend_for("emulated"))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "tf32"])
@every_case
def test_the_gpu_matches_the_cpu(name, precision):
    assert not CASES[name].disagreements(backend_for("cuda", precision))
