"""Several ranks reach the weights, moments and scores of one process."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from nettrain.backends.cuda.tasks import Exchange
from nettrain.backends.fusion.memory import access_of
from nettrain.backends.fusion.ordering import dependencies
from nettrain.engine.training.members import Roster, Setting
from nettrain.engine.training.worker import Worker
from tests.cuda.emulation import emulated_backend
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
@pytest.mark.parametrize(
    "name", ["one row left", "dropout", "one index left", "embeddings", "sparse", "many rows"]
)
def test_two_nccl_ranks_sharing_a_gpu(name):
    assert not disagreements(2, "cuda", "float32", [name])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["embeddings alone", "many rows"])
def test_three_nccl_ranks_in_bf16(name):
    # Each rank's part of a gradient is rounded to bf16's 8 bits, and so is their sum.
    assert not disagreements(3, "cuda", "bf16", [name], limit=2**-5)


def test_sums_keep_their_order_and_overlap_the_backward_pass():
    case, backend = replace(SHARED["many rows"], rows=256), emulated_backend()
    backend.gpu.compile, backend.gpu.all_reduce = lambda *_: lambda *_: None, lambda *_: None
    ranks = SimpleNamespace(rank=0, count=2, exchange=lambda value: [value])
    roster = Roster({0: Setting(case.network(), case.full_hparams())}, case.examples(), reserved=0)
    program = Worker(backend, roster, ranks).groups[0].programs[0]
    tasks, before = list(program.launches), []
    for waits in dependencies(access_of([task], program.aliases) for task in tasks):
        before.append(set(waits).union(*(before[earlier] for earlier in waits)))
    sums = [place for place, task in enumerate(tasks) if isinstance(task, Exchange)]
    assert [tasks[place].operation.source.shape for place in sums[::2]] == [(128, 26), (128, 128), (16, 128)]
    assert all(earlier in before[later] for earlier, later in pairwise(sums))
    # The head's sum and the first layer's gradient wait for each other in neither direction.
    last = next(place for place, task in enumerate(tasks) if tasks[sums[-2]].operation.source in task.writes)
    assert sums[0] not in before[last] and last not in before[sums[0]]
