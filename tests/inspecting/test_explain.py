"""`predict --explain`."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from nettrain.tasks.analysis.shapley import Coalitions
from tests.commands.running import nettrain, parse_table, refusal
from tests.inspecting.tables import BOTH_HEADS, houses, train


def wide_houses(count=200, seed=0):
    """With eight columns to learn from, of every kind."""
    rows, random = houses(count, seed), np.random.default_rng(seed)
    return rows.assign(
        gaps=np.where(random.random(count) < 0.2, np.nan, random.normal(size=count)),
        street=[f"s{each}" for each in np.where(rows.x > 0.5, 0, np.arange(count) % 90)],
        remark=np.where(rows.x > 0, "a very fine view", "dark and small"),
        rooms=random.integers(1, 6, count),
        age=random.lognormal(3, 1, count).round(),
    )


def by_the_definition(model, row, typical, output):
    """From `predict` on rows in which some cells were replaced."""
    names, count = list(typical), len(typical)
    subsets = [frozenset(each) for size in range(count + 1) for each in combinations(names, size)]
    mixed = [{name: row[name] if name in subset else typical[name] for name in names} for subset in subsets]
    value = dict(zip(subsets, model.predict(pd.DataFrame(mixed))[output].to_pylist(), strict=True))
    return {"base": value[frozenset()]} | {
        f"effect_{name}": sum(
            factorial(len(s))
            * factorial(count - len(s) - 1)
            / factorial(count)
            * (value[s | {name}] - value[s])
            for s in subsets
            if name not in s
        )
        for name in names
    }


@pytest.mark.parametrize(
    ("head", "label", "keys", "output"),
    [("softmax", "sold", {"bins": 4}, "p_agreed"), ("mse", "area", {"target": "log"}, "prediction")],
)
def test_effects_of_eight_columns_are_the_shapley_values(head, label, keys, output, device):
    rows, new = wide_houses(), wide_houses(3, seed=1)
    train(rows, head, label, "train.ensemble=2", text="remark", **keys)
    model = package.load("run", device=device)
    new.loc[0, "gaps"], new.loc[1, "colour"] = np.nan, "pink"
    typical = rows[["x", "y", "gaps", "rooms", "age"]].mean().to_dict()
    typical |= {"colour": "green", "street": "s0", "remark": ""}
    for row, found in zip(new.to_dict("records"), model.predict(new, explain=True).to_pylist(), strict=True):
        expected = by_the_definition(model, row, typical, output)
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("head", "label", "sums"),
    [
        ("softmax", "kind", {"": "confidence"}),
        ("quantile", "price", {"": "prediction"}),
        ("mse", ["price", "area"], {"_price": "prediction_price", "_area": "prediction_area"}),
        (BOTH_HEADS, None, {"_kind": "confidence_kind", "_price": "prediction_price"}),
        ("reconstruct", None, {"": "error"}),
    ],
)
def test_sampled_effects_add_up_and_do_not_depend_on_the_other_rows(head, label, sums):
    rows = houses().join(pd.DataFrame(np.random.default_rng(1).normal(size=(120, 17))).add_prefix("n"))
    model = train(rows, head, label)
    table = model.predict(rows[:9], explain=True).to_pandas()
    for suffix, output in sums.items():
        effects = table.filter(like=f"effect{suffix}_")
        assert effects.shape[1] == 20
        np.testing.assert_allclose(table[f"base{suffix}"] + effects.sum(axis=1), table[output], 0, 1e-4)
        alone = model.predict(rows[4:5], explain=True).to_pandas()[effects.columns]
        np.testing.assert_allclose(alone, effects[4:5], atol=1e-5 * table[output].max())


def test_one_pair_of_orders_is_exact_where_no_three_players_interact():
    pairs = np.random.default_rng(0).normal(size=(9, 9))
    exact, sampled = (
        each.weights @ ((each.members @ pairs) * each.members).sum(axis=1)
        for each in (Coalitions.every(9), Coalitions.sampled(9, 1))
    )
    np.testing.assert_allclose(exact, (pairs.sum(0) + pairs.sum(1)) / 2)
    np.testing.assert_allclose(sampled, exact)


def test_the_command_explains_one_column_and_a_matrix_of_bytes():
    train(houses().drop(columns=["y", "colour"]), "mse", "area")
    columns = "prediction,base,effect_x"
    first = parse_table(nettrain("predict", "run", "rows.csv", "--explain", "--columns", columns).stdout)[0]
    assert float(first["base"]) + float(first["effect_x"]) == pytest.approx(float(first["prediction"]))
    assert "with no --explain" in refusal("predict", "run", "rows.csv", "--explain", "-o", "out.npy")
    inputs = np.random.default_rng(0).integers(0, 255, (60, 4), np.uint8)
    config = {"data": {"train": {"inputs": inputs, "labels": inputs[:, 0] / 9}}, "network": ["mse"]}
    linear = package.train(config, out="linear", device="cpu")
    others_typical = np.where([True, False, False, False], inputs, inputs.mean(axis=0))
    table = linear.predict(inputs, explain=True).to_pandas()
    np.testing.assert_allclose(
        table.base + table.effect_column_1, linear.predict_array(others_typical)[:, 0], 1e-4
    )


@pytest.mark.parametrize(("shape", "kind"), [((2, 2, 1), "image"), ((4, 2), "series")])
def test_other_kinds_of_input_are_refused_by_name(shape, kind):
    inputs = np.random.default_rng(0).normal(size=(8, *shape))
    data = {"train": {"inputs": inputs, "labels": np.arange(8) % 2}, "sequence": kind == "series" or None}
    model = package.train({"data": data, "network": ["flatten", "softmax"]}, "train.epochs=1", device="cpu")
    with pytest.raises(package.InputError, match=f"--explain is for a table.* {kind}"):
        model.predict(inputs, explain=True)
