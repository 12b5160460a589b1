from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.commands.running import REGRESSION, metrics, train

pytestmark = pytest.mark.usefixtures("project")
ON = "train.tensorboard=true"


def curves():
    reader = EventAccumulator("run").Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]
    }


def logged(value_of):
    return [(line["epoch"], pytest.approx(value_of(line))) for line in metrics()]


def test_tensorboard_reads_each_epoch_once_after_a_resume():
    train(ON)
    train(ON, "train.epochs=6", "--resume")
    found = curves()
    assert len(found["nll/train"]) == 6
    assert found["nll/train"] == logged(lambda line: line["train"]["nll"])
    assert found["learning_rate"] == logged(lambda line: line["learning_rate"])
    assert found["top_1_mistakes_percent/valid"] == logged(lambda line: line["valid"]["mistakes"]["1"] / 0.45)


def test_a_run_that_overwrites_another_leaves_none_of_its_events():
    train(ON)
    train(ON, *REGRESSION, "train.epochs=2", "--overwrite")
    assert "nll/train" not in curves()
    assert curves()["rmse/valid"] == logged(lambda line: line["valid"]["rmse"])
    train("--overwrite")
    assert not list(Path("run").glob("*tfevents*"))
