"""The compiled path against the NumPy one."""

import functools
import math
import platform
import shutil
from random import Random

import numpy as np
import pytest

from nettrain.backends.compiled import CompiledBackend
from nettrain.backends.cpu import CpuBackend
from nettrain.engine import Scorer
from nettrain.plan import Plan, Tensor
from nettrain.plan.expressions import PRIMITIVES, call
from nettrain.plan.images import Convolve, InputGradient, Pool, PoolGradient, Warp, WeightGradient, Window
from nettrain.plan.operations import Watch
from nettrain.plan.sequences import GATES, Scan
from tests.backends import operations
from tests.cases import CASES
from tests.network.test_random_networks import random_network

SPECIAL = np.float32(
    [0, -0.0, 1, -1, 0.5, 2, -2.5, 3, 1e-42, -1e-30, 88.7, -100, 3e38, np.inf, -np.inf, np.nan]
)


def disagreements(case):
    return case.disagreements(CompiledBackend(3))


def results(backend, write, *inputs):
    """Of `write(plan, *tensors)`, which gives a list of expressions."""
    plan, tensors = Plan(), [Tensor(values.shape, values.dtype.name, "data") for values in inputs]
    for tensor, values in zip(tensors, inputs, strict=True):
        backend.write(tensor, values)
    kept = [
        plan.assign(Tensor(value.shape, getattr(value, "dtype", "float32"), "state"), value)
        for value in write(plan, *tensors)
    ]
    program = backend.compile(plan)
    program.run(1, {})
    assert (program.path == "compiled") == isinstance(backend, CompiledBackend)
    return list(map(backend.read, kept))


def assert_as_in_numpy(write, *inputs, **tolerances):
    found, right = (results(backend, write, *inputs) for backend in (CompiledBackend(3), CpuBackend()))
    for ours, theirs in zip(found, right, strict=True):
        np.testing.assert_allclose(ours, theirs, **{"rtol": 0} | tolerances)


@pytest.mark.parametrize("name", CASES)
def test_every_case_matches(name):
    assert not disagreements(CASES[name])


@pytest.mark.parametrize("seed", range(2))
def test_a_random_network_matches(seed):
    assert not disagreements(random_network(seed))


@pytest.mark.parametrize("name", ["residual", "embeddings", "conv and norms"])
def test_the_count_of_threads_changes_no_bit(name):
    (_, first), (_, second) = (CASES[name].train(CompiledBackend(threads), steps=4) for threads in (1, 5))
    assert all(first[name].tobytes() == second[name].tobytes() for name in first)


OTHER_COMPILERS = {
    "clang": "clang",
    "four lanes": "cc -mno-avx" if platform.machine() == "x86_64" else "cc -DLANES=8",
}


@pytest.mark.parametrize("name", OTHER_COMPILERS)
def test_other_compilers_and_vectors_match(name, monkeypatch):
    if not shutil.which(OTHER_COMPILERS[name].split()[0]):
        pytest.skip(f"needs {name}")
    monkeypatch.setenv("CC", OTHER_COMPILERS[name])
    assert CompiledBackend().compiler.fault is None
    assert not disagreements(CASES["conv"])


def test_functions_are_within_a_few_units_in_the_last_place():
    generator = np.random.default_rng(0)
    any_bits = generator.integers(0, 1 << 32, 20_000, np.uint32).view(np.float32)
    usual = generator.standard_normal(20_000, np.float32) * 4 ** generator.uniform(-4, 6, 20_000).astype("f4")
    x = np.concatenate([SPECIAL, any_bits, usual, np.float32(np.pi / 2 * np.arange(-5000, 5000, 7))])
    names = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "sqrt", "floor", "sign", "absolute"]
    *found, erf = results(CompiledBackend(), lambda _, x: [call(name, x) for name in [*names, "erf"]], x)
    with np.errstate(all="ignore"):
        for name, ours in zip(names, found, strict=True):
            right = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
            np.testing.assert_allclose(ours, right, rtol=4 * 2**-23, atol=2**-148, err_msg=name)
        np.testing.assert_allclose(erf, list(map(math.erf, x)), atol=1e-6)


def test_arithmetic_and_comparisons_are_exactly_numpys():
    names = [name for name in sorted(PRIMITIVES) if getattr(getattr(np, name, None), "nin", 0) == 2]
    names.remove("power")

    def write(plan, a, b):
        return [
            *(call(name, a, b) for name in names),
            np.where(a < 1, b, -a),
            ~a,
            a * b - a * b + 1 / 3 * a + b,
        ]

    assert_as_in_numpy(write, SPECIAL[:, None], SPECIAL)
    assert_as_in_numpy(lambda _, a, b: [np.power(a, b)], SPECIAL[:, None], SPECIAL, rtol=1e-6, atol=1e-44)


def test_an_expression_too_long_for_one_loop_is_compiled_in_pieces_to_the_same_bits(monkeypatch):
    def write(plan, x, shares):
        terms = [x * shares.part(at, at + 1) + at for at in range(shares.columns)]
        top = functools.reduce(np.maximum, terms)
        return [sum(np.where(term < top, term - top, 1) for term in terms)]

    monkeypatch.setattr("nettrain.backends.compiled.binding.lower", None)  # Nothing may fall to NumPy.
    random = np.random.default_rng(0)
    assert_as_in_numpy(write, *(random.standard_normal(shape, np.float32) for shape in [(9, 3), (9, 80)]))


@pytest.mark.parametrize("columns", [1, 3, 16, 37])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e30])
def test_reductions_keep_a_number_that_is_not_finite_wherever_it_lies(columns, odd):
    def write(plan, x):
        flag = plan.append(Watch(Tensor((1,), "int32", "state"), x))
        plan.append(Watch(unraised := Tensor((1,), "int32", "state"), 1 / x))  # Idle lanes hold zeros.
        return [plan.row_max(x), plan.row_sum(x), plan.column_sum(x), flag, unraised]

    assert_as_in_numpy(write, np.where(np.eye(columns + 1, columns), odd, -2).astype(np.float32))


@pytest.mark.parametrize("shape", [(1, 1), (37, 1), (1, 37), (5, 19)])
def test_noise_is_the_same_and_whole_numbers_stay_exact(shape):
    def write(plan, key, numbers, picks):
        plan.first_row = 3
        draws = [plan.noise(each, key, stream=7) for each in (shape, shape[1:], (shape[0], 1))]
        copy = plan.compute(numbers.pick(picks), "int32")
        return [draws[0], draws[0] - draws[1] * draws[2], copy, np.equal(copy, numbers)]

    numbers = (1 << 30) + np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    picks = np.random.default_rng(0).integers(-1, shape[0] + 1, (shape[0], 1), np.int32)
    assert_as_in_numpy(write, np.uint32([0xFEDCBA98]), numbers, picks)


def whole_numbers(*shape):
    """Their sums of products are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


@pytest.mark.parametrize("columns", [1, 19])
def test_sums_in_float64_keep_its_digits(columns):
    def write(plan, x):
        total = plan.column_sum(x, "float64")
        return [total, plan.compute(total / 3 - plan.column_sum(x), "float64")]

    assert_as_in_numpy(write, whole_numbers(301, columns))
    assert_as_in_numpy(lambda plan, x: write(plan, x)[:1], whole_numbers(301, columns) + 2**23)


@pytest.mark.parametrize("name", ["relu", "quantile", "recurrent"])
def test_scores_match(name):
    case = CASES[name]
    found, right = (
        Scorer(case.trainer(backend).engine, case.examples(), top_k=(1, 2)).score()
        for backend in (CompiledBackend(3), CpuBackend())
    )
    assert found.keys() == right.keys()
    for key in right:
        assert found[key] == pytest.approx(right[key], rel=1e-5), key


def test_products_of_any_shape_are_exact_on_whole_numbers():
    def write(plan, a, b, a_transposed, b_transposed, bias):
        return [
            plan.matmul(a, b, bias=bias),
            plan.matmul(a_transposed, b, True),
            plan.matmul(a, b_transposed, False, True),
        ]

    random = Random(0)
    shapes = [
        [random.choice([1, 2, random.randint(3, 20), random.randint(20, 200)]) for _ in "mkn"]
        for _ in range(24)
    ]
    streamed = [(1, 130, 528), (7, 2100, 48), (8, 65, 1101)]
    for rows, depth, columns in shapes + streamed:
        a, b = whole_numbers(rows, depth), whole_numbers(depth, columns)
        assert_as_in_numpy(write, a, b, a.T, b.T, whole_numbers(columns))


def test_convolutions_and_pools_of_any_shape_are_exact_on_whole_numbers():
    random = Random(0)

    def pair(least, most):
        return random.randint(least, most), random.randint(least, most)

    def convolve(plan, window, x, weight):
        y = plan.append(
            Convolve(plan.temporary((2, *window.places(x.shape[1:]), weight.columns)), window, x, weight)
        )
        dx = plan.append(InputGradient(plan.temporary(x.shape), window, weight, y))
        return [y, dx, plan.append(WeightGradient(plan.temporary(weight.shape), window, x, y))]

    def pool(plan, window, x, how):
        pool = Pool(plan.temporary((2, *window.places(x.shape[1:]), x.columns)), window, how, x)
        dy = plan.compute(
            0 * plan.append(pool) + window.area if how == "mean" else np.equal(plan.append(pool), 4) + 1
        )
        return [pool.out, plan.append(PoolGradient(plan.temporary(x.shape), pool, dy))]

    for _ in range(24):
        size, stride, (channels, filters) = pair(1, 4), random.randint(1, 5), pair(1, 20)
        window, x = Window(size, stride, pair(0, 2), pair(0, 2)), whole_numbers(2, *pair(4, 9), channels)
        assert_as_in_numpy(
            lambda plan, *both, w=window: convolve(plan, w, *both), x, whole_numbers(*size, channels, filters)
        )
        window = Window(size, stride, *[pair(0, min(size) - 1)] * 2) if filters % 2 else Window((2, 2), 2)
        assert_as_in_numpy(lambda plan, x, w=window: pool(plan, w, x, "mean"), x, rtol=1e-6)
        assert_as_in_numpy(lambda plan, x, w=window: pool(plan, w, x, "max"), np.where(x == -4, np.nan, x))


@pytest.mark.parametrize("shape", [(7, 9, 3), (1, 4, 1)])
def test_a_warp_matches_also_far_outside_the_image(shape):
    def write(plan, images, maps):
        return [plan.append(Warp(plan.temporary(images.shape), shape, images, maps))]

    assert_as_in_numpy(write, whole_numbers(11, math.prod(shape)), whole_numbers(11, 6) * np.float32(3 / 8))


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_that_has_no_gradient_keeps_only_its_state(cell, reverse):
    def write(plan, inputs, weight, lengths):
        return [plan.append(Scan(plan.temporary((23, 9, 70)), cell, reverse, inputs, weight, None, lengths))]

    inputs, weight = whole_numbers(23, 9, GATES[cell] * 70) / 3, whole_numbers(70, GATES[cell] * 70) / 30
    lengths = np.random.default_rng(0).integers(1, 10, (23, 1), np.int32)
    assert_as_in_numpy(write, inputs, weight, lengths, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3, 16])  # With 16, each member has three.
def test_members_keep_apart_also_through_an_operation_that_runs_in_numpy(threads):
    plan, members, steps = Plan(), 5, 7
    plan.members = members
    total, fed = (Tensor((9, 11), life=life, members=members) for life in ("state", "feed"))
    shared = Tensor((1,), life="feed")
    wide = plan.compute(
        np.maximum(plan.compute(fed * shared, "float64"), 0), "float64"
    )  # There is no such kernel.
    plan.assign(total, 2 * total + plan.compute(wide))
    backend, values, factors = (
        CompiledBackend(threads),
        whole_numbers(steps, members, 9, 11),
        whole_numbers(steps),
    )
    backend.compile(plan).run(steps, {fed: values, shared: factors})
    terms = np.maximum(values.T * factors, 0) * 2 ** np.arange(steps)[::-1]
    np.testing.assert_array_equal(backend.read(total), terms.sum(-1).T)


def test_every_operation_matches_for_each_member():
    found, right = (
        operations.run(backend, members=3) for backend in (CompiledBackend(3), CpuBackend(np.float64))
    )
    for name in right:
        for ours, theirs in zip(found[name], right[name], strict=True):
            assert np.linalg.norm(ours - theirs) <= 1e-5 * max(np.linalg.norm(theirs), 1), name


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 flushes")
def test_only_a_plan_that_allows_it_flushes_subnormal_numbers():
    def squares(may_flush):
        def write(plan, x):
            plan.may_flush = may_flush
            return [x * x]

        return results(CompiledBackend(3), write, np.full((1000, 256), 1e-20, np.float32))[0]

    assert not squares(may_flush=True).any()
    assert squares(may_flush=False).all() and np.float32(1e-20) ** 2
