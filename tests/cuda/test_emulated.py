"""The cases through the CUDA back end's own code, with the card emulated."""

import pytest

from nettrain.backends.cuda import recycling
from nettrain.backends.cuda.fusion import rematerialization
from nettrain.backends.cuda.layout import byte_count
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


@pytest.mark.parametrize("name", CASES)
def test_generated_kernels_match_the_cpu(name, monkeypatch):
    for module in recycling, rematerialization:
        monkeypatch.setattr(module, "LEAST_BYTES", 0)  # As if all were large, which is the harder case.
    assert not CASES[name].disagreements(emulated_backend("float32"))


@pytest.mark.parametrize("name", FUSED)
def test_our_own_products_match_the_cpu(name):
    assert not CASES[name].disagreements(emulated_backend("tf32"))


@pytest.mark.parametrize("name", ["aligned", "batch norm"])
def test_our_own_products_match_the_cpu_in_bf16(name):
    assert not CASES[name].disagreements(emulated_backend("bf16"))


@pytest.mark.parametrize("seed", range(6))
def test_chains_of_a_random_network_match_the_cpu(seed):
    assert not random_network(seed).disagreements(emulated_backend("tf32"))


def test_a_card_with_no_clusters_and_little_shared_memory_matches_the_cpu():
    # The second layer's weights do not fit beside the rows, so it is made in tiles between two chains.
    case = Case("dense: 150, tanh, dense: 130, tanh, softmax", rows=24, batch_size=24)
    assert not case.disagreements(emulated_backend("tf32", card=AMPERE))


def test_a_card_without_epilogues_gets_kernels_instead():
    assert not CASES["relu"].disagreements(emulated_backend("float32", epilogues=False))


def test_a_gradient_that_a_skip_passes_on_is_read_and_not_worked_out_again(monkeypatch):
    block = "{expr: x, name: skip}, dense: 9, batch_norm, expr: 'relu(x + skip)'"
    case = Case(f"dense: 9, repeat: {{times: 2, layers: [{block}]}}, softmax")

    def bytes_touched():
        tasks = case.trainer(emulated_backend("float32")).programs[0].launches
        return sum(byte_count(tensor) for task in tasks for tensor in set(task.tensors))

    monkeypatch.setattr(rematerialization, "LEAST_BYTES", 0)
    assert not case.disagreements(emulated_backend("float32"))
    reusing = bytes_touched()
    monkeypatch.setattr(rematerialization, "_bytes_read", lambda operations: 0)
    assert reusing < bytes_touched()
