import pickle
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from nettrain import api
from nettrain.sklearn import EXPECTED_FAILED_CHECKS, Classifier, Regressor
from tests.commands.running import table_rows


def small(head, **train):
    return {"network": [head], "train": {"epochs": 8, "batch_size": 64, "learning_rate": 0.2} | train}


@pytest.fixture(autouse=True)
def nothing_left_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert [path for path in tmp_path.iterdir() if not path.name.startswith("sklearn_testing")] == []


@pytest.mark.parametrize(
    "estimator", [Classifier(small("softmax"), device="cpu"), Regressor(small("mse"), device="cpu")], ids=type
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


BRIEFLY = {"train": {"blend": None, "folds": 2, "epochs": 40, "average": None}}


def test_the_recipe_takes_a_table_as_it_is_and_survives_clone_and_pickle():
    rows = pd.DataFrame(table_rows(24, seed=0))
    x, y = rows[["id", "x", "y", "colour"]].assign(id="r" + rows["id"]), rows["size"]
    fitted = clone(Regressor(BRIEFLY, effort="quick", device="cpu")).fit(x, y)
    assert fitted.score(x, y) > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(x), fitted.predict(x))


@pytest.mark.parametrize(
    "classes", [(10, 2), (True, False), ("NA", ""), ("1.0", "1"), ("b", "B"), (1.0, -1.0)]
)
def test_predictions_have_the_labels_own_type(classes):
    x, y = pd.DataFrame({"y": np.linspace(-1, 1, 20)}), np.repeat(classes, 10)
    fitted = Classifier(small("softmax"), device="cpu").fit(x, y)
    assert fitted.predict(x).dtype == y.dtype
    assert fitted.predict(x)[[0, -1]].tolist() == list(classes)
    assert fitted.classes_[fitted.predict_proba(x).argmax(axis=1)].tolist() == fitted.predict(x).tolist()


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x, columns=["sample_weight"])])
def test_rows_count_by_their_weights(form):
    x, y = form(np.tile([[0.0], [1.0]], (20, 1))), np.repeat([0.0, 10.0], 20)
    fitted = Regressor(small("mse", epochs=80, learning_rate=0.3), device="cpu").fit(
        x, y, sample_weight=np.repeat([1, 4], 20)
    )
    np.testing.assert_allclose(fitted.predict(x), 8, atol=0.2)


def test_cross_validation_and_a_threshold():
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = x[:, 0] > 0.5
    assert (
        cross_val_score(Classifier(small("softmax"), device="cpu"), x, y, cv=2, scoring="roc_auc").min() > 0.9
    )
    assert Classifier(small("softmax", threshold=0), device="cpu").fit(x, y).predict(x).all()
    with pytest.raises(ValueError, match="predicts classes, but the config's head is mse"):
        Classifier(small("mse")).fit(x, y)


@pytest.mark.parametrize("name", ["day", "customer_id", "Unnamed: 0"])
def test_every_column_of_numbers_is_learnt_from(name):
    generator = np.random.default_rng(0)
    x = pd.DataFrame({name: range(60), "price": generator.normal(size=60)})
    y = x[name] / 2 + 3 * x["price"]
    fitted = Regressor(BRIEFLY, effort="quick", device="cpu").fit(x, y)
    assert fitted.score(x, y) > 0.9
    np.testing.assert_allclose(fitted.model_.predict(x)["prediction"], fitted.predict(x), atol=1e-3)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_gives_what_its_array_gives(form, monkeypatch):
    monkeypatch.setattr("nettrain.tasks.in_memory.arrays.BLOCK_NUMBERS", 100)
    x = np.random.default_rng(0).normal(size=(45, 6)).clip(0)
    dense, fitted = (Regressor(small("mse"), device="cpu").fit(rows, x[:, 0]) for rows in (x, form(x)))
    np.testing.assert_array_equal(fitted.predict(form(x)), dense.predict(x))


def test_an_arrow_table_with_text_gives_what_a_dataframe_gives():
    x = pd.DataFrame(table_rows(30, seed=0))
    x, y = x[["x", "colour"]], x["kind"]
    by_frame = Classifier(small("softmax"), device="cpu").fit(x, y)
    by_table = Classifier(small("softmax"), device="cpu").fit(pa.table(x), pa.chunked_array([list(y)]))
    np.testing.assert_array_equal(by_table.predict_proba(pa.table(x)), by_frame.predict_proba(x))


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("boolean", "b"), ("bool[pyarrow]", "b"), (object, "b"), ("Int64", "i"), ("string", "O")],
)
def test_nullable_labels_come_back_in_their_type_and_a_missing_one_is_refused(dtype, kind):
    x, y = np.linspace(-1, 1, 20)[:, None], pd.Series(np.repeat([False, True], 10)).astype(dtype)
    found = Classifier(small("softmax"), device="cpu").fit(x, y).predict(x)
    assert found.dtype.kind == kind and found[[0, -1]].tolist() == y[[0, 19]].tolist()
    with pytest.raises(ValueError, match="contains NaN"):
        Classifier(small("softmax"), device="cpu").fit(x, y.mask(y.index == 3))


def test_a_search_reaches_the_keys_of_the_config_and_leaves_it_as_it_was():
    x = np.random.default_rng(0).normal(size=(40, 2))
    config = small("mse") | {"network": [{"dense": 2}, "mse"]}
    grid = {"config__train__learning_rate": np.array([1e-9, 0.2]), "config__network__0__dense": [3]}
    search = GridSearchCV(Regressor(config, device="cpu"), grid, cv=2, error_score="raise").fit(x, x[:, 0])
    assert search.best_estimator_.get_params()["config__train__learning_rate"] == 0.2
    assert search.best_estimator_.model_.embed(x).shape == (40, 3)
    assert config == small("mse") | {"network": [{"dense": 2}, "mse"]}
    with pytest.raises(ValueError, match="no place in a list of 2"):
        Regressor(config).set_params(config__network__2__dense=1)
    with pytest.raises(ValueError, match="epoch"):
        Regressor(config).set_params(config__train__epoch=1).fit(x, x[:, 0])


def test_a_nested_parameter_changes_the_recipe_and_its_blend_does_not_undo_that():
    x = np.random.default_rng(0).normal(size=(20, 2))
    estimator = Regressor(effort="best", device="cpu").set_params(config__train__weight_decay=0.5)
    config = clone(estimator)._config({"train": {"inputs": x, "labels": x[:, 0]}}, "numbers")
    assert config["train"]["weight_decay"] == 0.5 and "train.weight_decay" not in config["train"]["blend"]


def test_the_recipe_orders_rows_by_time_only_when_told_to():
    generator, day = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    rows = pa.table({"day": day, "y": generator.normal(size=60).cumsum()[day] + generator.normal(size=300)})
    assert api.init(rows, "y", effort="quick")["data"]["time"] == "day"
    for config, time in (None, None), ({"data": {"time": "day"}}, "day"):
        recipe = Regressor(config, effort="quick")._config({"train": rows, "label": "y"}, "numbers")
        assert recipe["data"].get("time") == time and recipe["train"].get("refit", False) == bool(time)
