"""Several ranks reach the weights, moments and scores of one process."""

import json
from pathlib import Path

import pytest

from tests.parallel.comparing import SHARED
from tests.parallel.launching import on_ranks


def disagreements(count, device, precision, names, limit=1e-4):
    output, _ = on_ranks(count, Path(__file__).with_name("comparing.py"), device, precision, *names)
    errors = json.loads(output.splitlines()[-1])
    assert {key.partition(":")[0] for key in errors} == set(names)
    return {key: error for key, error in errors.items() if not error < limit}


@pytest.mark.parametrize("count", [2, 3])
def test_every_case_on_cpu_ranks(count):
    assert not disagreements(count, "cpu", "float32", SHARED)


def test_generated_kernels_take_their_share():
    assert not disagreements(3, "emulated", "float32", ["residual"])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["one row left", "dropout", "one index left", "embeddings", "sparse"])
def test_two_nccl_ranks_sharing_a_gpu(name):
    assert not disagreements(2, "cuda", "float32", [name])


@pytest.mark.gpu
def test_three_nccl_ranks_in_bf16():
    # Each rank's part of a gradient is rounded to bf16's 8 bits, and so is their sum.
    assert not disagreements(3, "cuda", "bf16", ["embeddings alone"], limit=2**-5)
