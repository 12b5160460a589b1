"""Every case against finite differences, and on the GPU against the CPU."""

import pytest

from nettrain.engine.checking import check_backend, check_gradients, failures
from nettrain.layers import LAYERS
from tests.cases import CASES, PRECISIONS, backend_for


def test_every_layer_has_a_case():
    networks = [case.network() for case in CASES.values()]
    used = {part.entry.layer.kind for network in networks for part in network.nodes}
    used |= {entry.layer.kind for network in networks for entry in network.entries}
    used.add("pretrained")  # It is written out as other layers.
    assert not set(LAYERS) - used, "add a row to CASES in tests/cases.py"


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    findings = check_gradients(CASES[name].network(), CASES[name].examples())
    assert findings and not failures(findings)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_the_gpu_matches_the_cpu(name, precision):
    case, backend = CASES[name], backend_for("cuda", precision)
    findings = check_backend(
        case.network(), case.examples(), case.full_recipe(), backend, case.rate, epochs=3
    )
    assert not failures(findings)
