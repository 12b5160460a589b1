"""Every case through the CUDA back end's own code, with the card emulated."""

import pytest

from nettrain.engine.checking import check_backend, failures
from tests.cases import CASES
from tests.cuda.emulation import emulated_backend


def disagreements(name, backend):
    case = CASES[name]
    return failures(check_backend(case.network(), case.examples(), case.full_recipe(), backend, case.rate))


@pytest.mark.parametrize("name", CASES)
def test_generated_kernels_match_the_cpu(name):
    assert not disagreements(name, emulated_backend())


@pytest.mark.parametrize("name", ["relu", "residual", "embeddings", "index learner"])
def test_generated_kernels_match_the_cpu_in_bf16(name):
    assert not disagreements(name, emulated_backend("bf16"))


def test_a_card_without_epilogues_gets_kernels_instead():
    assert not disagreements("relu", emulated_backend("bf16", epilogues=False))
