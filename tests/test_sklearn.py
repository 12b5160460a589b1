import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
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


def test_the_recipe_takes_a_table_as_it_is_and_survives_clone_and_pickle(monkeypatch):
    train, briefly = api.train, ("train.blend=null", "train.folds=2", "train.epochs=40", "train.average=null")
    monkeypatch.setattr(api, "train", lambda config, **options: train(config, *briefly, **options))
    rows = pd.DataFrame(table_rows(24, seed=0))
    x, y = rows[["id", "x", "y", "colour"]].assign(id="r" + rows["id"]), rows["size"]
    fitted = clone(Regressor(effort="quick", device="cpu")).fit(x, y)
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
