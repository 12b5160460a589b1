from dataclasses import replace

import pytest

from nettrain.layers.elementwise import FUNCTIONS
from tests.commands.running import INDEX_LEARNER, REGRESSION, nettrain


@pytest.mark.parametrize("overrides", [(), REGRESSION, INDEX_LEARNER])
def test_a_sound_network_passes(project, overrides, device):
    result = nettrain("check", "net.yaml", *overrides, "--device", device)
    lines = [line.split() for line in result.stdout.splitlines() if line[:1].isdigit()]
    assert [line[0] for line in lines[:4]] == ["0.weight", "0.bias", "1.scale", "1.shift"]
    assert {line[1] for line in lines} == {"ok"}
    assert ("against the CPU" in result.stdout) == (device == "cuda")
    assert ("only the gradients" in result.stderr) == (device == "cpu")
    assert not (project / "runs").exists()


def test_a_wrong_gradient_is_named(project, monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "relu", replace(FUNCTIONS["relu"], gradients=lambda dy, y, x: (dy,)))
    result = nettrain("check", "net.yaml", "--device", "cpu", status=1)
    assert "FAILED" in result.stdout and "1.scale, 1.shift." in result.stderr


def test_a_formula_that_is_undefined_is_told_from_a_wrong_gradient(project):
    result = nettrain("check", "net.yaml", "network.2={expr: x ** 0.5}", "--device", "cpu", status=1)
    assert "not finite" in result.stderr
