"""The hazards of working in place, and of the quick test for finiteness."""

import numpy as np
import pytest

from nettrain.backends.cpu import CpuBackend
from nettrain.backends.cpu.calls import CHUNK
from nettrain.plan import Plan, Tensor
from nettrain.plan.operations import Watch

UPDATES = {
    "itself twice": lambda x, first: x * 2 + x,
    "a shared term": lambda x, first: (x + 1) * (x + 1) - (x + 1),
    "one of its own columns": lambda x, first: x * 2 + first,
    "a choice": lambda x, first: np.where(x > 0, x * 2, x - 1),
    "a choice of zero": lambda x, first: np.where(x > 0, np.sqrt(x), 0),
}


@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.parametrize("rows", [1, CHUNK // 7 + 1])  # The last chunk then has a single row.
def test_an_update_reads_its_tensor_as_it_was(name, rows):
    values = np.random.default_rng(0).standard_normal((rows, 7), np.float32)
    backend, plan, x = CpuBackend(), Plan(), Tensor(values.shape, life="state")
    backend.write(x, values)
    plan.assign(x, UPDATES[name](x, x.part(0, 1)))
    backend.compile(plan).run(1, {})
    with np.errstate(invalid="ignore"):
        assert np.array_equal(backend.read(x), UPDATES[name](values, values[:, :1]))


@pytest.mark.parametrize(("value", "flagged"), [(3e38, 0), (np.inf, 1), (-np.inf, 1), (np.nan, 1)])
def test_a_huge_number_is_not_taken_for_divergence(value, flagged):
    backend, plan = CpuBackend(), Plan()
    x, flag = Tensor((2, 2), life="state"), Tensor((1,), "int32", "state")
    backend.write(x, np.array([1, 2, value, 3], np.float32))
    plan.append(Watch(flag, x))
    backend.compile(plan).run(1, {})
    assert backend.read(flag)[0] == flagged
