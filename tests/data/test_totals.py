import numpy as np
import pandas as pd
import pytest

from nettrain import data
from tests.data.helpers import load

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"shop": np.repeat(list("abc"), 8), "year": 2020, "x": RANDOM.random(24).round(2) * 1000}
)
TABLE["y"] = (3 * TABLE.x + 1).round(2)


def summary(rows, how="sum", **cells):
    return pd.DataFrame([{**rows[["x", "y"]].agg(how).round(2), **cells}])


def with_subtotals():
    return [part for _, rows in TABLE.groupby("shop") for part in (rows, summary(rows, shop="Sum"))]


SHEETS = {
    "below": [TABLE, summary(TABLE, shop="Total")],
    "above": [TABLE[:0], summary(TABLE, shop="All"), TABLE],
    "a word among numbers": [TABLE, summary(TABLE, year="Total")],
    "then a mean": [TABLE, summary(TABLE, shop="Total"), summary(TABLE, "mean", shop="Mean")],
    "then a footnote": [TABLE, summary(TABLE), pd.DataFrame([{"shop": "Source: our tills"}])],
    "subtotals": with_subtotals(),
    "subtotals and a total": [*with_subtotals(), summary(TABLE, shop="Total")],
}


@pytest.mark.parametrize("style", ["{:.2f}", "{:,.2f} €"])
@pytest.mark.parametrize("parts", SHEETS.values(), ids=SHEETS)
def test_totals_are_neither_learnt_nor_scored(file, said, parts, style):
    path = file(pd.concat(parts).to_csv(index=False, float_format=style.format))
    dataset, clean = (
        load(each, "numbers", label="y") for each in (path, file(TABLE.round(2).to_csv(index=False)))
    )
    assert dataset.train.fingerprint == clean.train.fingerprint
    assert len(data.read(path, dataset.encoding)) == 24 and "sums up others" in said()


def test_rows_that_add_up_by_chance_are_kept(file):
    for seed in range(200):
        random = np.random.default_rng(seed)
        counts = random.poisson(
            random.choice([0.3, 1, 4]), (rows := random.integers(6, 14), random.integers(1, 4))
        )
        table = pd.DataFrame(counts).add_prefix("x").assign(y=np.arange(rows) % 2)
        assert load(file(table.to_csv(index=False)), label="y").train.rows == rows, seed
