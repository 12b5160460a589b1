"""Where the columns layer puts its ramps."""

import numpy as np
import pytest

from nettrain.errors import ConfigError
from nettrain.layers.base import Sample
from nettrain.layers.columns.cuts import between_quantiles, steps_of_all, steps_of_each
from nettrain.layers.columns.layer import Columns
from nettrain.layers.columns.relevance import relevance
from nettrain.spec import InputSpec
from tests.cases import Case

INPUTS = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)


def middles(ramps):
    return sorted(np.mean(ramp) for ramp in ramps)


def test_steps_lie_where_scikit_learns_tree_cuts():
    tree = pytest.importorskip("sklearn.tree")
    labels = np.c_[np.sin(3 * INPUTS[:, 0]), INPUTS[:, 1] ** 2]
    for column, ramps in zip(INPUTS.T, steps_of_each(Sample(INPUTS, labels), 8), strict=True):
        fitted = (
            tree.DecisionTreeRegressor(max_leaf_nodes=9, min_samples_leaf=len(INPUTS) // 64)
            .fit(column[:, None], labels)
            .tree_
        )
        np.testing.assert_allclose(middles(ramps), sorted(fitted.threshold[fitted.feature >= 0]), atol=1e-6)
        assert not any(((low <= column) & (column <= high)).any() for low, high in ramps)


def test_splits_find_a_limit_that_matters_only_for_some_rows():
    labels = (INPUTS[:, :1] > 0.5) * np.where(INPUTS[:, 1:2] > -0.3, 2.0, 1.0)
    found = steps_of_all(Sample(INPUTS, labels), 4)
    assert list(map(middles, found)) == [[pytest.approx(0.5, abs=0.02)], [pytest.approx(-0.3, abs=0.06)], []]


def test_a_column_with_few_values_gets_few_ramps():
    sample = Sample(np.float32([[0, 7], [1, 7]] * 51)[1:], np.float64([[0], [1]] * 51)[1:])
    assert between_quantiles(sample, 4) == [[(0, 1)], []]
    assert steps_of_each(sample, 4) == [[(0.25, 0.75)], []]


def test_screening_keeps_a_column_that_matters_only_with_another_and_damps_the_rest():
    inputs = np.random.default_rng(0).normal(size=(2000, 40)).astype(np.float32)
    sample = Sample(inputs, np.c_[inputs[:, 3] * (inputs[:, 7] + 0.3) > 0].astype(float))
    assert abs(np.corrcoef(inputs[:, 7], sample.labels[:, 0])[0, 1]) < 0.05
    strict, mild = (
        Columns((), l1=l1, screen=True).for_data(InputSpec((40,), continuous=40)).fitted(sample)
        for l1 in (0.01, 1e-4)
    )
    assert strict["prior"][3] == strict["prior"][7] == 1 and np.median(strict["prior"]) == pytest.approx(0.02)
    assert not mild


def test_screening_damps_nothing_where_there_is_no_label_to_go_by():
    assert (relevance(Sample(INPUTS, np.zeros((600, 0))), 4) == 1).all()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("relu, columns, softmax"), "works on the data itself"),
        (Case("columns, softmax", shape=(4, 4, 1)), "needs a table's rows"),
    ],
)
def test_it_must_read_a_tables_own_inputs(case, message):
    with pytest.raises(ConfigError, match=message):
        case.network()
