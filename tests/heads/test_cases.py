"""Every case against finite differences, on every back end, and in parts of a batch."""

import pytest

from nettrain.backends.compiled import CompiledBackend
from nettrain.engine.checking import check_gradients, failures
from tests.cases import PRECISIONS, backend_for
from tests.engine.test_accumulation import assert_same, in_parts, outcome
from tests.heads.cases import CASES

every_case = pytest.mark.parametrize("name", CASES)


@every_case
def test_gradients_match_finite_differences(name):
    findings = check_gradients(CASES[name].network(), CASES[name].examples())
    assert findings and not failures(findings)


@every_case
def test_compiled_code_matches_numpy(name, compiling):
    assert not CASES[name].disagreements(CompiledBackend(2))


@pytest.mark.parametrize("name", ["towers", "beside reconstruct", "denoiser", "masked steps"])
def test_the_emulated_gpu_matches_the_cpu(name):
    assert not CASES[name].disagreements(backend_for("emulated"))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@every_case
def test_the_gpu_matches_the_cpu(name, precision):
    assert not CASES[name].disagreements(backend_for("cuda", precision))


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if not (case.hparams or "neighbors" in case.entries)]
)
def test_three_uneven_parts_train_as_the_whole_batch(name, device):
    case = CASES[name]
    assert_same(outcome(in_parts(case, 3), backend_for(device)), outcome(case, backend_for(device)))
