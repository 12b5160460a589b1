"""The cases through the CUDA back end's own code, with the card emulated."""

import pytest

from nettrain.backends.cuda import recycling
from nettrain.backends.cuda.fusion import rematerialization
from nettrain.engine.checking import check_backend, failures
from tests.cases import CASES, Case
from tests.cuda.emulation import AMPERE, emulated_backend
from tests.network.test_random_networks import random_network

# Emulated tensor cores are slow, so these stand for the rest. A real card runs them all.
FUSED = [
    "multilabel",
    "quantile",
    "relu",
    "width one",
    "formulas",
    "dropout",
    "residual",
    "embeddings",
    "sparse embeddings",
    "free text",
    "bytes",
    "index learner",
]


def disagreements(case, backend):
    return failures(check_backend(case.network(), case.examples(), case.full_recipe(), backend, case.rate))


@pytest.mark.parametrize("name", CASES)
def test_generated_kernels_match_the_cpu(name, monkeypatch):
    for module in recycling, rematerialization:
        monkeypatch.setattr(module, "LEAST_BYTES", 0)  # As if all were large, which is the harder case.
    assert not disagreements(CASES[name], emulated_backend("float32"))


@pytest.mark.parametrize("name", FUSED)
def test_our_own_products_match_the_cpu(name):
    assert not disagreements(CASES[name], emulated_backend("tf32"))


@pytest.mark.parametrize("name", ["aligned", "batch norm"])
def test_our_own_products_match_the_cpu_in_bf16(name):
    assert not disagreements(CASES[name], emulated_backend("bf16"))


@pytest.mark.parametrize("seed", range(6))
def test_chains_of_a_random_network_match_the_cpu(seed):
    assert not disagreements(random_network(seed), emulated_backend("tf32"))


def test_a_card_with_no_clusters_and_little_shared_memory_matches_the_cpu():
    # The second layer's weights do not fit beside the rows, so it is made in tiles between two chains.
    case = Case("dense: 150, tanh, dense: 130, tanh, softmax", rows=24, batch_size=24)
    assert not disagreements(case, emulated_backend("tf32", card=AMPERE))


def test_a_card_without_epilogues_gets_kernels_instead():
    assert not disagreements(CASES["relu"], emulated_backend("float32", epilogues=False))
