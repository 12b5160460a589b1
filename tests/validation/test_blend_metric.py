from unittest.mock import patch

import pytest

from nettrain.engine.folds import selection
from tests.commands.running import train
from tests.validation.tables import coin_flips, config


@pytest.mark.parametrize(("metric", "sign"), [("nll", 1), ("auc", -1)])
def test_trial_blends_are_ranked_by_the_metric_whether_or_not_it_is_a_sum(metric, sign, in_own_folder):
    blend = {"train.learning_rate": [0.1, 0.001]}
    config(coin_flips(200, columns=3), folds=2, metric=metric, blend=blend)
    with patch.object(selection, "choose_blend", wraps=selection.choose_blend) as choose:
        train()
    outputs, scorer, rank = choose.call_args.args
    assert [rank(each)[0] for each in outputs.values()] == [
        sign * scorer.score(each)[metric] for each in outputs.values()
    ]
