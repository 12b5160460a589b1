"""Every case against finite differences, and on the GPU against the CPU."""

from dataclasses import replace

import pytest

from nettrain.engine.checking import check_backend, check_gradients, failures, random_weights
from nettrain.layers import LAYERS
from tests.cases import CASES, PRECISIONS, backend_for
from tests.forecasting.cases import CASES as WINDOW_CASES
from tests.heads.cases import CASES as HEAD_CASES


def test_every_layer_has_a_case():
    networks = [case.network() for case in (CASES | HEAD_CASES | WINDOW_CASES).values()]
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
        case.network(), case.examples(), case.full_hparams(), backend, case.rate, epochs=3
    )
    assert not failures(findings)


def half_zeros(network, seed):
    """Neighbouring tensors take turns, so that a scale of zero meets a shift that is not."""
    weights = random_weights(network, seed)
    for place, parameter in enumerate(network.parameters):
        if parameter.optimized:
            weights[parameter.name][..., place % 2 :: 2] = 0
    return weights


@pytest.mark.parametrize(
    ("device", "name"),
    [("emulated", "conv and norms"), *(pytest.param("cuda", name, marks=pytest.mark.gpu) for name in CASES)],
)
def test_weights_of_zero_get_the_cpus_gradient(device, name, monkeypatch):
    """They make ties and sit on kinks. One step only: after it they are too small for bf16 to follow."""
    monkeypatch.setattr("nettrain.engine.checking.random_weights", half_zeros)
    case = replace(CASES[name], rows=CASES[name].batch_size)
    assert not case.disagreements(backend_for(device, "bf16"))
