from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nettrain as package
from nettrain.data import load_split
from tests.commands.running import nettrain, refusal, score, train
from tests.validation.tables import coin_flips, config, out_of_fold

NETWORK = [{"dense": 64}, "relu", "softmax"]
TABLE = coin_flips(300).assign(id=range(300))


def month(rows, **data):
    """The same file grows, and is sorted anew."""
    table = TABLE[:rows].sample(frac=1, random_state=rows).reset_index(drop=True)
    config(table, {"id": "id", **data}, NETWORK, keep="last", epochs=12, learning_rate=0.02)
    return table


def ids_in(run, name, table):
    model = package.load(run)._model
    return set(table.id[load_split(model.config.data, model.encoding, name).splitter.places])


def test_a_learnt_row_keeps_its_fold():
    january = month(200)
    train("train.folds=4", out="january")
    february = month(260)
    result = train("train.folds=4", "train.init=january")
    before, after = (
        dict(zip(t.id, out_of_fold(r).fold, strict=True))
        for t, r in ((january, "january"), (february, "run"))
    )
    assert after == after | before and len(after) == 260
    assert result["valid"]["auc"] < 0.62
    assert score("run")["nll"] == pytest.approx(result["valid"]["nll"], rel=1e-4)
    assert train("train.folds=4", "train.init=january", "--resume") == result
    assert "only the run folder" in refusal("eval", "run/weights.bin")


def test_fractions_take_no_row_that_any_ancestor_has_learnt():
    learnt = set()
    for at, rows in enumerate([200, 250, 150, 300]):
        table = month(rows, valid=0.2, test=0.1)
        train("train.epochs=1", *[f"train.init=run{at - 1}"] * (at > 0), out=f"run{at}")
        held = ids_in(f"run{at}", "valid", table) | ids_in(f"run{at}", "test", table)
        assert not held & learnt and 0.25 * rows < len(held) < 0.32 * rows
        learnt |= set(table.id) - held


def test_one_network_that_starts_every_fold_is_validated_on_new_rows_alone():
    TABLE[:200].to_csv("january.csv", index=False)
    table = month(260)
    train("data.train=january.csv", "train.epochs=1", "train.keep=null", out="january")
    train("train.folds=3", "train.init=january/weights.bin", "train.epochs=1")
    assert sorted(table.id[out_of_fold().row - 1]) == list(range(200, 260))
    for key in ("train.folds=3", "data.valid=0.2"):
        assert "has not learnt" in refusal(
            "train", "net.yaml", "data.train=january.csv", "train.init=january", key
        )


@pytest.mark.parametrize("way", ["train.folds=3", "data.valid=0.2"])
def test_after_a_refit_by_time_only_later_rows_validate(way):
    keys = ["data.time=id", "train.refit=true", "train.epochs=1", way]
    month(200)
    train(*keys, out="january")
    month(260)
    assert train(*keys, "train.init=january")["valid"]["rows"] == (60 if "folds" in way else 52)


def test_the_same_file_keeps_its_split():
    table = month(200, valid=0.2)
    train("train.epochs=1", out="january")
    train("train.epochs=1", "train.init=january")
    assert ids_in("run", "valid", table) == ids_in("january", "valid", table)


def test_an_export_whose_file_is_gone_gets_a_warning():
    month(200, valid=0.2)
    train("train.epochs=1", out="january")
    month(260, valid=0.2)
    said = nettrain("train", "net.yaml", "train.epochs=1", "train.init=january/weights.bin").stderr
    assert "does not say which rows it has learnt" in said


def test_a_blend_trains_on_although_it_has_dropped_a_setting():
    table = pd.DataFrame({"x": np.linspace(-1, 1, 90)}).assign(y=lambda rows: rows.x > 0)
    config(table, folds=3, metric="nll", blend={"train.learning_rate": [1e-7, 0.1]})
    before = train(out="january")["valid"]["nll"]
    assert len(package.load("january")._model.members) == 3
    assert train("train.init=january")["valid"]["nll"] < 0.8 * before


@pytest.mark.parametrize("key", ["data.test=0.3", "data.valid=0.3", "train.folds=2"])
def test_held_out_rows_of_a_changed_file_are_not_scored(key):
    table = month(100)
    train(key, "train.epochs=1")
    Path("t.csv").write_text(table.sort_values("x0").to_csv(index=False))
    for command in ("eval", "importance"):
        assert "has changed since training" in refusal(command, "run")
