import numpy as np
import pandas as pd
import pytest

from nettrain.data.splits.copies import joined_groups
from tests.commands.running import nettrain, score, train
from tests.validation.tables import coin_flips, config, loaded, out_of_fold, places

WORDS = ["box", "lamp", "chair", "cable", "price", "colour", "size", "week", "shop"]
POOLED = [{"dense": 4}, "global_pool", "softmax"]


def originals(kind):
    random, labels = np.random.default_rng(0), ["u", "v"] * 20
    texts = pd.DataFrame({"text": [" ".join(random.choice(WORDS, 8)) for _ in labels], "y": labels})
    return {
        "numbers": (coin_flips(40, 3), {}, ["softmax"]),
        "categories": (
            coin_flips(40, 12).map(lambda cell: f"c{str(cell)[-1]}").assign(y=labels),
            {},
            ["softmax"],
        ),
        "free text": (texts, {"text": "text"}, ["softmax"]),
        "tokens": (texts, {"text": "text", "tokens": "words"}, [{"embedding": 4}, *POOLED[1:]]),
    }[kind]


@pytest.mark.parametrize("kind", ["numbers", "categories", "free text", "tokens"])
def test_copies_stay_on_one_side(kind):
    table, keys, network = originals(kind)
    config(
        pd.concat([table] * 3).assign(id=range(120)), keys | {"id": "id", "valid": 0.2, "test": 0.2}, network
    )
    parts = [set(rows % 40) for rows in places(loaded()).values()]
    assert list(map(len, parts)) == [24, 8, 8]
    result = train("train.epochs=1")
    assert score("run/weights.bin")["nll"] == pytest.approx(result["test"]["nll"], rel=1e-5)


def test_copied_sequences_stay_on_one_side_and_a_file_of_them_gets_a_warning():
    steps = coin_flips(200, 1).assign(y=np.repeat(["u", "v"] * 20, 5))
    table = pd.concat([steps] * 3).assign(series=np.repeat(range(120), 5))
    config(table, {"sequence": {"by": "series"}, "test": 0.25}, POOLED)
    assert [len(set(rows % 40)) for rows in places(loaded()).values()] == [30, 10]
    table[:30].to_csv("valid.csv", index=False)
    assert (
        "6 of the 6 valid rows are copies"
        in nettrain("describe", "net.yaml", "data.test=null", "data.valid=valid.csv").stderr
    )


def test_copies_stay_in_one_fold():
    config(
        pd.concat([coin_flips(60)] * 2),
        network=[{"dense": 64}, "relu", "softmax"],
        folds=3,
        learning_rate=0.02,
    )
    assert train("train.epochs=15", "train.keep=last")["valid"]["auc"] < 0.7
    assert (out_of_fold().fold[:60].to_numpy() == out_of_fold().fold[60:]).all()


@pytest.mark.parametrize("kind", ["few copies", "few values", "one common row"])
def test_other_tables_are_split_row_by_row(kind):
    table = coin_flips(400, 3)
    config(table, {"valid": 0.2})
    usual, inputs = places(loaded())["valid"], table.columns[:3]
    if kind == "few copies":
        table.loc[:9, inputs] = table.loc[10:19, inputs].to_numpy()
    elif kind == "few values":
        table[inputs] = table[inputs].round()
    else:
        table.loc[:99, inputs] = np.nan
    config(table, {"valid": 0.2})
    assert (places(loaded())["valid"] == usual).all()


def test_copies_join_the_groups_that_they_lie_in():
    hashes, groups = (
        np.array([1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 9]),
        np.array([0, 0, 1, 1, 2, 3, 3, 4, 5, 6, 7, 8]),
    )
    assert joined_groups(hashes, groups).tolist() == [0, 0, 0, 0, 0, 5, 5, 7, 8, 9, 10, 10]
