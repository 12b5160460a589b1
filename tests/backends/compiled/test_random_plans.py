"""Random plans that overwrite their own tensors through views. On whole numbers, every sum is exact."""

from random import Random

import numpy as np
import pytest

from nettrain.backends.compiled import CompiledBackend
from nettrain.backends.cpu import CpuBackend
from nettrain.plan import ColumnNumber, Plan, Tensor

FUNCTIONS = [np.add, np.subtract, np.maximum, lambda a, b: np.where(a < b, a, 1), lambda a, b: np.sign(a) * b]


def random_plan(seed):
    """With the first values of its state."""
    random, plan = Random(seed), Plan()
    rows, columns = random.choice([1, 5, 40]), random.choice([1, 3, 16, 21])
    shapes = [(rows, columns), (rows, 2 * columns), (rows, 1), (columns,), (1,)]
    state = [Tensor(shape, dtype, "state") for shape in shapes for dtype in ("float32", "int32")]
    tensors, picks = list(state), plan.constant(np.c_[random.sample(range(rows), rows)], "int32")

    def view(tensor):
        picked = tensor.pick(picks) if len(tensor.shape) > 1 and random.random() < 0.3 else tensor
        if tensor.columns == 1:
            return picked
        width = random.choice([1, columns, columns])
        start = random.choice([0, tensor.columns - width])
        return picked if width == tensor.columns else picked.part(start, start + width)

    def value(depth=2):
        if not depth:
            return ColumnNumber((columns,)) if random.random() < 0.1 else view(random.choice(tensors))
        return np.minimum(np.abs(random.choice(FUNCTIONS)(value(depth - 1), value(depth - 1))), 50) - 9

    for _ in range(12):
        tensors.append(
            random.choice([plan.compute, plan.compute, plan.row_sum, plan.row_max, plan.column_sum])(value())
        )
        out, new = view(random.choice(state)), random.choice([value(1), tensors[-1]])
        if new.rows <= out.rows and new.columns <= out.columns:
            plan.assign(out, new)
    generator = np.random.default_rng(seed)
    return plan, {tensor: generator.integers(-9, 10, tensor.shape) for tensor in state}


@pytest.mark.parametrize("seed", range(2))
def test_a_random_plan_gives_the_same_numbers(seed):
    (plan, state), results = random_plan(seed), []
    for backend in CompiledBackend(3), CpuBackend():
        for tensor, values in state.items():
            backend.write(tensor, values)
        backend.compile(plan).run(2, {})
        results.append(backend.read_all(list(state)))
    for found, right in zip(*results, strict=True):
        np.testing.assert_array_equal(found, right)
